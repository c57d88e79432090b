package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// Nodes returns a probe that is Black when nodes are not ready, not initialized or under pressure, or a pool has too few.
// A node that is being deleted is neither judged nor counted.
func Nodes(cluster *kube.Connection, spec config.NodesProbe, opts HealthOptions) Probe {
	return &nodesProbe{cluster: cluster, spec: spec.WithDefaults(), opts: opts}
}

type nodesProbe struct {
	cluster *kube.Connection
	spec    config.NodesProbe
	opts    HealthOptions
	// leasesAgreed is when the Leases were last seen to bear the Nodes out.
	leasesAgreed time.Time
	// before is from the last list that had any Node. It is frozen while the kubelets of deleted Nodes answer.
	before nodeSample
}

// A nodeCensus is what one list shows.
type nodeCensus struct {
	total, joining int
	inService      nodeSample
	poolSizes      []int
	troubled       []nodeHealth
	// leaving have stopped in the course of their removal, and are in none of the above.
	leaving []nodeHealth
	// ready says of each Node whether it is Ready, also of one that is being deleted.
	ready map[string]bool
	zones []string
}

func (p *nodesProbe) Probe(ctx context.Context) Result {
	pools := make([]labels.Selector, len(p.spec.Pools))
	for i, pool := range p.spec.Pools {
		var err error
		if pools[i], err = labels.Parse(pool.Selector); err != nil {
			return couldNotLook(err, "select the pool "+pool.Name)
		}
	}
	census, err := p.list(ctx, pools)
	if err != nil {
		return couldNotLook(err, "list nodes")
	}
	var found faults
	state := Black
	if len(census.troubled)-census.joining <= p.spec.MaxUnhealthy {
		state = Degraded
	}
	for _, node := range census.troubled {
		if !node.Transient {
			found.add(state, model.ReasonNodeUnhealthy, node.Node, node.text)
		}
	}
	for i, pool := range p.spec.Pools {
		if size := census.poolSizes[i]; size < pool.Min {
			found.addCause(Black, model.ReasonMissingNodes, "pool/"+pool.Name, fmt.Sprintf("has %d nodes and needs %d", size, pool.Min))
			found.explainLast(evidence.Fault{Subject: evidence.Subject{Kind: evidence.Nodes, Namespace: "pool", Name: pool.Name}, Stops: evidence.EveryNode})
		}
	}
	nodeless := p.compareLeases(ctx, census, &found)
	p.judgeDeletions(ctx, census, nodeless, &found)
	if len(found) == 0 && census.total == 0 {
		return p.noNodes(ctx)
	}
	message := fmt.Sprintf("%d of %d nodes are ready", census.total-census.joining, census.total)
	if census.joining > 0 {
		message += ", and the rest are joining"
	}
	result := found.result(model.ReasonEveryNodeReady, message)
	result.Evidence.Faults = slices.Concat(census.faults(p.spec.NodeSelector), result.Evidence.Faults, census.leavingFaults(p.spec.NodeSelector))
	return result
}

func (p *nodesProbe) list(ctx context.Context, pools []labels.Selector) (nodeCensus, error) {
	census := nodeCensus{poolSizes: make([]int, len(pools)), ready: map[string]bool{}}
	listed, err := kube.ListNodes(ctx, p.cluster, p.spec.NodeSelector, func(node *corev1.Node) {
		health := nodeHealthOf(node)
		census.ready[node.Name] = health.ready
		if node.DeletionTimestamp != nil || p.opts.ReportsOnly && stoppedForRemoval(node, health) {
			if health.trouble != nil {
				census.leaving = append(census.leaving, health)
			}
			return
		}
		census.total++
		census.inService.add(node)
		if !slices.Contains(census.zones, health.zone) {
			census.zones = append(census.zones, health.zone)
		}
		for i, pool := range pools {
			if pool.Matches(labels.Set(node.Labels)) {
				census.poolSizes[i]++
			}
		}
		if health.trouble != nil {
			census.troubled = append(census.troubled, health)
		}
	})
	// A cluster with no healthy node is not well, however new they all are.
	if p.opts.ReportsOnly && len(census.troubled) < census.total {
		for i, node := range census.troubled {
			if listed.At().Before(node.joinsUntil) {
				census.troubled[i].Transient = true
				census.joining++
			}
		}
	}
	return census, err
}

// noNodes is Degraded, since the cluster may be new or scaled to zero. It is Black if the nodes were seen to vanish with
// no drain: a cloud controller deletes the Nodes of dead machines, and that must not end their outage. An apiserver that
// never had controllers is not meant to run pods.
func (p *nodesProbe) noNodes(ctx context.Context) Result {
	const why = "the cluster has no nodes"
	switch {
	case p.spec.NodeSelector != "":
		return nothingMatched(fmt.Sprintf("nodeSelector %q matches no node", p.spec.NodeSelector))
	case !p.opts.ReportsOnly, worthReading(ctx, p.cluster, getRootCA) && isBareAPIServer(ctx, p.cluster):
		return nothingMatched(why)
	}
	state, message := Degraded, why
	if p.before.count > 0 {
		state, message = Black, why+": the last were deleted while in service"
	}
	return Result{State: state, Reason: model.ReasonMissingNodes, Message: message, Evidence: evidence.Evidence{Faults: []evidence.Fault{{
		Subject: evidence.Subject{Kind: evidence.DeletedNodes}, Reason: model.ReasonMissingNodes, Stops: evidence.EveryNode, Degraded: state == Degraded,
		Summary: message, Consequence: "no pod can run until a node joins", Look: evidence.Kubectl("get", "nodes,certificatesigningrequests"),
	}}}}
}
