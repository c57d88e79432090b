package report

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestLocalOnly(t *testing.T) {
	const loopback, pod, otherPod = "127.0.0.1", "192.0.2.1", "192.0.2.2"
	h := LocalOnly(Handler(&fixedSource{}), "Watchdog.lan:9643", MonitoringPaths...)
	for name, test := range map[string]struct {
		client, server, host, path string
		want                       int
	}{
		"an address":                  {loopback, loopback, "127.0.0.1:9643", "/status", http.StatusOK},
		"IPv6":                        {"::1", "::1", "[::1]:9643", "/status", http.StatusOK},
		"a port-forward":              {loopback, loopback, "LocalHost:8080", "/", http.StatusOK},
		"the name that it listens on": {loopback, loopback, "watchdog.lan:9643", "/history", http.StatusOK},
		"no name":                     {loopback, loopback, "", "/status", http.StatusOK},
		"DNS rebinding":               {loopback, loopback, "evil.example.com:9643", "/status", http.StatusForbidden},
		"a name that looks local":     {loopback, loopback, "localhost.example.com", "/", http.StatusForbidden},
		"or like an address":          {loopback, loopback, "127.0.0.1.example.com", "/", http.StatusForbidden},
		"another pod":                 {otherPod, pod, "localhost", "/history", http.StatusForbidden},
		"through a sidecar":           {"127.0.0.6", pod, "localhost", "/status", http.StatusForbidden},
		"routed to loopback":          {otherPod, loopback, "localhost", "/status", http.StatusForbidden},
		"by way of an open path":      {otherPod, pod, pod, "/metrics/../status", http.StatusForbidden},
		"Prometheus":                  {otherPod, pod, "blackwatch.blackwatch.svc", "/metrics", http.StatusOK},
	} {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(test.server)})
		request, reply := httptest.NewRequestWithContext(ctx, http.MethodGet, test.path, nil), httptest.NewRecorder()
		request.Host, request.RemoteAddr = test.host, net.JoinHostPort(test.client, "50000")
		if h.ServeHTTP(reply, request); reply.Code != test.want {
			t.Errorf("%s: %d, want %d", name, reply.Code, test.want)
		}
	}
}
