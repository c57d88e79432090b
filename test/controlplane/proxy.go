package controlplane

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A ProxyMode is what a Proxy does with connections.
type ProxyMode int

// The modes of a Proxy.
const (
	Pass   ProxyMode = iota // forward
	Refuse                  // close open connections and refuse new ones
	Hang                    // accept, and let nothing through until the mode changes
	Drop                    // close open connections, and new ones once accepted
)

// A Proxy is a TCP path that can fail, such as a load balancer.
type Proxy struct {
	Address string // HOST:PORT
	URL     string // https://Address

	backend         string
	accepted, bytes atomic.Int64
	workers         sync.WaitGroup

	mu       sync.Mutex
	changed  *sync.Cond
	mode     ProxyMode
	listener net.Listener // nil while refusing
	clients  map[net.Conn]bool
}

// NewProxy starts a proxy to a HOST:PORT, in mode Pass.
func NewProxy(backend string) (*Proxy, error) {
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: address, URL: "https://" + address, backend: backend, clients: map[net.Conn]bool{}}
	p.changed = sync.NewCond(&p.mu)
	if _, err := p.listen(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Proxy) listen() (listener net.Listener, err error) {
	// A child between its fork and its exec still has the listener that we closed.
	err = Poll(context.Background(), 10*time.Second, func(context.Context) (err error) {
		listener, err = net.Listen("tcp", p.Address)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open the proxy's port: %w", err)
	}
	p.listener = listener
	p.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.accepted.Add(1)
			p.workers.Go(func() { p.serve(client) })
		}
	})
	return listener, nil
}

// Set changes the mode, for open connections too. It panics if a stranger took
// the reserved port while the proxy was refusing.
func (p *Proxy) Set(mode ProxyMode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode = mode
	switch {
	case mode == Refuse && p.listener != nil:
		_ = p.listener.Close()
		p.listener = nil
	case mode != Refuse && p.listener == nil:
		must(p.listen())
	}
	if mode == Refuse || mode == Drop {
		p.closeClients()
	}
	p.changed.Broadcast()
}

// DropConnections closes the open connections once, and leaves the mode as it is.
func (p *Proxy) DropConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeClients()
	p.changed.Broadcast()
}

// Close ends the proxy.
func (p *Proxy) Close() {
	p.Set(Refuse)
	p.workers.Wait()
}

// Open counts the connections that are open now.
func (p *Proxy) Open() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.clients)
}

// Accepted counts the connections ever made.
func (p *Proxy) Accepted() int { return int(p.accepted.Load()) }

// Bytes counts what has passed, in both directions.
func (p *Proxy) Bytes() int64 { return p.bytes.Load() }

func (p *Proxy) closeClients() {
	for client := range p.clients {
		_ = client.Close()
	}
	clear(p.clients)
}

func (p *Proxy) serve(client net.Conn) {
	defer p.forget(client)
	if !p.admit(client) {
		return
	}
	backend, err := net.Dial("tcp", p.backend)
	if err != nil {
		return
	}
	p.workers.Go(func() {
		p.pump(client, backend, client)
		p.forget(client)
	})
	p.pump(backend, client, client)
	_ = backend.Close()
}

func (p *Proxy) admit(client net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mode == Refuse || p.mode == Drop {
		return false
	}
	p.clients[client] = true
	return true
}

func (p *Proxy) forget(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = client.Close()
	delete(p.clients, client)
	p.changed.Broadcast()
}

func (p *Proxy) pump(to, from, client net.Conn) {
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		if !p.waitToPass(client) || err != nil {
			return
		}
		p.bytes.Add(int64(n))
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// waitToPass blocks while the proxy hangs, and reports whether the client is still connected.
func (p *Proxy) waitToPass(client net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.mode == Hang && p.clients[client] {
		p.changed.Wait()
	}
	return p.clients[client]
}
