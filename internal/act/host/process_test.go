package host

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/observe/running"
)

func podWith(container string) []byte {
	return fmt.Appendf(nil, "{kind: Pod, spec: {hostNetwork: true, containers: [{name: sidecar}, {%s}]}}", container)
}

func TestWhichPortAManifestNames(t *testing.T) {
	isOurs := func(address netip.Addr) bool { return address.String() == "127.0.0.1" }
	for name, tc := range map[string]struct {
		manifest []byte
		want     uint16
	}{
		"liveness":                {podWith("livenessProbe: {httpGet: {host: 127.0.0.1, port: 1}}"), 1},
		"readiness first":         {podWith("livenessProbe: {httpGet: {port: 1}}, readinessProbe: {tcpSocket: {port: 2}}"), 2},
		"startup, after an exec":  {podWith("livenessProbe: {exec: {command: [x]}}, startupProbe: {grpc: {port: 3}}"), 3},
		"by name":                 {podWith("ports: [{containerPort: 9}, {name: a, containerPort: 4}], livenessProbe: {httpGet: {host: localhost, port: a}}"), 4},
		"JSON":                    {[]byte(`{"spec": {"hostNetwork": true, "containers": [{"livenessProbe": {"tcpSocket": {"port": 5}}}]}}`), 5},
		"saved on Windows":        {[]byte("\ufeff---\r\nspec:\r\n  hostNetwork: true\r\n  containers:\r\n  - livenessProbe: {tcpSocket: {port: 6}}\r\n"), 6},
		"a name that is missing":  {podWith("livenessProbe: {httpGet: {port: a}}"), 0},
		"out of range":            {podWith("livenessProbe: {httpGet: {port: 65537}}"), 0},
		"an address that is not":  {podWith("livenessProbe: {httpGet: {host: 127.0.0.2, port: 1}}"), 0},
		"a host to be looked up":  {podWith("livenessProbe: {httpGet: {host: a.localhost, port: 1}}"), 0},
		"a network of its own":    {[]byte("spec: {containers: [{livenessProbe: {httpGet: {port: 1}}}]}"), 0},
		"no probe":                {podWith("name: a"), 0},
		"not a manifest, in fact": {[]byte(oldManifest), 0},
	} {
		if got, err := running.ReadHealthPort(tc.manifest, isOurs); got.Port != tc.want || (err == nil) != (tc.want != 0) {
			t.Errorf("%s: port %d (%v), want %d", name, got.Port, err, tc.want)
		}
	}
}

// listen stands in for a process that is stopped by a signal: the kernel takes its connections, and nothing answers.
func listen(t *testing.T, address string) net.Listener {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// probedPod returns a static pod whose manifest names the port of a listener.
func probedPod(t *testing.T, l net.Listener) Subject {
	t.Helper()
	path := writeManifest(t)
	host, port, _ := net.SplitHostPort(l.Addr().String())
	must(t, os.WriteFile(path, podWith(fmt.Sprintf("livenessProbe: {httpGet: {host: %q, port: %s, path: '/healthz?verbose'}}", host, port)), 0o600))
	return open(t, t.TempDir()).StaticPod(path)
}

func TestFrozenProcessIsNeitherReadyNorStopped(t *testing.T) {
	frozen := listen(t, "127.0.0.1:0")
	_, port, _ := net.SplitHostPort(frozen.Addr().String())
	listen(t, "127.0.0.2:"+port) // another's, on the same port
	pod := probedPod(t, frozen)
	running := look(t, pod)
	if f := running.Facts(); f.Ready || f.Unseen != "" {
		t.Errorf("facts = %+v, want it seen and not ready", f)
	}
	must(t, running.Hold(t.Context(), someHold))
	if f := look(t, pod).Facts(); !f.Down || f.Stopped || f.Running == "" {
		t.Errorf("facts = %+v, want it down but still running", f)
	}
	must(t, frozen.Close())
	if f := look(t, pod).Facts(); !f.Stopped || f.Running != "" {
		t.Errorf("facts = %+v, want it stopped", f)
	}
}

func TestProbeFollowsNoRedirect(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != "/healthz?verbose" {
			t.Errorf("asked for %s", r.RequestURI)
		}
		http.Redirect(w, r, elsewhere.URL, http.StatusFound)
	}))
	defer server.Close()
	if f := look(t, probedPod(t, server.Listener)).Facts(); !f.Ready {
		t.Errorf("facts = %+v, want it ready, as the kubelet would say", f)
	}
}

func TestAProcessAndItsAbsenceCountFromTheirFirstSight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gone := listen(t, "127.0.0.1:0")
		pod := probedPod(t, gone)
		born := time.Now()
		must(t, pod.Check(t.Context()))
		time.Sleep(time.Hour)
		if c := candidate(t, pod); !c.Started.Equal(born) || !c.NoProcessSince.IsZero() {
			t.Errorf("facts = %+v, want it running since %s", c.Facts, born)
		}
		must(t, gone.Close())
		ended := time.Now()
		for range 2 {
			if c := candidate(t, pod); !c.NoProcessSince.Equal(ended) || !c.Started.IsZero() {
				t.Errorf("facts = %+v, want no process since %s", c.Facts, ended)
			}
			time.Sleep(5 * time.Minute)
		}
	})
}

func TestRestartThatReplacesNoProcessFails(t *testing.T) {
	for want, ends := range map[string]bool{"the old process still listens": false, "no new process listens": true} {
		synctest.Test(t, func(t *testing.T) {
			old := listen(t, "127.0.0.1:0")
			c := candidate(t, probedPod(t, old))
			if ends {
				must(t, old.Close())
			}
			wantError(t, c.Restart(t.Context()), want)
		})
	}
}
