package webhook

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// leaseTimeout is how long controllers wait for a renewal of their Lease.
const leaseTimeout = 5 * time.Second

// addOnResources are those without which the add-ons in kube-system cannot start.
var addOnResources = []Resource{
	pods, namespaced("", "configmaps", ""), namespaced("", "secrets", ""), namespaced("", "serviceaccounts", "token"),
	namespaced("apps", "deployments", ""), namespaced("apps", "daemonsets", ""),
}

// risk says how h could black-hole the cluster, or returns "".
func (c *Cluster) risk(h *Hook, backend Service) string {
	coversLeases := c.mayCover(h, metav1.NamespaceSystem, nil, leases) || c.mayCover(h, corev1.NamespaceNodeLease, nil, leases)
	unless := ""
	if h.Conditional {
		unless = ", unless its matchConditions exempt them"
	}
	if h.FailOpen {
		if coversLeases && h.Timeout >= leaseTimeout {
			return fmt.Sprintf("it fails open only after hanging for %s, and covers Leases%s", h.Timeout, unless)
		}
		return ""
	}

	var covered []string
	if coversLeases {
		covered = append(covered, "Leases")
	}
	if c.mayCover(h, "", nil, nodes, clusterScoped("", "nodes", "status")) {
		covered = append(covered, "nodes")
	}
	if c.mayCover(h, metav1.NamespaceSystem, nil, addOnResources...) {
		covered = append(covered, metav1.NamespaceSystem)
	}
	if h.mayBlockItsBackend() && c.mayCover(h, h.Client.Service.Namespace, backend.Selector, pods) {
		covered = append(covered, "its own backend's pods in "+h.Client.Service.Namespace)
	}
	if len(covered) == 0 {
		return ""
	}
	return "it fails closed and covers " + strings.Join(covered, ", ") + unless
}

// mayBlockItsBackend leaves the selectors aside.
func (h *Hook) mayBlockItsBackend() bool {
	return !h.FailOpen && h.Client.Service != nil && h.Covers(createPod) != Never
}
