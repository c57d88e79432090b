package probe

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
)

func TestASmallSampleHasANodeOfAnyPoolThatIsMostOfTheCluster(t *testing.T) {
	name := func(i int) string { return fmt.Sprintf("node-%04d", i) }
	var sample nodeSample
	for nodes := 1; nodes <= 1000; nodes++ {
		sample.add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name(nodes)}, Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.1"}}, // nothing dials it
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
		}})
		if len(sample.few) > 2*sampledNodes {
			t.Fatalf("%d of %d nodes are kept", len(sample.few), nodes)
		}
		for _, first := range []int{1, nodes/4 + 1, (nodes + 1) / 2} {
			from, to := name(first), name(first+nodes/2)
			if !slices.ContainsFunc(sample.few, func(n policy.Node) bool { return from <= n.Name && n.Name <= to }) {
				t.Fatalf("of %d nodes, none from %s to %s is kept", nodes, from, to)
			}
		}
	}
}
