package report

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// MonitoringPaths are what kubelets and Prometheus read.
var MonitoringPaths = []string{"/healthz", "/readyz", "/metrics"}

// LocalOnly refuses all but the open paths to clients that are not on this machine, or in this pod.
// The address is the one that was given to listen on.
func LocalOnly(next http.Handler, address string, open ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case slices.Contains(open, r.URL.Path):
			next.ServeHTTP(w, r)
		case !overLoopback(r):
			http.Error(w, "This is served only over loopback: use kubectl exec or kubectl port-forward.", http.StatusForbidden)
		case !isOwnHost(r.Host, address):
			http.Error(w, "This is served only under the name localhost or an IP address.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// overLoopback looks at both ends, since a mesh's sidecar may pass on other pods' requests from a loopback address.
func overLoopback(r *http.Request) bool {
	server, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	return server != nil && server.IP.IsLoopback() && err == nil && client.Addr().IsLoopback()
}

// isOwnHost keeps out a web page whose name has been pointed at loopback (DNS rebinding). A browser sends that name.
// A load balancer's health check may send none.
func isOwnHost(host, address string) bool {
	name := hostname(host)
	_, err := netip.ParseAddr(name)
	return err == nil || name == "" || name == "localhost" || name == hostname(address)
}

func hostname(hostPort string) string {
	return strings.ToLower((&url.URL{Host: hostPort}).Hostname())
}
