package probe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// awaitsCloudTaint is on a new node until the cloud controller has looked it up.
const awaitsCloudTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// restPerNode is how long each node puts off the next list of them all. No selector finds a taint.
const restPerNode = time.Second

// cloudSilence returns for how long no cloud controller has renewed its Lease, or zero if one is in time.
// The Lease of one that another has replaced stays behind, and means nothing.
func cloudSilence(leases []coordinationv1.Lease, now time.Time, staleAfter time.Duration) (silence time.Duration) {
	for _, lease := range leases {
		stamp := leaseage.StampOf(&lease)
		age := now.Sub(cmp.Or(stamp.Written, stamp.Renewed))
		if age < max(staleAfter, time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second) {
			return 0
		}
		silence = min(cmp.Or(silence, age), age)
	}
	return silence
}

// newNodes is what one list shows of the cloud controller's work.
type newNodes struct {
	// waiting has the creation of each node that has the taint, and newestDone that of the newest which has not.
	waiting    map[string]time.Time
	newestDone time.Time
	listedAt   time.Time
	total      int
}

func (n *newNodes) add(node *corev1.Node) {
	n.total++
	switch created := node.CreationTimestamp.Time; {
	case node.DeletionTimestamp != nil:
	case slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == awaitsCloudTaint }):
		n.waiting[node.Name] = created
	case created.After(n.newestDone):
		n.newestDone = created
	}
}

func (p *pendingWork) readNewNodes(ctx context.Context, selector string) (*newNodes, error) {
	nodes := &newNodes{waiting: map[string]time.Time{}}
	listed, err := kube.ListNodes(ctx, p.cluster, selector, nodes.add)
	nodes.listedAt = listed.At()
	return nodes, err
}

func (p *pendingWork) uninitializedNodes(ctx context.Context, silence time.Duration) (*evidence.Fault, string, error) {
	const need = "list nodes"
	if silence == 0 && time.Now().Before(p.nodesDue) {
		// The cloud controller sets this label unless the kubelet has, so in a healthy cluster the list is empty.
		unlabelled, err := p.readNewNodes(ctx, "!"+corev1.LabelInstanceTypeStable)
		if err != nil || unlabelled.fault(0, p.spec.StaleAfter) == nil {
			return nil, need, err
		}
	}
	nodes, err := p.readNewNodes(ctx, "")
	if err != nil {
		return nil, need, err
	}
	p.nodesDue = time.Now().Add(nodes.rest(p.spec.StaleAfter))
	return nodes.fault(silence, p.spec.StaleAfter), need, nil
}

// rest returns how long the next list of all nodes can wait: longer in a larger cluster, but only until a node is overdue.
func (n *newNodes) rest(staleAfter time.Duration) time.Duration {
	rest := min(time.Duration(n.total)*restPerNode, longestRest)
	for _, created := range n.waiting {
		rest = min(rest, staleAfter-n.listedAt.Sub(created))
	}
	return rest
}

func (n *newNodes) fault(silence, staleAfter time.Duration) *evidence.Fault {
	var (
		names      []string
		oldest     = n.listedAt
		passedOver = true
	)
	for name, created := range n.waiting {
		// A silent controller is not about to initialize it, however new it is.
		if silence > 0 || n.listedAt.Sub(created) >= staleAfter {
			names, oldest, passedOver = append(names, name), model.Earliest(oldest, created), passedOver && n.newestDone.After(created)
		}
	}
	if len(names) == 0 && silence == 0 {
		return nil
	}
	slices.Sort(names)
	fault := idleController(config.CloudController, model.ReasonNodesNotInitialized, 0)
	fault.Consequence = "new nodes take no pods, and load balancers and routes are not updated"
	fault.Look = evidence.Kubectl("get", "leases,pods", "-n", "kube-system", "-o", "wide")
	if len(names) > 0 {
		fault.Stops, fault.Details = evidence.EveryNode, []string{"the taint " + awaitsCloudTaint + " is still on " + firstFew(names)}
	}
	if silence > 0 {
		// With no node waiting, it may have been uninstalled.
		fault.Reason, fault.Degraded, fault.Since = model.ReasonControllerSilent, len(names) == 0, n.listedAt.Add(-silence)
		fault.Summary = fmt.Sprintf("%s has been silent for %s", config.CloudController, duration.HumanDuration(silence))
		return fault
	}
	// A controller that has initialized later nodes is at work, and the cloud does not know these.
	fault.Degraded, fault.Since = passedOver, oldest
	fault.Summary = fmt.Sprintf("%s has left %s uninitialized for %s", config.CloudController, evidence.Count(len(names), "node"), duration.HumanDuration(n.listedAt.Sub(oldest)))
	return fault
}
