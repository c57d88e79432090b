package policy

import (
	"maps"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

const (
	// requestLife is the longest that a kubelet waits for a certificate before it asks again.
	requestLife = time.Hour
	// sampleSize is how many silent nodes of a group are asked whether they live, and mostAsked how many in all.
	sampleSize, mostAsked = 5, 25
)

// A census is what is known of the nodes, besides their Leases.
type census struct {
	nodes    map[string]Node
	requests map[string]SigningRequest
	heard    map[string]heard
}

type heard struct {
	answer Answer
	at     time.Time
}

// setNodes takes a list of the nodes that the probe selects, and when it was asked for.
func (q *Quorum) setNodes(nodes []Node, at time.Time) {
	before := q.nodes
	q.nodes = make(map[string]Node, len(nodes))
	for _, n := range nodes {
		switch was, known := before[n.Name]; {
		// A mark that bears no time, and is first seen during a hold, is taken to have come after it.
		case !n.Leaving, n.UnmarkedAt.IsZero() && known && !was.Leaving && q.last == model.Black:
			n.UnmarkedAt = at
		case was.UnmarkedAt.After(n.UnmarkedAt):
			n.UnmarkedAt = was.UnmarkedAt
		}
		q.nodes[n.Name] = n
	}
	maps.DeleteFunc(q.heard, func(name string, _ heard) bool { return q.nodes[name].Name == "" })
}

// setRequests takes the kubelets' signing requests, by the name of the node.
func (q *Quorum) setRequests(requests map[string]SigningRequest) { q.requests = requests }

// hear takes a node's answer. Proof of life outlasts a few rounds with none, so that a lost packet ends no hold.
func (q *Quorum) hear(name string, answer Answer, at time.Time) {
	last := q.heard[name]
	if answer == NotAsked || answer != Answered && last.answer == Answered && at.Sub(last.at) < q.GracePeriod*5/4 {
		return
	}
	if q.heard == nil {
		q.heard = map[string]heard{}
	}
	q.heard[name] = heard{answer, at}
}

// forget drops the census.
func (q *Quorum) forget() { q.census = census{} }

// An eligibility is whether a node counts, or why not.
type eligibility int

const (
	counts eligibility = iota
	departing
	dead
	leaseless
)

func (q *Quorum) eligibilityOf(n Node, age leaseage.Age, leased bool, now time.Time) eligibility {
	switch {
	case n.Off:
		return departing
	// A mark that comes well after the last renewal is a controller's reaction to the outage, not its cause.
	case n.Leaving && (!leased || n.UnmarkedAt.Sub(age.Renewed) < max(q.GracePeriod*2/3, q.renewalInterval())):
		return departing
	case !q.CountDead && !n.UnknownSince.IsZero() && now.Sub(n.UnknownSince) > DeadAfter:
		return dead
	case !leased:
		return leaseless
	}
	return counts
}

// applying reports whether a kubelet has asked for a certificate since a given renewal, and is waiting for it or has
// only just been answered. It then reaches the apiserver, and needs kube-controller-manager to get back in.
func (q *Quorum) applying(name string, renewed, now time.Time) bool {
	r, filed := q.requests[name]
	switch {
	case !filed:
		return false
	case r.Settled.IsZero():
		// It may have renewed once more, on the last of its old certificate.
		return r.Filed.After(renewed.Add(-q.renewalInterval())) && now.Sub(r.Filed) < requestLife
	}
	return r.Settled.After(renewed) && now.Sub(r.Settled) < 2*q.GracePeriod
}

// forgetOthers drops what was heard of other nodes than those just asked, but for recent proof of life.
// The sample shifts as nodes fall silent, and old answers would outvote the new.
func (q *Quorum) forgetOthers(replies []NodeReply, now time.Time) {
	maps.DeleteFunc(q.heard, func(name string, h heard) bool {
		asked := slices.ContainsFunc(replies, func(r NodeReply) bool { return r.Node == name })
		return !asked && (h.answer != Answered || now.Sub(h.at) >= q.GracePeriod*5/4)
	})
}

// answerSince returns what came of asking a node since a given renewal.
func (q *Quorum) answerSince(name string, renewed time.Time) Answer {
	if h := q.heard[name]; h.at.After(renewed) {
		return h.answer
	}
	return NotAsked
}

// answers counts what the named nodes have said since they last renewed.
func (q *Quorum) answers(names []string, ages map[string]leaseage.Age) (a Answers) {
	for _, name := range names {
		switch q.answerSince(name, ages[name].Renewed) {
		case NotAsked:
			continue
		case Answered:
			a.Alive++
		case Refused:
			a.Refused++
		case Unanswered:
		}
		a.Asked++
	}
	return a
}

// sample adds a few of the named nodes to those to be asked. Names sort by pool, so it takes them from all over.
func (q *Quorum) sample(ask []Node, names []string) []Node {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !q.nodes[name].Kubelet.IsValid() })
	size := min(len(names), sampleSize)
	for i := range size {
		if n := q.nodes[names[i*len(names)/size]]; len(ask) < mostAsked && !slices.Contains(ask, n) {
			ask = append(ask, n)
		}
	}
	return ask
}
