package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
)

const (
	keepGrace = 12 * time.Second
	// keepPastGrace is long enough for the node controller to give up a node that nobody keeps.
	keepPastGrace = keepGrace + 4*time.Second
	keptTaint     = "status-taint.cluster-autoscaler.kubernetes.io/blackwatch-kept-ready"

	keepProbe = `  - {name: kubelets, nodeLeases: {gracePeriod: 12s, nodeSelector: "$NODES"}}` + "\n"
	// keepFallback stands for the controller-manager. The real one runs on, so that a hold of this one saves no node.
	keepFallback = "kube-controller-manager"
)

// newServingRig has nodes whose kubelets answer, and the Deployment web.
func newServingRig(r *coreRig, count int) nodesRig {
	r.t.Helper()
	r.Deployment("web", 3)
	kubelets := r.Kubelets(controlplane.KubeletOptions{Count: count, Period: time.Second, Serve: true})
	r.vars["NODES"] = kubelets.Selector
	return nodesRig{r, kubelets}
}

// newKeepRig has a control plane of its own, since `release` stops nodeKeepAlive in a whole cluster, and the real node controller.
func newKeepRig(t *testing.T, count int) nodesRig {
	t.Helper()
	r := coreAlone(t)
	r.ControllerManager("--controllers=nodelifecycle", "--node-monitor-period=1s", "--node-monitor-grace-period="+keepGrace.String())
	r.Deployment(keepFallback, 1)
	return newServingRig(r, count)
}

// keepConfig keeps nodes Ready, with further keys, and has the controller-manager as its fallback.
func keepConfig(keys ...string) string {
	keepAlive := "  nodeKeepAlive: {" + strings.Join(append(keys, "probe: kubelets"), ", ") + "}\n"
	return coreTarget + keepProbe + keepAlive + coreHeld("kubelets", keepFallback)
}

// nodesThat returns a check that just the named nodes pass a test.
func (r nodesRig) nodesThat(what string, test func(corev1.Node) bool, want []string) func() error {
	return func() error {
		nodes, err := r.Client.CoreV1().Nodes().List(r.t.Context(), metav1.ListOptions{LabelSelector: r.Selector})
		if err != nil {
			return err
		}
		var got []string
		for _, node := range nodes.Items {
			if test(node) {
				got = append(got, node.Name)
			}
		}
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("%s are %q, want %q", what, got, want)
		}
		return nil
	}
}

func (r nodesRig) notReady(names ...string) func() error {
	return r.nodesThat("not Ready", func(node corev1.Node) bool {
		return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
	}, names)
}

func (r nodesRig) tainted(names ...string) func() error {
	return r.nodesThat("tainted", func(node corev1.Node) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == keptTaint && t.Effect == corev1.TaintEffectNoSchedule })
	}, names)
}

// renewalsOf returns the daemon's requests to renew a node's Lease.
func (r nodesRig) renewalsOf(node string) []controlplane.Request {
	return r.Audit(r.user, func(request controlplane.Request) bool {
		return request.Write() && request.Resource == "leases" && request.Name == node
	})
}
