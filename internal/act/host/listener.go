package host

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"
)

// answerTimeout is the kubelet's default for a probe.
const answerTimeout = time.Second

var errNoHealthPort = errors.New("its manifest names no health port on the host's network")

// A healthPort is where a static pod tells the kubelet to probe it.
type healthPort struct {
	// address is invalid if the probe names no host, and any of ours will do.
	address netip.Addr
	port    uint16
	// get is nil for a probe that only connects.
	get *corev1.HTTPGetAction
}

// readHealthPort takes the first container that has one. A readiness probe says most, so it is preferred.
func readHealthPort(manifest []byte, isOurs func(netip.Addr) bool) (healthPort, error) {
	var pod corev1.Pod
	if yaml.Unmarshal(manifest, &pod) != nil || !pod.Spec.HostNetwork {
		return healthPort{}, errNoHealthPort
	}
	for _, container := range pod.Spec.Containers {
		for _, probe := range []*corev1.Probe{container.ReadinessProbe, container.LivenessProbe, container.StartupProbe} {
			host, port := probeTarget(cmp.Or(probe, &corev1.Probe{}))
			number := port.IntVal
			for _, named := range container.Ports {
				if port.StrVal != "" && named.Name == port.StrVal {
					number = named.ContainerPort
				}
			}
			address, err := netip.ParseAddr(host)
			if number > 0 && number < 1<<16 && (host == "" || host == "localhost" || err == nil && isOurs(address)) {
				return healthPort{address, uint16(number), probe.HTTPGet}, nil
			}
		}
	}
	return healthPort{}, errNoHealthPort
}

func probeTarget(probe *corev1.Probe) (host string, port intstr.IntOrString) {
	switch {
	case probe.HTTPGet != nil:
		return probe.HTTPGet.Host, probe.HTTPGet.Port
	case probe.TCPSocket != nil:
		return probe.TCPSocket.Host, probe.TCPSocket.Port
	case probe.GRPC != nil:
		return "", intstr.FromInt32(probe.GRPC.Port)
	}
	return "", port
}

// isOwnAddress binds and sends nothing. Listing the interfaces would need netlink, which the packaged unit forbids.
func isOwnAddress(address netip.Addr) bool {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, 0)))
	return err == nil && conn.Close() == nil
}

// A listener is a listening socket, and stands for the process that has it. A stopped or wedged process keeps its
// socket, and its successor's has another inode. The kernel lists sockets to anyone, unlike other users' processes.
type listener struct {
	address netip.AddrPort
	inode   uint64
}

// listener returns the zero value if nothing listens.
func (h healthPort) listener() (listener, error) {
	all, err := readListeners("/proc/self/net/tcp")
	if err != nil {
		return listener{}, err
	}
	more, err := readListeners("/proc/self/net/tcp6")
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a kernel without IPv6
		return listener{}, err
	}
	all = slices.DeleteFunc(append(all, more...), func(l listener) bool {
		address := l.address.Addr()
		return l.address.Port() != h.port || h.address.IsValid() && !address.IsUnspecified() && address != h.address
	})
	if len(all) == 0 {
		return listener{}, nil
	}
	// Of several that share the port, the kernel's order must not decide.
	return slices.MinFunc(all, func(a, b listener) int { return cmp.Compare(a.inode, b.inode) }), nil
}

// readListeners reads one of the kernel's tables of TCP sockets. Those that listen come first, and the rest may be many.
func readListeners(path string) (listeners []listener, err error) {
	const localAddress, state, inode, listening = 1, 3, 9, "0A"
	table, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer table.Close()
	lines := bufio.NewScanner(table)
	for lines.Scan(); lines.Scan(); { // past the heading
		columns := strings.Fields(lines.Text())
		if len(columns) <= inode || columns[state] != listening {
			break
		}
		hexAddress, hexPort, _ := strings.Cut(columns[localAddress], ":")
		words, addressErr := hex.DecodeString(hexAddress)
		port, portErr := strconv.ParseUint(hexPort, 16, 16)
		number, inodeErr := strconv.ParseUint(columns[inode], 10, 64)
		if err := errors.Join(addressErr, portErr, inodeErr); err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		// The address is printed as 32-bit words in the machine's byte order.
		for i := 0; i+4 <= len(words); i += 4 {
			binary.NativeEndian.PutUint32(words[i:], binary.BigEndian.Uint32(words[i:]))
		}
		address, _ := netip.AddrFromSlice(words)
		listeners = append(listeners, listener{netip.AddrPortFrom(address.Unmap(), uint16(port)), number})
	}
	return listeners, lines.Err()
}

// answers makes the manifest's probe as the kubelet would, but only to a socket that the kernel lists as this host's:
// it uses no proxy and follows no redirect.
func (h healthPort) answers(ctx context.Context, l listener) bool {
	if h.get == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	target, err := url.Parse(h.get.Path)
	if err != nil {
		return false
	}
	request := &http.Request{Header: http.Header{}, URL: &url.URL{
		Scheme: strings.ToLower(string(cmp.Or(h.get.Scheme, corev1.URISchemeHTTP))), Host: l.address.String(),
		Path: target.Path, RawQuery: target.RawQuery,
	}}
	for _, header := range h.get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = request.Header.Get("Host")
	// Like the kubelet, we have no authority for a controller's self-signed certificate.
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	reply, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return false
	}
	_ = reply.Body.Close()
	return reply.StatusCode >= http.StatusOK && reply.StatusCode < http.StatusBadRequest
}
