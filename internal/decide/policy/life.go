package policy

import (
	"maps"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// This file tells dead nodes from those that are cut off: which are asked whether they live, and what their answers mean.

const (
	// mostAsked bounds the connections of one look. The next look asks the rest.
	mostAsked = 2000
	// mostWitnesses is how many renewing nodes are asked beside silent ones. One may have died a moment ago.
	mostWitnesses = 3
	// fewestMisses make a death. Two can be far apart, on either side of trouble with our own way to the apiserver.
	fewestMisses = 3
)

// An Answer is what came of asking a node whether it lives.
type Answer int

// The answers.
const (
	// NotAsked means that the question could not be put, by a fault on our side.
	NotAsked Answer = iota
	// Answered means that its own kubelet did, in whatever way.
	Answered
	// Refused means that its kubelet is not there: nothing listens on the port, or something else does.
	Refused
	Unanswered
)

// Answers counts the latest answers of some nodes.
type Answers struct{ Asked, Alive, Refused int }

// A hearing is what came of asking one node during its present silence.
type hearing struct {
	firstAsked, lastAsked time.Time
	last                  Answer
	// hasAnswered is set once it has. From then on, missingSince is when its present run of other answers began.
	hasAnswered  bool
	missingSince time.Time
	// misses counts the answers in that run.
	misses int
	// vanished is set from when it does not answer although a renewing node does, until it answers after all.
	vanished bool
	// stopped is set once it has answered and then stayed missing. That is final: a kubelet that starts again while it is
	// cut off runs no pods.
	stopped bool
}

func (h hearing) life() model.Life {
	switch {
	case h.stopped, h.vanished:
		return model.Dead
	case h.hasAnswered && h.last != NotAsked:
		return model.Alive
	}
	return model.Unproven
}

// hear takes a silent node's reply. The argument witnessed says that a renewing node answered in the same round.
func (q *Quorum) hear(reply NodeReply, witnessed bool) {
	h, known := q.hearings[reply.Node]
	if !known {
		h.firstAsked = reply.At
	}
	h.lastAsked, h.last = reply.At, reply.Answer
	switch {
	case reply.Answer == Answered:
		h.hasAnswered, h.vanished, h.missingSince = true, false, time.Time{}
	case reply.Answer == NotAsked:
		h.missingSince = time.Time{}
	case !h.hasAnswered:
		h.vanished = h.vanished || reply.Answer == Unanswered && witnessed
	case h.missingSince.IsZero():
		h.missingSince, h.misses = reply.At, 1
	default:
		h.misses++
		// A few lost packets are no death, and no machine reboots as fast as this.
		h.stopped = h.stopped || h.misses >= fewestMisses && reply.At.Sub(h.missingSince) >= q.GracePeriod/5
	}
	if q.hearings == nil {
		q.hearings = map[string]hearing{}
	}
	q.hearings[reply.Node] = h
}

// forgetRenewed drops what was heard of each node whose kubelet has renewed since.
func (q *Quorum) forgetRenewed(ages map[string]leaseage.Age) {
	maps.DeleteFunc(q.hearings, func(name string, h hearing) bool {
		age, leased := ages[name]
		return !leased || age.Renewed.After(h.firstAsked)
	})
}

func (q *Quorum) isDead(name string) bool { return q.hearings[name].life() == model.Dead }

// answers counts what the named nodes said when they were last asked. One that is alive until further notice counts as that.
func (q *Quorum) answers(names []string) (a Answers) {
	for _, name := range names {
		switch h := q.hearings[name]; {
		case h.last == NotAsked:
			continue
		case h.life() == model.Alive:
			a.Alive++
		case h.last == Refused:
			a.Refused++
		}
		a.Asked++
	}
	return a
}

// ProofLife is how long after a node's answer its Lease may be renewed, and so the longest that we delay NotReady for a
// node that dies.
func ProofLife(gracePeriod time.Duration) time.Duration { return min(gracePeriod/3, 20*time.Second) }

// toAsk returns the overdue nodes that it is time to ask, those that have waited longest first.
func (m *NodeMonitor) toAsk(j *Judgement, now time.Time) (ask []Node) {
	for _, name := range j.Overdue {
		if node := m.quorum.nodes[name]; node.Kubelet.IsValid() && m.isTimeToAsk(name, now) {
			ask = append(ask, node)
		}
	}
	slices.SortStableFunc(ask, func(a, b Node) int {
		return m.quorum.hearings[a.Name].lastAsked.Compare(m.quorum.hearings[b.Name].lastAsked)
	})
	return ask[:min(len(ask), mostAsked)]
}

func (m *NodeMonitor) isTimeToAsk(name string, now time.Time) bool {
	h, wasAsked := m.quorum.hearings[name]
	grace, silence, sinceAsked := m.quorum.GracePeriod, now.Sub(m.look.ages[name].Renewed), now.Sub(h.lastAsked)
	switch {
	case h.stopped:
		return false
	case !wasAsked, !h.missingSince.IsZero():
		return true
	case h.last == Answered && m.awaitsRenewal(name, now):
		return sinceAsked >= ProofLife(grace)/2
	case h.last == Answered:
		return sinceAsked >= grace/2
	case h.last != NotAsked && silence < grace:
		return true // it is still Ready, and a lost packet must not cost it that
	case h.last == NotAsked && m.awaitsRenewal(name, now) && (h.hasAnswered || silence < grace):
		return true // nor must a request of ours that failed
	}
	return sinceAsked >= min(max(silence/4, grace/4), 2*grace)
}

// awaitsRenewal reports whether nodeKeepAlive would renew a node's Lease now, given fresh proof of life.
func (m *NodeMonitor) awaitsRenewal(name string, now time.Time) bool {
	return m.keepsAlive && m.quorum.nodes[name].UnknownSince.IsZero() && !now.Before(m.leases.NodeLease(name).DueAt)
}

// needsWitnesses reports whether the silence of one of these nodes would mean more if renewing nodes answered.
func (m *NodeMonitor) needsWitnesses(ask []Node) bool {
	return slices.ContainsFunc(ask, func(n Node) bool {
		h := m.quorum.hearings[n.Name]
		return !h.hasAnswered && !h.vanished
	})
}

// witnesses returns a few renewing nodes. Names sort by pool, so it takes them from all over.
func (m *NodeMonitor) witnesses(j *Judgement) (chosen []Node) {
	candidates := slices.DeleteFunc(slices.Clone(j.Renewing), func(name string) bool { return !m.quorum.nodes[name].Kubelet.IsValid() })
	size := min(len(candidates), mostWitnesses)
	for i := range size {
		chosen = append(chosen, m.quorum.nodes[candidates[i*len(candidates)/size]])
	}
	return chosen
}

func (m *NodeMonitor) takeReplies(replies, ofWitnesses []NodeReply) {
	witnessed := slices.ContainsFunc(ofWitnesses, func(r NodeReply) bool { return r.Answer == Answered })
	if len(ofWitnesses) > 0 {
		m.diagnosis.outOfReach = !witnessed
	}
	for _, reply := range replies {
		m.quorum.hear(reply, witnessed)
	}
	// A witness may be falling silent itself. If it is not heard from again, it is a node that has answered and then stopped.
	for _, reply := range ofWitnesses {
		if reply.Answer == Answered && reply.At.Sub(m.look.ages[reply.Node].Renewed) >= leaseage.KubeletPeriod {
			m.quorum.hear(reply, witnessed)
		}
	}
}
