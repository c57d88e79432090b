package preflight

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// peers adds what shows the control-plane hosts, and what is held on them. The Leases of the instances themselves come
// with the leaseRenewal probe.
func (t *table) peers() {
	onHost := slices.ContainsFunc(t.spec.Dependents, config.Dependent.OnHost)
	renews := slices.ContainsFunc(t.spec.Probes, func(p config.Probe) bool { return p.LeaseRenewal != nil })
	if t.spec.Discover != nil || t.spec.Internal == nil || !onHost && !renews {
		return
	}
	t.add(Optional, "list", Need{Resource: kube.Nodes})
	t.add(Optional, "list", Need{Resource: kube.Leases, Namespace: metav1.NamespaceSystem})
	t.add(Optional, "list", Need{Resource: kube.Leases, Namespace: corev1.NamespaceNodeLease})
	if onHost {
		t.add(Optional, "create", Need{Resource: kube.Events, Namespace: metav1.NamespaceDefault})
	}
	for _, d := range t.spec.Dependents {
		if lease := policy.LeaderLease(d, t.spec); lease != nil && d.OnHost() {
			t.add(Optional, "get", Need{Resource: kube.Leases, Namespace: lease.Namespace, Name: lease.Name})
		}
	}
}
