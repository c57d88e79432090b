package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A layout is where a distribution keeps a control-plane host's files.
type layout struct{ manifests, extension, ca string }

var (
	kubeadmLayout   = layout{"/etc/kubernetes/manifests", ".yaml", "/etc/kubernetes/pki/ca.crt"}
	kubesprayLayout = layout{"/etc/kubernetes/manifests", ".yaml", "/etc/kubernetes/ssl/ca.crt"}
	kopsLayout      = layout{"/etc/kubernetes/manifests", ".manifest", "/srv/kubernetes/ca.crt"}
	rke2Layout      = layout{"/var/lib/rancher/rke2/agent/pod-manifests", ".yaml", "/var/lib/rancher/rke2/server/tls/server-ca.crt"}
)

// A hostFiles is a directory that is laid out as a control-plane host's root. Its apiserver is the cluster's, and
// its other components are servers on loopback.
type hostFiles struct {
	layout
	t          *testing.T
	root       string
	components map[string]*httptest.Server
}

func portOf(t *testing.T, address string) string {
	_, port, err := net.SplitHostPort(address)
	harness.Must(t, err)
	return port
}

func newHostFiles(t *testing.T, c *harness.Cluster, l layout) *hostFiles {
	h := &hostFiles{layout: l, t: t, root: t.TempDir(), components: map[string]*httptest.Server{}}
	h.write(l.ca, string(c.CA.PEM))
	h.write("/var/lib/kubelet/config.yaml", "healthzPort: "+h.serve("kubelet"))
	h.staticPod("kube-apiserver", "--secure-port="+portOf(t, c.Address))
	for _, name := range []string{"etcd", "kube-controller-manager", "kube-scheduler"} {
		h.staticPod(name)
	}
	return h
}

func (h *hostFiles) write(path, content string) {
	path = filepath.Join(h.root, path)
	harness.Must(h.t, os.MkdirAll(filepath.Dir(path), 0o700))
	harness.Must(h.t, os.WriteFile(path, []byte(content), 0o600))
}

func (h *hostFiles) serve(component string) (port string) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	h.t.Cleanup(server.Close)
	h.components[component] = server
	return portOf(h.t, server.Listener.Addr().String())
}

func (h *hostFiles) manifest(name string) string {
	return filepath.Join(h.root, h.manifests, name+h.extension)
}

func (h *hostFiles) staticPod(name string, flags ...string) {
	h.write(filepath.Join(h.manifests, name+h.extension), fmt.Sprintf(`
metadata: {name: %s}
spec:
  hostNetwork: true
  containers:
  - {name: %[1]s, args: [%s], livenessProbe: {httpGet: {host: 127.0.0.1, port: %s, path: /healthz}}}`, name, strings.Join(flags, ", "), h.serve(name)))
}

// k3sRoot is the root of a k3s server, which has no manifests.
func k3sRoot(t *testing.T, c *harness.Cluster, user *controlplane.User) string {
	h := &hostFiles{t: t, root: t.TempDir()}
	h.write("/etc/rancher/k3s/k3s.yaml", string(user.Kubeconfig(c.URL)))
	return h.root
}

