package policy

import (
	"cmp"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// A searchSummary is what has changed from the first sample of a search to its last.
//
// A counter says what has happened since the apiserver started, which may be months. So a count only raises a
// question, and a fault needs a rise that we saw ourselves.
type searchSummary struct {
	lasted  time.Duration
	oneLook bool
	// ofAddOn is set if the leader is one whose renewals have no priority level of their own.
	ofAddOn bool
	dryRuns [LeaseGroups]DryRenewal
	own     OwnRenewal

	// last is of the last sample that could be read, and unread is set if that is not the last sample.
	first, last [LeaseGroups]LeaseHolders
	unread      *LeaseFailure
	// stalled is the longest that a read of ours waited for etcd.
	stalled time.Duration

	// total and latest are the first and the last reading of the counters. recent is the rise from the search before to
	// the first, and during the rise from the first to the last. Each is nil if we have not got it.
	total, latest, recent, during *Counters
	countersLost                  bool

	// These come from earlier searches too.
	stalledLately, expiredLately, deniedLately bool
}

func summarize(search Search, memory SearchMemory) searchSummary {
	first, last := search.Samples[0], search.Samples[len(search.Samples)-1]
	s := searchSummary{
		lasted: last.At.Sub(first.At), oneLook: search.OneLook, ofAddOn: search.AddOn != nil, dryRuns: search.DryRuns, own: search.Own,
		first: search.groupsOf(first), unread: last.Leases.Failed,
		total: first.Counters, recent: first.Counters.since(memory.counters), deniedLately: memory.denied,
	}
	for _, sample := range search.Samples {
		if sample.Leases.Failed == nil {
			s.last = search.groupsOf(sample)
		}
		s.stalled = max(s.stalled, sample.Leases.Stalled)
		s.latest = cmp.Or(sample.Counters, s.latest)
		s.countersLost = s.countersLost || sample.CountersLost
	}
	if s.latest != s.total {
		s.during = s.latest.since(s.total)
	}
	return s
}

// history is what was counted before the search began, over as short a time as we can tell. A look that must
// stand by itself goes by all time, since the one before may have ended a moment ago.
func (s *searchSummary) history() *Counters {
	if s.oneLook || s.recent == nil {
		return cmp.Or(s.total, &Counters{})
	}
	return s.recent
}

// rise is what was counted during the search.
func (s *searchSummary) rise() *Counters { return cmp.Or(s.during, &Counters{}) }

func (s *searchSummary) renewed(g LeaseGroup) bool {
	return s.first[g].renewTimes != s.last[g].renewTimes
}

// nothingStored reports whether no renewal was seen to reach etcd, ours or another's.
func (s *searchSummary) nothingStored() bool {
	return !s.own.Stored && !s.renewed(LeaderGroup) && !s.renewed(KubeletGroup) && !s.renewed(APIServerGroup)
}

func (s *searchSummary) anyHolders() bool {
	return s.last[LeaderGroup].count+s.last[KubeletGroup].count+s.last[APIServerGroup].count > 0
}

// stopped is what the holders that are overdue can no longer do. A few kubelets always are.
func (s *searchSummary) stopped() (stops evidence.Capability) {
	if s.last[LeaderGroup].overdue > 0 {
		stops |= evidence.LeaderLeases
	}
	if 2*s.last[KubeletGroup].overdue > s.last[KubeletGroup].count {
		stops |= evidence.NodeLeases
	}
	return stops
}

func (s *searchSummary) worthAWait(count, of float64) bool {
	// notable is the share of all requests from which a count is worth a wait, though every holder renews.
	const notable = 0.002
	return count > 0 && (s.stopped() != 0 || count >= notable*of)
}
