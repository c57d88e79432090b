package policy

import (
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// A NodeMonitor is the one place where nodes are judged. It says what a nodeLeases probe must read, who is silent,
// alive, leaving or rejoining, and when to look next.
//
// A look starts with Begin. The probe carries out each step and hands what it read to Step, until there is a verdict.
type NodeMonitor struct {
	quorum Quorum
	leases leaseage.Tracker
	// oneRound is set if there will be no second look, and needsNodes if the Leases alone never tell who counts.
	oneRound, needsNodes bool
	// asks is set if silent nodes are asked whether they live, and keepsAlive if nodeKeepAlive goes by this monitor.
	asks, keepsAlive bool

	look      nodeLook
	list      lastNodeList
	diagnosis lastDiagnosis
	storage   storageStall
	taints    seenTaints
	// holdDue is when the next look is expected to turn Black, and zero if it is not.
	holdDue time.Time
}

// NodeMonitorOptions are what the config of a probe does not say.
type NodeMonitorOptions struct {
	// OneRound believes the timestamps of a single list. Without it the first verdict is never Black.
	OneRound bool
	// CountDead is set if the lists of nodes already leave out those that are dead.
	CountDead bool
	// MayBeEmpty is set if a selector that matches no node is no mistake.
	MayBeEmpty bool
	// KeepAlive is set if nodeKeepAlive names the probe. Each verdict then has a survey.
	KeepAlive bool
}

// NeedsNodes reports whether a probe lists the nodes in a healthy cluster too, since the Leases alone never tell who counts.
func NeedsNodes(spec config.NodeLeasesProbe, keepsAlive bool) bool {
	return spec.NodeSelector != "" || spec.GroupBy != "" || keepsAlive
}

// NewNodeMonitor takes a spec that has its defaults.
func NewNodeMonitor(spec config.NodeLeasesProbe, opts NodeMonitorOptions, now time.Time) *NodeMonitor {
	m := &NodeMonitor{oneRound: opts.OneRound, needsNodes: NeedsNodes(spec, opts.KeepAlive), keepsAlive: opts.KeepAlive}
	// A person who runs `check` has the nodes asked even where a daemon would not, if there is a way.
	m.asks = spec.AskNodes != config.AskNever && (spec.AskNodes != "" || opts.OneRound)
	m.quorum = Quorum{
		GracePeriod: spec.GracePeriod, FailureFraction: spec.FailureFraction, MinNodes: spec.MinNodes,
		Selective: spec.NodeSelector != "" && !opts.MayBeEmpty, CountDead: opts.CountDead, RequireAlive: spec.RequireAlive, WaitForReady: spec.WaitForReady,
	}
	m.leases = leaseage.Tracker{Threshold: m.Threshold(), GracePeriod: spec.GracePeriod, OneRead: opts.OneRound}
	if opts.OneRound {
		m.quorum.record(now, model.Up) // no later round would settle a doubt
	} else {
		m.quorum.unsettle(now) // we may be starting in the middle of a recovery
	}
	return m
}

// Threshold is the age at which a node's Lease is silent.
func (m *NodeMonitor) Threshold() time.Duration { return m.quorum.Threshold() }

// A nodeLook is what is known from Begin to the verdict.
type nodeLook struct {
	began time.Time
	// awaited is the action whose readings come next.
	awaited NodeAction

	// at is when the Leases were listed. The nodes are judged as of then, however long the other reads take.
	at   time.Time
	ages map[string]leaseage.Age
	late map[string]bool
	// all counts every Lease, whether or not its node does.
	all Tally
	// nextSilence is the earliest that a Lease which is not late can be silent.
	nextSilence time.Time
	// recovering is set if a release was waiting for the nodes to be Ready. allWell is set if nothing at all is amiss.
	recovering, allWell bool
	// release is the Lease that `release` writes, if there is one.
	release leaseage.Stamp
	// nodesFailure is set if the nodes could not be listed, so that an older list stands in.
	nodesFailure *ReadFailure
}

// Begin starts a look.
func (m *NodeMonitor) Begin(now time.Time) NodeStep {
	m.look = nodeLook{began: now}
	step := m.await(ListLeases, now)
	step.ListLeases = LeaseQuery{
		Expected:        m.leases.Len(),
		AfterFailure:    !m.leases.BlindSince().IsZero(),
		LongBlind:       m.leases.LongBlind(now),
		RecountWithin:   m.recountWithin(now),
		RecountRequests: m.diagnosis.seesRequests,
	}
	return step
}

// Step takes what came of the last step, and returns the next.
func (m *NodeMonitor) Step(read NodeReadings, now time.Time) NodeStep {
	m.takeRequests(read.Requests)
	switch m.look.awaited {
	case ListLeases:
		return m.afterLeases(read, now)
	case ListNodes:
		return m.afterNodes(read, now)
	default:
		m.takeReplies(read.Replies, read.WitnessReplies)
		return m.conclude(m.judge(), read.Jitter, now)
	}
}

func (m *NodeMonitor) afterLeases(read NodeReadings, now time.Time) NodeStep {
	m.takeRecount(read.Nodes)
	if read.Leases.Failure != nil {
		return m.report(m.leasesUnread(&read.Leases, read.Jitter, now))
	}
	m.takeLeases(&read.Leases)
	m.holdDue = time.Time{}
	if m.look.allWell && !m.needsNodes {
		m.quorum.forget()
		m.list = lastNodeList{}
		return m.report(m.allRenewing(m.look.all.Crossing.LookAt))
	}
	j := m.judge()
	if m.needsNewList(j, read.Backlog, now) {
		return m.await(ListNodes, now)
	}
	return m.diagnoseOrConclude(j, read.Jitter, now)
}

func (m *NodeMonitor) afterNodes(read NodeReadings, now time.Time) NodeStep {
	switch failure := read.Nodes.Failure; {
	case failure == nil:
		m.takeNodes(read.Nodes)
		return m.diagnoseOrConclude(m.judge(), read.Jitter, now)
	case m.look.allWell:
		// The nodes that count could be the very ones whose Leases are oldest.
		return m.report(m.withSurvey(m.allRenewing(m.look.at.Add(m.Threshold()/3)), &Judgement{}, read.Jitter, now))
	case m.keepsAlive && !m.list.at.IsZero():
		// A node that answers is kept whatever the others do, so the old list serves for that.
		m.look.nodesFailure = failure
		return m.diagnoseOrConclude(m.judge(), read.Jitter, now)
	default:
		return m.report(m.nodesUnread(failure, read.Jitter, now))
	}
}

func (m *NodeMonitor) diagnoseOrConclude(j *Judgement, jitter float64, now time.Time) NodeStep {
	if len(j.Overdue) == 0 {
		m.quorum.setRequests(nil)
	}
	questions, some := m.questions(j, now)
	if !some {
		return m.conclude(j, jitter, now)
	}
	step := m.await(Diagnose, now)
	step.Diagnose = questions
	return step
}

func (m *NodeMonitor) conclude(j *Judgement, jitter float64, now time.Time) NodeStep {
	if failure := m.look.nodesFailure; failure != nil {
		return m.report(m.withSurvey(m.nodesUnread(failure, jitter, now), j, jitter, now))
	}
	if m.look.recovering && j.State.Working() {
		m.quorum.settle()
	}
	if !j.Alarm.IsZero() && j.State != model.Black {
		m.holdDue = j.LookAt
	}
	v := &NodeVerdict{Judgement: *j, Next: m.nextLook(j, jitter, now), KeptAreReleased: now.Before(m.look.release.Renewed)}
	for _, name := range j.Overdue {
		if m.isKept(name) {
			v.Kept++
		}
	}
	return m.report(m.withSurvey(v, j, jitter, now))
}

// withSurvey adds what nodeKeepAlive needs, if it goes by this monitor.
func (m *NodeMonitor) withSurvey(v *NodeVerdict, j *Judgement, jitter float64, now time.Time) *NodeVerdict {
	if !m.keepsAlive {
		return v
	}
	v.Survey = m.survey(j)
	if next := m.nextKeepAliveLook(jitter, now); v.Next.IsZero() || next.Before(v.Next) {
		v.Next = next
	}
	return v
}

func (m *NodeMonitor) judge() *Judgement { return new(m.quorum.judge(m.look.ages, m.look.at)) }

// wasBlack reports whether the previous look was Black.
func (m *NodeMonitor) wasBlack() bool { return m.quorum.last == model.Black }

func (m *NodeMonitor) await(action NodeAction, now time.Time) NodeStep {
	m.look.awaited = action
	return NodeStep{Action: action, MayLeadToHold: !m.wasBlack() && !m.leases.LongBlind(now)}
}

func (m *NodeMonitor) report(v *NodeVerdict) NodeStep {
	for name, age := range m.look.ages {
		if age.SteppedBack {
			v.SteppedBack = append(v.SteppedBack, name)
		}
	}
	slices.Sort(v.SteppedBack)
	v.ByZone = m.countByZone(&v.Judgement)
	v.StorageRefuses, v.SeesRequests = m.storage.refuses, m.diagnosis.seesRequests
	m.quorum.record(m.look.began, v.State)
	m.look = nodeLook{} // a fleet should not keep every target's ages between looks
	return NodeStep{Action: GiveVerdict, Verdict: v}
}

func (m *NodeMonitor) takeLeases(list *LeaseList) {
	m.noteBlindness(list.Received)
	m.leases.Excuse(list.ExcusedBefore)
	if m.storage.excuses(list) {
		m.leases.Excuse(list.Received)
	}
	list.Stamps = m.look.takeRelease(list.Stamps)
	m.leases.Observe(list.Read)

	l, q := &m.look, &m.quorum
	l.at, l.ages, l.late = list.Sent, m.leases.Ages(), map[string]bool{}
	q.forgetRenewed(l.ages)
	l.all, l.nextSilence = q.count(l.ages, l.at), l.at.Add(m.Threshold())
	for name, age := range l.ages {
		if q.late(age, l.at) {
			l.late[name] = true
		} else {
			l.nextSilence = model.Earliest(l.nextSilence, age.SilentAt)
		}
	}
	l.recovering = q.recovering(l.at)
	l.allWell = len(l.late) == 0 && !l.all.TooFew && !q.overdue(l.all.Crossing, l.at) && !l.recovering
}

// allRenewing is the verdict of the Leases alone.
func (m *NodeMonitor) allRenewing(lookAt time.Time) *NodeVerdict {
	return &NodeVerdict{
		Judgement: Judgement{State: model.Up, Cause: AllLeasesRenewed, Tally: m.look.all, Nearest: m.look.all},
		Next:      model.Earliest(m.look.nextSilence, lookAt),
	}
}

// noteBlindness makes a release wait for the nodes to be Ready, once the Leases have gone unread for long enough.
func (m *NodeMonitor) noteBlindness(now time.Time) {
	if since := m.leases.BlindSince(); !since.IsZero() && now.Sub(since) >= m.quorum.GracePeriod/4 {
		m.quorum.unsettle(now)
	}
}

func (m *NodeMonitor) leasesUnread(list *LeaseList, jitter float64, now time.Time) *NodeVerdict {
	m.leases.Miss(list.Sent, list.Failure.OnlyUs)
	m.noteBlindness(now)
	v := &NodeVerdict{Judgement: Judgement{State: model.Unknown, Cause: LeasesUnread}}
	if list.Failure.Transient {
		v.Next = m.leases.RetryAt(now, list.Failure.Throttled, jitter)
	}
	return v
}

func (m *NodeMonitor) nodesUnread(failure *ReadFailure, jitter float64, now time.Time) *NodeVerdict {
	v := &NodeVerdict{Judgement: Judgement{State: model.Unknown, Cause: NodesUnread}}
	if failure.Transient {
		v.Next = m.leases.PollAt(now, jitter)
	}
	return v
}

// A storageStall lasts from a write that storage refused until a list shows that it has taken one.
// Kubelets cannot renew meanwhile, although reads work.
type storageStall struct {
	refuses bool
	// stuckAt is the resource version of the first list in the stall.
	stuckAt string
}

// excuses takes a list, and reports whether the stall accounts for all silence before it.
func (s *storageStall) excuses(list *LeaseList) bool {
	switch {
	case !s.refuses && !list.StorageRefused:
		return false
	case s.stuckAt == "":
		*s = storageStall{refuses: true, stuckAt: list.ResourceVersion}
	case s.stuckAt != list.ResourceVersion:
		*s = storageStall{}
	}
	return true
}
