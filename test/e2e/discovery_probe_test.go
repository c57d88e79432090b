package e2e

import (
	"encoding/base64"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func discoveryConfig(t *testing.T, kubeconfig, require string) string {
	return harness.File(t, "config.yaml", harness.Config(`
targets:
- {name: c, internal: {kubeconfig: %s}, probes: [{name: p, discovery: {require: [%s]}}]}`, kubeconfig, require))
}

// testBrokenAggregatedAPIs needs a control plane whose discovery it may break.
func testBrokenAggregatedAPIs(t *testing.T, c *harness.Cluster) {
	const (
		group   = "things.example.com"
		healthy = `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"things.example.com/v1","resources":[]}`
	)
	var document atomic.Pointer[string]
	document.Store(new(healthy))
	backend := c.Server(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/apis/"+group+"/v1" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, *document.Load())
	}), "things."+c.Namespace+".svc")
	harness.Must(t, c.CreateLocalService(t.Context(), c.Namespace, "things"))
	const apiService = `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.%[1]s}
spec: {group: %[1]s, version: v1, groupPriorityMinimum: 1000, versionPriority: 1, caBundle: %s, service: {namespace: %s, name: %s, port: %d}}`
	ca := base64.StdEncoding.EncodeToString(c.CA.PEM)
	c.Manifest(apiService, group, ca, c.Namespace, "things", backend.Port)

	reader := c.Kubeconfig(c.User(controlplane.Allow("", controlplane.Rule("list", "apiregistration.k8s.io", "apiservices"))), c.URL)
	optional, required := discoveryConfig(t, reader, ""), discoveryConfig(t, reader, group)
	nobody := discoveryConfig(t, c.Kubeconfig(c.User(), c.URL), "")
	checkUntil(t, "p", wantedProbe{state: "Up"}, "--config", required)

	for _, broken := range []string{"", "<html>", "{}"} {
		document.Store(&broken)
		checkUntil(t, "p", wantedProbe{state: "Black", reason: "APIGroupBadReply", culprits: []string{group}}, "--config", required)
	}
	checkUntil(t, "p", wantedProbe{state: "Degraded", culprits: []string{group}}, "--config", optional)
	checkUntil(t, "p", wantedProbe{state: "Degraded", culprits: []string{group}}, "--config", nobody)
	checkUntil(t, "p", wantedProbe{state: "Black", reason: "APIGroupMissing", culprits: []string{"absent.example.com", group}},
		"--config", discoveryConfig(t, reader, "absent.example.com"))

	document.Store(new(healthy))
	checkUntil(t, "p", wantedProbe{state: "Up"}, "--config", required)
	backend.Set(controlplane.Hang)
	checkUntil(t, "p", wantedProbe{state: "Black", reason: "APIGroupUnavailable", culprits: []string{group}}, "--config", required)
	c.Manifest(apiService, group, ca, c.Namespace, "gone", backend.Port)
	checkUntil(t, "p", wantedProbe{state: "Black", culprits: []string{group}, says: []string{"ServiceNotFound"}}, "--config", required)
}

func TestDiscoveryOfTheCore(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		reply func(http.ResponseWriter)
		want  wantedProbe
	}{
		"empty":     {func(http.ResponseWriter) {}, wantedProbe{state: "Black", reason: "CoreDiscoveryBroken", culprits: []string{"core"}}},
		"throttled": {controlplane.Throttle, wantedProbe{state: "Unknown", reason: "Throttled"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Shared(t)
			path := c.Interceptor(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
				if r.URL.Path == "/api/v1" {
					tc.reply(w)
					return
				}
				apiserver.ServeHTTP(w, r)
			})
			checkUntil(t, "p", tc.want, "--config", discoveryConfig(t, c.Kubeconfig(c.User(controlplane.Everything()), path.URL), ""))
		})
	}
}
