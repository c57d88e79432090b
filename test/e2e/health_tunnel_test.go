package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const healthOpenPort = "22"

// healthServePortForward stands in for a kubelet whose pods listen on one port. A pod's name can ask for a fault.
func healthServePortForward(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "/distrustful") {
		http.Error(w, "Unauthorized", http.StatusUnauthorized)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
		return
	}
	session := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		if headers := stream.Headers(); headers.Get(corev1.StreamType) == corev1.StreamTypeError && headers.Get(corev1.PortHeader) != healthOpenPort {
			go func() {
				<-replied
				_, _ = io.WriteString(stream, "connection refused")
				_ = stream.Close()
			}()
		}
		return nil
	})
	if session != nil {
		<-session.CloseChan()
		_ = session.Close()
	}
}

// healthTunnel starts a kubelet on loopback with running pods, each labelled with its name and type=tunnel.
func healthTunnel(t *testing.T, c *harness.Cluster, namespace string, pods ...string) (*controlplane.Server, *controlplane.Kubelets) {
	t.Helper()
	server := c.Server(http.HandlerFunc(healthServePortForward))
	nodes := c.Kubelets(controlplane.KubeletOptions{Count: 1, Period: time.Minute, Customize: func(_ int, node *corev1.Node) {
		node.Labels["worker.gardener.cloud/pool"] = "a"
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = server.Port
	}})
	for _, name := range pods {
		_, err := c.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"type": "tunnel", "name": name}},
			Spec:       corev1.PodSpec{NodeName: nodes.Names[0], Containers: []corev1.Container{{Name: "main", Image: "none"}}},
		}, metav1.CreateOptions{})
		harness.Must(t, err)
		_, err = c.SetPodState(t.Context(), namespace, name, controlplane.PodRunning)
		harness.Must(t, err)
	}
	return server, nodes
}

func TestTunnelProbe(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	kubelet, _ := healthTunnel(t, c, c.Namespace, "distrustful", "vpn")
	listPods := controlplane.Rule("list", "", "pods")
	user := c.User(controlplane.Allow(c.Namespace, listPods, controlplane.Rule("get create", "", "pods/portforward")))

	healthCheck(t, healthConfig(c, c.User(controlplane.Allow(c.Namespace, listPods)), `
  - {name: tunnel, tunnel: {namespace: $NS}}`), map[string]string{"tunnel": "Unknown NotPermitted: pods/portforward"})

	d := harness.Start(t, healthConfig(c, user, `
  - {name: any-pod, timeout: 3s, tunnel: {namespace: $NS}}
  - {name: open, tunnel: {namespace: $NS, selector: name=vpn, port: `+healthOpenPort+`}}
  - {name: closed, tunnel: {namespace: $NS, selector: name=vpn, port: 23}}
  - {name: distrusted, tunnel: {namespace: $NS, selector: name=distrustful}}
  - {name: absent, tunnel: {namespace: $NS, selector: name=absent}}`), "--dry-run")
	healthWait(d, "any-pod", "Up TunnelConnected: pod vpn")
	healthWait(d, "open", "Up TunnelConnected")
	healthWait(d, "closed", "Black TunnelConnectionBroken: connection refused")
	healthWait(d, "distrusted", "Black TunnelConnectionBroken: Unauthorized")
	healthWait(d, "absent", "Black NoTunnelDeployed")

	kubelet.Set(controlplane.Refuse)
	healthWait(d, "any-pod", "Black TunnelConnectionBroken")
	kubelet.Set(controlplane.Hang)
	healthWait(d, "any-pod", "Black TunnelConnectionBroken: no answer in")
	kubelet.Set(controlplane.Pass)
	healthWait(d, "any-pod", "Up TunnelConnected")

	if writes := c.Audit(user, controlplane.Request.Write); len(writes) > 0 {
		t.Errorf("the probe wrote: %v", writes)
	}
}
