package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
)

// A NodeVerdict is what one look at the nodes came to. Its lists are sorted.
type NodeVerdict struct {
	Judgement
	// Silent has each node whose Lease is past the threshold, whether or not it counts.
	Silent []SilentNode
	// SteppedBack names the kubelets whose clocks are behind a renewal that they have already written.
	SteppedBack []string
	// StorageRefuses is set while the cluster takes no writes, and SeesRequests if the signing requests can be listed.
	StorageRefuses, SeesRequests bool
	// Next is when to look again. It is zero after a failure that another try would not mend.
	Next time.Time
}

// A SilentNode is a node that has stopped renewing its Lease.
type SilentNode struct {
	Name     string
	Renewed  time.Time
	Standing NodeStanding
}

// A NodeStanding is what is known of why a node is silent.
type NodeStanding int

// The standings. Of those that apply to a node, it has the last.
const (
	NodeUnasked      NodeStanding = iota // it was not asked since its last renewal, or could not be
	NodeNotAnswering                     // it is dead, or out of our reach too
	NodeRefusing                         // nothing listens on its kubelet's port
	NodeAlive                            // its kubelet answers us, so it is cut off from the apiserver
	NodeRejoining                        // its kubelet is asking for a certificate
	NodeLongDead                         // its Ready condition has been Unknown for over [DeadAfter]
	NodeLeaving                          // it is being removed, or is switched off
)

// Counts reports whether such a node is among those that the quorum is a share of.
func (s NodeStanding) Counts() bool { return s != NodeLongDead && s != NodeLeaving }

var standingByAnswer = map[Answer]NodeStanding{NotAsked: NodeUnasked, Unanswered: NodeNotAnswering, Refused: NodeRefusing, Answered: NodeAlive}

func (q *Quorum) silentNodes(j Judgement, ages map[string]leaseage.Age, now time.Time) []SilentNode {
	silent := make([]SilentNode, 0, len(j.Overdue))
	for name := range q.nodes {
		age, leased := ages[name]
		// The deadline of a hold can make a Lease silent a little before it is stale.
		_, silentEarly := slices.BinarySearch(j.Tally.Silent, name)
		if leased && (age.Stale(now) || silentEarly) {
			silent = append(silent, SilentNode{Name: name, Renewed: age.Renewed, Standing: q.standingOf(name, age, now)})
		}
	}
	slices.SortFunc(silent, func(a, b SilentNode) int { return strings.Compare(a.Name, b.Name) })
	return silent
}

func (q *Quorum) standingOf(name string, age leaseage.Age, now time.Time) NodeStanding {
	switch eligibility := q.eligibilityOf(q.nodes[name], age, true, now); {
	case eligibility == departing:
		return NodeLeaving
	case eligibility == dead:
		return NodeLongDead
	case q.applying(name, age.Renewed, now):
		return NodeRejoining
	}
	return standingByAnswer[q.answerSince(name, age.Renewed)]
}
