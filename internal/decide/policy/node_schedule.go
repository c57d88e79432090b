package policy

import (
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// This file says when a NodeMonitor reads what. No read may make a hold late, and a healthy cluster must cost little.
//
// Leases are polled by deadline: one list gives the last moment at which an outage can still be found in time. They are not
// watched, since Gardener's token cannot watch, and a dead watch would look like an outage anyway.

const (
	// calmListLife is how long a list of nodes serves while nothing changes.
	calmListLife = 5 * time.Minute
	// longestDiagnosis leaves room for a lost packet.
	longestDiagnosis = 3 * time.Second
	// longestRecount is all that a hold may wait for a newer list of nodes.
	longestRecount = 500 * time.Millisecond
)

// nextLook returns the latest moment that still finds a change in time.
func (m *NodeMonitor) nextLook(j *Judgement, jitter float64, now time.Time) time.Time {
	next, threshold := j.LookAt, m.Threshold()
	switch j.Cause {
	case CutOff, Unasked:
		next = m.leases.PollAt(now, jitter)
	case AwaitingRenewal:
		next = model.Earliest(next, m.leases.PollAt(now, jitter))
	case AwaitingReady:
		next = model.Earliest(next, now.Add(threshold/6))
	case NoSignOfLife:
		next = model.Earliest(next, now.Add(threshold/3))
	case TooFew:
		next = model.Earliest(next, now.Add(threshold*2/3))
	case LeasesMissing:
		next = now.Add(threshold / 2)
	default:
	}
	if j.Alarm.IsZero() {
		next = model.Earliest(next, m.look.nextSilence)
	}
	return next
}

// lastNodeList describes the latest list of nodes, and the Leases of that moment.
type lastNodeList struct {
	at     time.Time
	took   time.Duration
	leases int
	late   map[string]bool
	// behindFleet is set if the lists of a fleet's other targets were waiting. What a hold can do without is then put off.
	behindFleet bool
}

func (m *NodeMonitor) takeNodes(list *NodeList) {
	m.quorum.setNodes(list.Nodes, list.Sent)
	m.list = lastNodeList{at: list.Sent, took: list.Took, leases: len(m.look.ages), late: m.look.late, behindFleet: list.BehindFleet}
}

// needsNewList takes the judgement by the old list. In an outage the nodes are listed as soon as enough of them are
// overdue, which is seconds before the hold.
func (m *NodeMonitor) needsNewList(j *Judgement, backlog bool, now time.Time) bool {
	predatesAlarm := m.list.at.Before(j.Alarm)
	releaseAwaitsReady := j.Cause == AwaitingReady || j.State.Working() && m.quorum.recovering(m.look.at)
	if m.list.at.IsZero() || predatesAlarm || releaseAwaitsReady {
		return true
	}
	life := m.listLife(j, backlog)
	if m.turnsBlack(j) {
		life = max(life, m.Threshold()) // a list must not get in the way of the hold that it was made for
	}
	return now.Sub(m.list.at) >= life
}

func (m *NodeMonitor) listLife(j *Judgement, backlog bool) time.Duration {
	inTrouble := !j.State.Working() || !j.Alarm.IsZero() || j.Cause == NoneSelected
	switch {
	case m.wasBlack() && backlog:
		// Waiting in line would keep us from seeing the kubelets return.
		return 2 * m.Threshold()
	case inTrouble, m.leasesChangedSinceList():
		return m.Threshold() * 2 / 3
	case j.State == model.Degraded, slices.ContainsFunc(j.Overdue, m.isKept):
		// A node that has been given up or switched off must not be said to be kept Ready for long.
		return 2 * m.Threshold()
	}
	return calmListLife
}

// leasesChangedSinceList reports whether a Lease has come or gone, or has become late, for the first time or once more.
func (m *NodeMonitor) leasesChangedSinceList() bool {
	for name := range m.look.late {
		if !m.list.late[name] || m.look.ages[name].Renewed.After(m.list.at) {
			return true
		}
	}
	return len(m.look.ages) != m.list.leases
}

func (m *NodeMonitor) turnsBlack(j *Judgement) bool { return j.State == model.Black && !m.wasBlack() }

// recountWithin returns how long the look that is due to make a hold may spend on listing the nodes once more. It is
// zero for any other look, and if the list would not be quick. The list of a few seconds ago then serves.
func (m *NodeMonitor) recountWithin(now time.Time) time.Duration {
	limit := min(longestRecount, m.quorum.GracePeriod/16)
	holdIsDue := !m.holdDue.IsZero() && m.holdDue.Sub(now) <= limit
	isQuick := !m.list.behindFleet && m.list.took <= limit
	if holdIsDue && isQuick {
		return limit
	}
	return 0
}

func (m *NodeMonitor) takeRecount(list *NodeList) {
	if list == nil {
		return
	}
	m.holdDue = time.Time{} // a hold waits for one recount only
	if list.Failure == nil {
		m.quorum.setNodes(list.Nodes, list.Sent)
	}
}

// lastDiagnosis describes the latest round of questions.
type lastDiagnosis struct {
	// at is when the signing requests were last due, and witnessedAt when renewing nodes were last asked.
	at, witnessedAt time.Time
	// seesRequests is set if the signing requests could be listed, and requestsPutOff if a backlog left no time for them.
	seesRequests, requestsPutOff bool
	// outOfReach is set if none of those renewing nodes answered.
	outOfReach bool
}

// questions returns what is to be asked now, if anything is. They end before the next look that a hold needs, and the look
// that makes a hold asks none.
func (m *NodeMonitor) questions(j *Judgement, now time.Time) (q NodeQuestions, some bool) {
	if m.turnsBlack(j) && !m.oneRound {
		return q, false
	}
	q.Timeout = m.diagnosisTimeout()
	q.Patience = q.Timeout * 2 / 3
	untilHoldLook := j.HoldLookAt.Sub(now)
	cutShort := !m.oneRound && j.State != model.Black && untilHoldLook < q.Timeout
	if cutShort {
		q.Timeout = untilHoldLook
	} else {
		q.ListRequests = m.beginRequests(j, now)
	}
	if m.asks && q.Timeout > 0 {
		q.Ask = m.toAsk(j, now)
		// With each list of nodes, nodeKeepAlive finds out whether it could tell a dead node from a live one.
		testsReach := m.keepsAlive && m.diagnosis.witnessedAt.Before(m.list.at)
		if testsReach || m.needsWitnesses(q.Ask) {
			q.Witnesses, m.diagnosis.witnessedAt = m.witnesses(j), now
		}
	}
	return q, q.ListRequests || len(q.Ask)+len(q.Witnesses) > 0
}

// beginRequests reports whether the signing requests are to be listed now. That follows each list of nodes in an outage.
func (m *NodeMonitor) beginRequests(j *Judgement, now time.Time) bool {
	isDue := m.oneRound || m.diagnosis.at.Before(m.list.at) || m.wasBlack() && m.diagnosis.requestsPutOff
	if !isDue || j.Alarm.IsZero() {
		return false
	}
	m.diagnosis.at = now
	// Under a backlog, a fleet's signing requests can wait until its holds are made.
	m.diagnosis.requestsPutOff = m.list.behindFleet && !m.wasBlack() && !m.diagnosis.seesRequests
	return !m.diagnosis.requestsPutOff
}

func (m *NodeMonitor) diagnosisTimeout() time.Duration {
	if m.oneRound {
		return longestDiagnosis
	}
	return min(longestDiagnosis, m.quorum.GracePeriod/8)
}

func (m *NodeMonitor) takeRequests(list *RequestList) {
	switch {
	case list == nil:
	case list.NotPermitted:
		m.diagnosis.seesRequests = false
	case list.Failure == nil:
		m.diagnosis.seesRequests = true
		m.quorum.setRequests(list.ByNode)
	}
}
