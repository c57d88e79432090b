package findings

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// An edge is a link that the graph allows.
type edge struct {
	cause, effect *vertex
	// lost is what the cause stops, of what the effect needs.
	lost    evidence.Capability
	cluster *cluster
}

// A proof reports whether the cluster bears an edge out.
type proof func(edge) bool

// always is for what cannot work at all without the other.
func always(edge) bool { return true }

func byName(e edge) bool { return isBlamed(e.cause, e.effect) }

// isBlamed reports whether the cluster's own reply names the cause.
func isBlamed(cause, effect *vertex) bool {
	return sameCluster(cause, effect) && effect.BlamedOn.Kind != "" && (cause.Subject == effect.BlamedOn || slices.Contains(cause.Parts, effect.BlamedOn))
}

func sameCluster(a, b *vertex) bool { return a.seenBy.Management == b.seenBy.Management }

// byOurHold holds if the cause is our hold of the controller that is silent.
func byOurHold(e edge) bool {
	return e.cause.Subject.Kind == evidence.Hold && cmp.Or(e.cause.silences, e.cause.Subject.Name) == e.effect.Subject.Name
}

// byHoldsDependency holds if the effect is a hold, and the cause is Black in a probe that the hold depends on.
func byHoldsDependency(e edge) bool {
	return !e.cause.Degraded && slices.Contains(e.effect.heldFor, e.cause.seenBy.Probe)
}

// byOwnReason holds if the way in which the effect fails, its Needs, points to something that the cause stops.
func byOwnReason(e edge) bool { return e.lost&e.effect.Needs != 0 }

// byItsProgram holds if the cause is the workload that runs the effect. Providers put their own name first.
func byItsProgram(e edge) bool {
	program := e.effect.Subject.Name
	if e.effect.Subject.Kind == evidence.Tunnel {
		program = tunnelAgent
	}
	return isWorkload(e.cause) && sameCluster(e.cause, e.effect) && strings.HasSuffix(e.cause.Subject.Name, program)
}

// byItsWorkload holds if a Service has no ready pod, and selects those of the cause.
func byItsWorkload(e edge) bool {
	selector := e.effect.PodLabels
	return isWorkload(e.cause) && sameCluster(e.cause, e.effect) && e.cause.Subject.Namespace == e.effect.Subject.Namespace &&
		len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(e.cause.PodLabels))
}

func isWorkload(v *vertex) bool { return slices.Contains(workloads, v.Subject.Kind) }

// bySomeNode holds if a node says that it lacks what the cause stops there. Nodes that say the same mostly have one cause.
func bySomeNode(e edge) bool {
	return slices.ContainsFunc(e.effect.Members, func(m evidence.Member) bool {
		// A plugin that crashes over and over is dated by its last crash, so the order says nothing.
		m.Since = time.Time{}
		return e.cluster.deprives(e.cause, e.lost, m)
	})
}

// bySameKubelets holds if some kubelet is silent in both, and the cause is no milder.
func bySameKubelets(e edge) bool {
	isShared := func(m evidence.Member) bool {
		_, there := e.cluster.onsetsOf(e.cause)[m.Node]
		return there
	}
	return e.cause.Subject.Kind == evidence.Kubelets && (e.effect.Degraded || !e.cause.Degraded) && slices.ContainsFunc(e.effect.Members, isShared)
}

// byEveryPod holds if the cause accounts for some of the pods, and no pod fails that nothing accounts for.
func byEveryPod(e edge) bool {
	pods := e.effect.Members
	if !slices.ContainsFunc(pods, func(pod evidence.Member) bool { return e.cluster.deprives(e.cause, e.lost, pod) }) {
		return false
	}
	return !slices.ContainsFunc(pods, func(pod evidence.Member) bool {
		return !pod.Transient && !slices.ContainsFunc(e.cluster.vertices, func(other *vertex) bool {
			return sameCluster(other, e.effect) && !other.followsFrom(e.effect) && e.cluster.deprives(other, other.Stops, pod)
		})
	})
}

// byMostNodes holds if the cause is on most nodes, and nothing is seen to get through.
func byMostNodes(e edge) bool {
	return byAnyNode(e) && !e.cause.FewNodes && !e.cause.isStartingUp() && (e.effect.seenBy.Management || e.lost&e.cluster.working == 0)
}

// byAnyNode is byOwnReason for an effect whose pods are not known, and so may be on any node.
func byAnyNode(e edge) bool { return len(e.effect.Members) == 0 && byOwnReason(e) }

// isStartingUp reports whether all that is wrong is that its pods or nodes are new.
func (v *vertex) isStartingUp() bool {
	return len(v.Members) > 0 && !slices.ContainsFunc(v.Members, func(m evidence.Member) bool { return !m.Transient })
}

// noticeTime is how long after its effect a cause may be dated: a node is marked only when its grace period is over.
const noticeTime = 5 * time.Minute

// deprives reports whether the cause takes from a member something that it lacks: on its node, and no later than it failed.
func (c *cluster) deprives(cause *vertex, lost evidence.Capability, m evidence.Member) bool {
	if lost&m.Lacks == 0 {
		return false
	}
	if len(cause.Members) == 0 {
		return !cause.FewNodes
	}
	onset, there := c.onsetsOf(cause)[m.Node]
	return there && (m.Since.IsZero() || !onset.After(m.Since.Add(noticeTime)))
}

// onsetsOf returns when a fault began on each of its nodes, and under the empty name when it began on any.
func (c *cluster) onsetsOf(v *vertex) map[string]time.Time {
	if known := c.onsets[v]; known != nil {
		return known
	}
	onsets := map[string]time.Time{}
	for _, m := range v.Members {
		for _, name := range []string{m.Node, ""} {
			if known, ok := onsets[name]; !ok || m.Since.Before(known) {
				onsets[name] = m.Since
			}
		}
	}
	c.onsets[v] = onsets
	return onsets
}
