package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

const (
	// LongestSearch outlasts the renewal period of every holder.
	LongestSearch = 15 * time.Second
	// retrySearch outlasts the back-off of a holder that is refused.
	retrySearch = 8 * time.Second
	// SampleInterval outlasts the second after which a throttled client comes back.
	SampleInterval = 1100 * time.Millisecond
	// RenewalTimeout is how long a controller waits for a renewal.
	RenewalTimeout = 5 * time.Second
)

// An Explanation is what the samples of a search show.
type Explanation struct {
	Faults []evidence.Fault
	// OnlyUs is set if the policy that denies our renewal lets those of others pass.
	OnlyUs bool
	// Conclusive is set once more samples could show no other fault.
	Conclusive bool
	// Memory is for the next search, if this one ends here.
	Memory SearchMemory

	warnings []string
	seen     searchSummary
}

// ExplainSilence says why Leases are not being renewed, as far as a search's samples show it.
func ExplainSilence(search Search, memory SearchMemory) Explanation {
	now := search.Samples[len(search.Samples)-1].At
	seen := summarize(search, memory)

	memory.stalls.note(seen.sawStall(), now)
	memory.expiries.note(seen.sawExpired(), now)
	leaderMayBeComingBack := seen.last[LeaderGroup].overdue > 0 && now.Sub(memory.stalls.last) < leaderComeback
	seen.stalledLately = memory.stalls.recurring(now) || leaderMayBeComingBack
	seen.expiredLately = memory.expiries.recent(now)

	e := seen.explain()

	memory.at, memory.counters, memory.skipped, memory.warnings = now, seen.latest, 0, e.warnings
	for g, h := range seen.last {
		memory.overdue[g] = h.overdue
	}
	memory.denied = slices.ContainsFunc(e.Faults, func(f evidence.Fault) bool { return f.Reason == model.ReasonRenewalDenied })
	lostLeases := seen.unread != nil && seen.unread.Transient
	stallsUndated := seen.recent == nil && seen.suspectsStalls()
	memory.troubled = len(e.Faults) > 0 || lostLeases || stallsUndated
	e.Memory = memory
	return e
}

// State is that of the worst fault.
func (e Explanation) State() model.State {
	state := model.Up
	for _, f := range e.Faults {
		if !f.Degraded {
			return model.Black
		}
		state = model.Degraded
	}
	return state
}

// WorstFault returns the first fault that is Black, or else the first of all. There must be one.
func (e Explanation) WorstFault() evidence.Fault {
	firstBlack := slices.IndexFunc(e.Faults, func(f evidence.Fault) bool { return !f.Degraded })
	return e.Faults[max(firstBlack, 0)]
}

// Stalled reports whether a read of ours waited for etcd.
func (e Explanation) Stalled() bool { return e.seen.stalled > 0 }

func (s *searchSummary) explain() Explanation {
	e := Explanation{seen: *s}
	s.explainDenials(&e)
	s.explainStorage(&e)
	s.explainLevels(&e)
	s.explainCertificates(&e)

	switch {
	case s.own.Pending:
	case s.own.Decisive, s.own.Failed, s.unread != nil, e.State() == model.Black:
		e.Conclusive = true
	default:
		e.Conclusive = s.lasted >= s.timeNeeded()
	}
	return e
}

// timeNeeded is how long the search must last to settle the questions that its samples raise.
func (s *searchSummary) timeNeeded() time.Duration {
	before := s.history()
	holdersOverdue := s.stopped() != 0

	everyoneSilent := s.last[APIServerGroup].silent() || s.total == nil && s.last[LeaderGroup].silent()
	writesSuspect := everyoneSilent || s.writesFail() || s.worthAWait(before.FailedWrites, before.Writes)
	etcdMayRefuse := s.nothingStored() && s.anyHolders() && writesSuspect
	etcdMayStall := s.oneLook && !s.sawStall() && s.suspectsStalls()
	holdersMayBeDenied := s.awaitsDeniedHolder() || s.deniedAndSilent() && s.total != nil && s.total.DeniedLeaseWrites > 0
	// A renewal that queues is counted only once its holder has given up on it.
	holdersMayQueue := slices.ContainsFunc(s.fullLevels(), func(level string) bool { return s.mayStarve(level) != 0 })

	deniedBefore := s.deniedLately || before.DeniedLeaseWrites > 0 && len(before.Denials) > 0
	expiredBefore := before.Expired > 0 && !s.sawExpired()
	throttledBefore := s.suspectsALevel() && len(s.fullLevels()) == 0

	switch {
	case etcdMayRefuse, etcdMayStall, holdersMayBeDenied, holdersMayQueue:
		return LongestSearch
	case holdersOverdue && (deniedBefore || expiredBefore || throttledBefore):
		return retrySearch
	case s.suspectsALevel() && s.during == nil:
		return 2 * SampleInterval
	}
	return 0
}

func (s *searchSummary) sawExpired() bool {
	return s.rise().Expired > 0 || s.recent != nil && s.recent.Expired > 0
}

// explainCertificates makes no fault of a stray client: anyone can show the apiserver an old certificate.
func (s *searchSummary) explainCertificates(e *Explanation) {
	const counted = " (apiserver_client_certificate_expiration_seconds)"
	keepsBeingShown := s.sawExpired() || s.expiredLately
	switch before := s.history(); {
	case keepsBeingShown && s.stopped() != 0:
		e.Faults = append(e.Faults, evidence.Fault{
			Subject: evidence.Subject{Kind: evidence.Credential}, Reason: model.ReasonClientCertificateExpired, Degraded: true,
			Summary: "a client's certificate has expired", Stops: s.stopped(),
			Details: []string{"the apiserver keeps being shown an expired certificate" + counted},
		})
	case keepsBeingShown:
		e.warnings = append(e.warnings, "a client keeps showing the apiserver an expired certificate"+counted)
	case s.worthAWait(before.Expired, before.Certificates):
		e.warnings = append(e.warnings, fmt.Sprintf("the apiserver has been shown an expired client certificate %.0f times since it started", before.Expired))
	}
}
