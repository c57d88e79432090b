package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
)

const (
	// sampledNodes is the least that a sample is thinned out to. It outnumbers a control plane's hosts, whose Nodes may be
	// the ones that are left.
	sampledNodes = 8
	// handshakeTimeout is how long a deleted Node's kubelet gets to answer.
	handshakeTimeout = 2 * time.Second
)

// A nodeSample counts the nodes that are neither cordoned nor marked for removal, and says where to find a few of them.
type nodeSample struct {
	count int
	// few are spread over the whole list, which has the nodes of a pool side by side. They have been halved so many times.
	few      []policy.Node
	halvings int
}

func (s *nodeSample) add(node *corev1.Node) {
	standing := policy.NodeOf(node)
	if node.Spec.Unschedulable || standing.Leaving {
		return
	}
	if s.count++; s.count%(1<<s.halvings) == 0 && standing.Kubelet.IsValid() {
		s.few = append(s.few, standing)
	}
	if len(s.few) == 2*sampledNodes {
		for i := range sampledNodes {
			s.few[i] = s.few[2*i+1]
		}
		s.few, s.halvings = s.few[:sampledNodes], s.halvings+1
	}
}

// judgeDeletions tells a mistake from a scale-down: most Nodes are gone, and their kubelets still run. A machine that is
// scaled away outlives its Node by a little, so a few prove nothing.
//
// A kubelet shows that it runs by renewing its Lease, or else by answering us. The garbage collector deletes a Lease
// with its Node, and the kubelet makes no new one without a Node to own it.
//
// renewing names the kubelets that renew a Lease and have no Node.
func (p *nodesProbe) judgeDeletions(ctx context.Context, census nodeCensus, renewing []string, found *faults) {
	left := len(census.ready)
	deleted, running := len(renewing), renewing
	if deleted <= left {
		deleted, running = p.before.count-left, nil
		if deleted > left {
			running = p.askDeleted(ctx, census)
		}
	}
	if len(running) == 0 {
		if left > 0 {
			p.before = census.inService
		} else {
			p.before.few = nil // the count stays, by which noNodes tells a deletion from a drain
		}
		return
	}
	p.leasesAgreed = time.Time{}
	found.addCause(Black, model.ReasonNodesDeleted, "kubelets", "still run on machines whose Node is gone: "+firstFew(running))
	found.explainLast(evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.DeletedNodes}, Stops: evidence.LiveNodes | evidence.EveryNode,
		Summary: fmt.Sprintf("%d of %d Nodes have been deleted while their kubelets run", deleted, deleted+left),
	})
}

// askDeleted returns the sampled nodes that are gone, and whose kubelets answer.
func (p *nodesProbe) askDeleted(ctx context.Context, census nodeCensus) (answering []string) {
	// With a selector, a node that is gone may only have lost a label.
	if !p.opts.AskKubelets || p.spec.NodeSelector != "" {
		return nil
	}
	gone := slices.DeleteFunc(slices.Clone(p.before.few), func(node policy.Node) bool {
		_, exists := census.ready[node.Name]
		return exists
	})
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	replies, _ := nodelist.AskAll(ctx, nodelist.AskByPort(), gone, handshakeTimeout) // one that cannot be asked proves nothing
	for _, reply := range replies {
		if reply.Answer == policy.Answered {
			answering = append(answering, reply.Node)
		}
	}
	slices.Sort(answering)
	return answering
}
