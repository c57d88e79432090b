package policy

import (
	"maps"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// This file has what a NodeMonitor does for nodeKeepAlive: it surveys the silent nodes, and looks whenever one is due.

// seenTaints are the nodes that had our taint in one list.
type seenTaints struct {
	nodes []string
	at    time.Time
}

// takeRelease takes the Lease that `release` writes out of a list, since it is no node's.
func (l *nodeLook) takeRelease(stamps []leaseage.Stamp) []leaseage.Stamp {
	i := slices.IndexFunc(stamps, func(s leaseage.Stamp) bool { return s.Name == marks.KeepAliveRelease })
	if i < 0 {
		return stamps
	}
	l.release = stamps[i]
	return slices.Delete(stamps, i, i+1)
}

func (m *NodeMonitor) survey(j *Judgement) *model.NodeSurvey {
	survey := &model.NodeSurvey{
		ListedAt: m.look.at, Tainted: m.taints.nodes, TaintsSeenAt: m.taints.at,
		ReleasedUntil: m.look.release.Renewed, ReleaseVersion: m.look.release.ResourceVersion, CannotAsk: m.cannotAsk(),
	}
	for _, name := range j.Overdue {
		h := m.quorum.hearings[name]
		node := model.SilentNode{
			Name: name, Life: h.life(), SilentSince: m.look.ages[name].Renewed,
			ReadyUnknown: !m.quorum.nodes[name].UnknownSince.IsZero(), Lease: m.leases.NodeLease(name),
		}
		if h.last == Answered {
			node.AnsweredAt = h.lastAsked
		}
		survey.Silent = append(survey.Silent, node)
	}
	return survey
}

func (m *NodeMonitor) isKept(name string) bool {
	return IsKept(m.leases.NodeLease(name), m.quorum.GracePeriod, m.look.at)
}

func (m *NodeMonitor) cannotAsk() string {
	switch {
	case !m.asks:
		return "askNodes is off"
	case m.diagnosis.outOfReach:
		return "nodes that renew their Leases do not answer when they are asked"
	}
	return ""
}

// noteTaints keeps those of the latest list of nodes for the next survey. It reports whether that has any to tell of.
func (m *NodeMonitor) noteTaints() (news bool) {
	if !m.list.at.After(m.taints.at) {
		return false
	}
	tainted := slices.DeleteFunc(slices.Collect(maps.Keys(m.quorum.nodes)), func(name string) bool { return !m.quorum.nodes[name].Tainted })
	slices.Sort(tainted)
	m.taints = seenTaints{nodes: tainted, at: m.list.at}
	return len(tainted) > 0
}

// nextKeepAliveLook returns when a Lease is next due. Leases that fall due close together share a look.
// It follows the survey, which must not have the taints of a list that was made after its Leases were read.
func (m *NodeMonitor) nextKeepAliveLook(jitter float64, now time.Time) time.Time {
	next, poll := m.look.at.Add(m.Threshold()), m.leases.PollAt(now, jitter)
	if m.noteTaints() {
		return poll
	}
	for name := range m.look.ages {
		if _, selected := m.quorum.nodes[name]; !selected && len(m.quorum.nodes) > 0 {
			continue
		}
		lease := m.leases.NodeLease(name)
		withinGrace := m.look.at.Before(lease.LastWrite.Add(m.quorum.GracePeriod))
		// A node stays Ready for longer if kube-controller-manager has been away.
		canBeKept := withinGrace || m.quorum.hearings[name].life() == model.Alive && m.awaitsRenewal(name, now)
		if canBeKept || lease.DueAt.After(m.look.at) {
			next = model.Earliest(next, lease.DueAt)
		}
		if withinGrace && lease.Kept {
			next = model.Earliest(next, now.Add(m.Threshold()/6)) // to take the taint off soon after its kubelet is back
		}
	}
	return model.Latest(next, poll)
}
