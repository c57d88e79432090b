package main

import (
	"encoding/json"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestSeedFollowsTheMethod(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	var s seed
	t.Cleanup(s.close)
	harness.Must(t, s.build(t.Context(), options{size: size{shoots: 10, nodes: 2, hanging: 3}, secrets: 1, grace: 40 * time.Second}))

	hanging := 0
	for _, hangs := range s.hangs {
		if hangs {
			hanging++
		}
	}
	if len(s.hangs) != 10 || hanging != 3 {
		t.Errorf("%d of %d shoots hang, want 3 of 10", hanging, len(s.hangs))
	}
	machines, err := s.cp.Dynamic.Resource(s.garden.Machines).List(t.Context(), metav1.ListOptions{LabelSelector: "node=" + s.kubelets.Names[0]})
	harness.Must(t, err)
	if len(machines.Items) != 10 {
		t.Errorf("%d Machines for a node, want one in each shoot", len(machines.Items))
	}
	_, err = s.garden.Prober.Client().CoreV1().Nodes().Get(t.Context(), s.kubelets.Names[0], metav1.GetOptions{})
	if err == nil {
		t.Error("the prober can read nodes without a shoot's token")
	}
	node, err := s.cp.Client.CoreV1().Nodes().Get(t.Context(), s.kubelets.Names[0], metav1.GetOptions{})
	harness.Must(t, err)
	encoded, err := json.Marshal(node)
	harness.Must(t, err)
	if size := len(encoded); size < 4500 || size > 5500 {
		t.Errorf("a Node has %d bytes, want about 5 KB", size)
	}
}
