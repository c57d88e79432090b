package controlplane

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// These ports lie below the range that the kernel gives to outgoing connections.
const firstPort, portCount = 20000, 12000

// reservations keeps the sockets from the garbage collector, which would close them.
var reservations sync.Map

// forking keeps StartProcess from forking while a port is tried: the child would
// hold the trial listener open until its exec.
var forking sync.Mutex

// FreeAddress returns a loopback HOST:PORT on which nothing listens. It stays
// ours until this program ends, so a server can stop and come back on it: other
// programs that use this function skip a port whose UDP twin is bound.
func FreeAddress() (string, error) {
	var err error
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		if err = reserve(address); err == nil {
			return address, nil
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}

func reserve(address string) error {
	forking.Lock()
	defer forking.Unlock()
	twin, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		_ = twin.Close()
		return err
	}
	reservations.Store(address, twin)
	return listener.Close()
}

func portOf(address string) int32 {
	var port int32
	_, _ = fmt.Sscanf(address, "127.0.0.1:%d", &port) // FreeAddress wrote it
	return port
}
