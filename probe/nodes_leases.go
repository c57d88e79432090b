package probe

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
)

const (
	// leaseComparisonInterval is the time between reads of the Leases, while they agree with the Nodes.
	leaseComparisonInterval = time.Minute
	// usualGracePeriod is the longer of kube-controller-manager's defaults, and takeoverTime what a new leader needs.
	usualGracePeriod = 50 * time.Second
	takeoverTime     = 20 * time.Second
	// renewedLately is two of a kubelet's renewals.
	renewedLately = 20 * time.Second

	nodeController = "node-lifecycle-controller"
)

// compareLeases finds where the Nodes and their Leases disagree. It adds a fault for Ready nodes whose kubelets have long
// been silent, and returns the kubelets that renew for no Node.
func (p *nodesProbe) compareLeases(ctx context.Context, census nodeCensus, found *faults) (nodeless []string) {
	due := time.Since(p.leasesAgreed) > leaseComparisonInterval || census.total == 0
	if !p.opts.Diagnose || !due || !worthReading(ctx, p.cluster, kube.Access{Verb: "list", Resource: kube.Leases, Namespace: corev1.NamespaceNodeLease}) {
		return nil
	}
	stamps, listed, err := nodelist.Stamps(ctx, p.cluster, census.total)
	if err != nil {
		return nil // the Nodes' own word stands
	}
	// A new leader gives each node its grace period afresh.
	markedBy := 2*max(p.opts.GracePeriod, usualGracePeriod) + takeoverTime
	var (
		unmarked []string
		longest  time.Duration
	)
	for _, stamp := range stamps {
		ready, exists := census.ready[stamp.Name]
		silence := listed.At().Sub(cmp.Or(stamp.KeptAt, stamp.Written, stamp.Renewed))
		switch {
		case ready && silence > markedBy:
			unmarked, longest = append(unmarked, stamp.Name), max(longest, silence)
		case !exists && silence < renewedLately && p.spec.NodeSelector == "":
			nodeless = append(nodeless, stamp.Name)
		}
	}
	p.leasesAgreed = time.Now()
	if len(unmarked) > 0 {
		p.leasesAgreed = time.Time{}
		found.addCause(Degraded, model.ReasonNodesNotMarked, nodeController, fmt.Sprintf("leaves %s Ready after up to %s of silence: %s",
			evidence.Count(len(unmarked), "node"), duration.HumanDuration(longest), firstFew(unmarked)))
		found.explainLast(unmarkedFault(unmarked, longest))
	}
	return nodeless
}

func unmarkedFault(nodes []string, silence time.Duration) evidence.Fault {
	return evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Controller, Name: nodeController}, Stops: evidence.NodeMonitoring, Needs: evidence.Reconciling,
		Summary: fmt.Sprintf("the node controller leaves %s Ready after %s of silence: %s",
			evidence.Count(len(nodes), "node"), duration.HumanDuration(silence), firstFew(nodes)),
		Consequence: "pods there stay endpoints and are not replaced; the node controller is part of kube-controller-manager",
		Look:        evidence.Kubectl("logs", "-n", "kube-system", "-l", "component=kube-controller-manager", "--tail=20"),
	}
}
