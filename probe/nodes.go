package probe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// Nodes returns a probe that is Black when nodes are not ready or under pressure, or a pool has too few.
// A node that is being deleted is neither judged nor counted.
func Nodes(cluster *kube.Connection, spec config.NodesProbe) Probe {
	return &nodesProbe{cluster: cluster, spec: spec.WithDefaults()}
}

type nodesProbe struct {
	cluster *kube.Connection
	spec    config.NodesProbe
}

func (p *nodesProbe) Probe(ctx context.Context) Result {
	pools := make([]labels.Selector, len(p.spec.Pools))
	for i, pool := range p.spec.Pools {
		var err error
		if pools[i], err = labels.Parse(pool.Selector); err != nil {
			return couldNotLook(err, "select the pool "+pool.Name)
		}
	}
	var (
		found faults
		total int
		sizes = make([]int, len(pools))
	)
	// A node's status lists its images, so a page of the usual size would be large.
	query := kube.Query{Resource: kube.Nodes, Labels: p.spec.NodeSelector, PageSize: 200}
	_, err := kube.ListBuiltIn(ctx, p.cluster, query, func(node *corev1.Node) {
		if node.DeletionTimestamp != nil {
			return
		}
		total++
		for i, pool := range pools {
			if pool.Matches(labels.Set(node.Labels)) {
				sizes[i]++
			}
		}
		if text := nodeFault(node); text != "" {
			found.add(Black, model.ReasonNodeUnhealthy, node.Name, text)
		}
	})
	if err != nil {
		return couldNotLook(err, "list nodes")
	}
	unhealthy := len(found)
	if unhealthy <= p.spec.MaxUnhealthy {
		for i := range found {
			found[i].state = Degraded
		}
	}
	for i, pool := range p.spec.Pools {
		if sizes[i] < pool.Min {
			found.addCause(Black, model.ReasonMissingNodes, "pool/"+pool.Name, fmt.Sprintf("has %d nodes and needs %d", sizes[i], pool.Min))
		}
	}
	result := found.result(model.ReasonEveryNodeReady, fmt.Sprintf("%d of %[1]d nodes are ready", total))
	if len(found) > 0 {
		result.Evidence.Faults = []evidence.Fault{p.faultOf(result, unhealthy, total)}
	}
	return result
}

// faultOf makes one fault of all the nodes: those that fail together mostly have one cause.
func (p *nodesProbe) faultOf(result Result, unhealthy, total int) evidence.Fault {
	fault := evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Nodes, Name: p.spec.NodeSelector}, Reason: result.Reason, Summary: result.Message,
		Stops: evidence.EveryNode, Needs: evidence.EveryNode, FewNodes: 2*unhealthy < total,
	}
	if unhealthy > 0 {
		fault.Summary = fmt.Sprintf("%d of %d nodes are unhealthy: %s", unhealthy, total, firstFew(result.Culprits))
		fault.Details = []string{result.Message}
	}
	if 2*unhealthy > total {
		fault.Stops |= evidence.LiveNodes
	}
	for _, name := range result.Culprits {
		fault.Parts = append(fault.Parts, evidence.Subject{Kind: evidence.Node, Name: name})
	}
	return fault
}

var nodePressures = []corev1.NodeConditionType{
	corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable,
}

func nodeFault(node *corev1.Node) string {
	readiness, pressure := "has never reported whether it is ready", ""
	for _, c := range node.Status.Conditions {
		switch {
		case c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue:
			readiness = ""
		case c.Type == corev1.NodeReady:
			readiness = "is not ready: " + reasonAndMessage(c.Reason, c.Message)
		case c.Status == corev1.ConditionTrue && slices.Contains(nodePressures, c.Type):
			pressure = fmt.Sprintf("has %s: %s", c.Type, reasonAndMessage(c.Reason, c.Message))
		}
	}
	return cmp.Or(readiness, pressure)
}