func TestOnAControlPlaneHost(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	user, virtualIP := c.User(controlplane.Everything()), c.Proxy()
	kubeconfig := c.Kubeconfig(user, virtualIP.URL)
	checkOn := func(root string) harness.Command {
		return checkWith("--kubeconfig", kubeconfig, "--host-root", root, "--only", "apiserver")
	}
	const (
		ownAnswers = `^Root cause: the apiserver is unreachable, but this host's own apiserver answers\n`
		allAnswer  = `on this host: kubelet, etcd, kube-apiserver, kube-controller-manager, kube-scheduler answer`
	)

	t.Run("init", func(t *testing.T) { testInitFitsDistributions(t, c.Sub(t), user, kubeconfig) })
	t.Run("the virtual IP is lost", func(t *testing.T) {
		virtualIP.Set(controlplane.Refuse)
		for _, l := range []layout{kubeadmLayout, kubesprayLayout, kopsLayout, rke2Layout} {
			checkSays(t, checkOn(newHostFiles(t, c, l).root), 2, ownAnswers, allAnswer, `look: .* --server=`+regexp.QuoteMeta(c.URL))
		}
		checkSays(t, checkOn(k3sRoot(t, c, user)), 2, ownAnswers, `on this host: k3s answers`)
		fitsOneScreen(t, checkSays(t, checkWith("--kubeconfig", kubeconfig, "--host-root", newHostFiles(t, c, kubeadmLayout).root), 2, ownAnswers, allAnswer))
	})
	t.Run("it swallows packets, and the daemon tells", func(t *testing.T) {
		virtualIP.Set(controlplane.Hang)
		h := newHostFiles(t, c, kubeadmLayout)
		h.components["kube-scheduler"].Close()
		daemon := harness.Start(t, harness.Config(`
targets:
- name: prod
  internal: {kubeconfig: %s}
  probes: [{name: api, apiserver: {}, timeout: 3s, failureThreshold: 1}]`, kubeconfig), "--host-root", h.root)
		daemon.WaitStatus(func(status harness.Status) error {
			found := status.Target("prod").Findings
			if len(found) != 1 || !strings.Contains(found[0].Summary, "own apiserver answers") ||
				!strings.Contains(strings.Join(found[0].Evidence, "\n"), "kube-scheduler is not running") {
				return fmt.Errorf("findings = %+v", found)
			}
			return nil
		})
	})
	virtualIP.Set(controlplane.Refuse)
	t.Run("a host that hangs delays no verdict", func(t *testing.T) {
		h := newHostFiles(t, c, kubeadmLayout)
		// A read of this waits for a writer.
		pipe := filepath.Join(h.root, "var/lib/kubelet/config.yaml")
		harness.Must(t, os.Remove(pipe))
		harness.Must(t, syscall.Mkfifo(pipe, 0o600))
		harness.Start(t, harness.Config(`
targets: [{name: prod, internal: {kubeconfig: %s}, probes: [{name: api, apiserver: {}, interval: 200ms}]}]`, kubeconfig), "--host-root", h.root).
			WaitProbe("prod", "api", "Black")
	})
	t.Run("RKE2 with a data directory of its own", func(t *testing.T) {
		h := newHostFiles(t, c, layout{"/data/rke2/agent/pod-manifests", ".yaml", "/data/rke2/server/tls/server-ca.crt"})
		h.write("/etc/rancher/rke2/config.yaml", "data-dir: /overridden")
		h.write("/etc/rancher/rke2/config.yaml.d/10-disk.yaml", "data-dir: /data/rke2")
		h.write("/etc/rancher/rke2/config.yaml.d/20-other.yaml", "debug: true")
		checkSays(t, checkOn(h.root), 2, ownAnswers, allAnswer)
	})
	t.Run("a worker, and a host of another cluster", func(t *testing.T) {
		worker, foreign := newHostFiles(t, c, kubeadmLayout), newHostFiles(t, c, kubeadmLayout)
		harness.Must(t, os.RemoveAll(filepath.Join(worker.root, worker.manifests)))
		foreign.write(foreign.ca, string(controlplane.NewCA(time.Now().Add(time.Hour)).PEM))
		for _, h := range []*hostFiles{worker, foreign} {
			if result := checkSays(t, checkOn(h.root), 2, `^Root cause: the apiserver is unreachable\n`); strings.Contains(result.Stdout, "this host") {
				t.Error(result.Stdout)
			}
		}
		checkSays(t, checkOn(filepath.Join(worker.root, "absent")), 3, `--host-root .* is not a directory`)
	})
	t.Run("its own apiserver is down too", func(t *testing.T) {
		c.StopAPIServer()
		const cause = `^Root cause: the apiserver is unreachable; on this host `
		h := newHostFiles(t, c, kubeadmLayout)
		checkSays(t, checkOn(h.root), 2, cause+`kube-apiserver is not running\n`, `kubelet, etcd, kube-controller-manager, kube-scheduler answer`)
		checkSays(t, checkOn(k3sRoot(t, c, user)), 2, cause+`k3s is not running\n`, `look: +journalctl`)

		harness.Must(t, os.WriteFile(h.manifest("kube-apiserver"), []byte("spec: [a typo"), 0o600))
		checkSays(t, checkOn(h.root), 2, cause+`kube-apiserver has a manifest that is no valid pod\n`)

		h = newHostFiles(t, c, kubeadmLayout)
		h.components["etcd"].Close()
		h.components["kubelet"].Close()
		checkSays(t, checkOn(h.root), 2, cause+`etcd is not running, and the kubelet is not running\n`)
	})
}
