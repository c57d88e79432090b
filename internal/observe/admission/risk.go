package admission

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// leaseTimeout is how long controllers wait for a renewal of their Lease.
const leaseTimeout = 5 * time.Second

// risk says how h could black-hole the cluster, or returns "".
func (r *round) risk(ctx context.Context, h *Hook) string {
	coversLeases := r.mayCover(h, metav1.NamespaceSystem, nil, leases) || r.mayCover(h, corev1.NamespaceNodeLease, nil, leases)
	unless := ""
	if h.conditional {
		unless = ", unless its matchConditions exempt them"
	}
	if h.FailOpen {
		if coversLeases && h.timeout >= leaseTimeout {
			return fmt.Sprintf("it fails open only after hanging for %s, and covers Leases%s", h.timeout, unless)
		}
		return ""
	}

	var covered []string
	if coversLeases {
		covered = append(covered, "Leases")
	}
	if r.mayCover(h, "", nil, resource{Resource: kube.Nodes}, resource{Resource: kube.Nodes, sub: "status"}) {
		covered = append(covered, "nodes")
	}
	if r.mayCover(h, metav1.NamespaceSystem, nil, pods, resource{Resource: kube.ConfigMaps}, resource{Resource: kube.Secrets}, tokens,
		resource{Resource: kube.Deployments}, resource{Resource: kube.DaemonSets}) {
		covered = append(covered, metav1.NamespaceSystem)
	}
	if backend := h.client.Service; backend != nil && h.covers(create, pods) != never {
		var podLabels labels.Set
		if !h.objects.Empty() {
			podLabels = r.serviceOf(ctx, h).selector
		}
		if r.mayCover(h, backend.Namespace, podLabels, pods) {
			covered = append(covered, "its own backend's pods in "+backend.Namespace)
		}
	}
	if len(covered) == 0 {
		return ""
	}
	return "it fails closed and covers " + strings.Join(covered, ", ") + unless
}
