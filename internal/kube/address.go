package kube

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
)

// SameServer reports whether two Connections dial the same host and port. It takes this machine's own name and
// addresses for one host, and resolves no other name.
func SameServer(a, b *Connection) bool {
	hostA, portA := a.endpoint()
	hostB, portB := b.endpoint()
	return hostA != "" && portA == portB && (strings.EqualFold(hostA, hostB) || isThisMachine(hostA) && isThisMachine(hostB))
}

func (c *Connection) endpoint() (host, port string) {
	config, err := c.Current()
	if err != nil {
		return "", ""
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return "", ""
	}
	return server.Hostname(), cmp.Or(server.Port(), "443")
}

func isThisMachine(host string) bool {
	address, err := netip.ParseAddr(host)
	if err != nil {
		name, _ := os.Hostname()
		return host == "localhost" || strings.EqualFold(host, name)
	}
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(a net.Addr) bool { return strings.HasPrefix(a.String(), address.String()+"/") })
}

// DialledName returns the server's host name. It is "" if the server is an IP address, or is reached through a proxy
// or a dialler that may know the name better than we do.
func (c *Connection) DialledName() string {
	config, err := c.Current()
	if err != nil || config.Transport != nil || config.Dial != nil || config.Proxy != nil {
		return ""
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return ""
	}
	if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: server}); proxy != nil || net.ParseIP(server.Hostname()) != nil {
		return ""
	}
	return server.Hostname()
}

// FreshAt is like Fresh, but dials one address of the server's name, with the credentials of this moment.
func (c *Connection) FreshAt(address netip.Addr) *Connection {
	config, err := c.Current()
	if err == nil {
		_, port := c.endpoint()
		config.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(address.String(), port))
		}
	}
	return c.freshFrom(func() (*rest.Config, error) { return config, err })
}
