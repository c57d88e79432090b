package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

func (s *searchSummary) suspectsALevel() bool {
	for name, l := range s.history().Levels {
		hasRejected := s.worthAWait(l.rejections(), l.Dispatched)
		fullAgain := l.full() && s.total.Levels[name].rejections() > 0
		if name != exemptLevel && (l.Queueing >= longQueue || hasRejected || fullAgain) {
			return true
		}
	}
	return false
}

const (
	exemptLevel = "exempt"
	// longQueue is more than the bursts that queues are there for, if it is still as long a second later.
	longQueue = 20
)

// fullLevels are those that turned requests away while we watched, or stayed as full as when they last did.
func (s *searchSummary) fullLevels() (names []string) {
	for name, l := range s.rise().Levels {
		before := s.total.Levels[name]
		stayedFull := l.full() && before.full() && (before.rejections() > 0 || min(l.Queueing, before.Queueing) >= longQueue)
		if name != exemptLevel && (l.rejections() > 0 || stayedFull) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// stockLevels says which renewals go through the levels that Kubernetes ships. Any other level may carry either.
var stockLevels = map[string]evidence.Capability{
	"leader-election": evidence.LeaderLeases, "node-high": evidence.NodeLeases,
	"system": 0, "workload-high": 0, "workload-low": 0, "global-default": 0, "catch-all": 0,
}

// stockSchemas are the FlowSchemas that lead to those levels, and carry no renewals.
var stockSchemas = []string{"system-nodes", "kube-controller-manager", "kube-scheduler", "kube-system-service-accounts", "service-accounts", "global-default", "catch-all"}

// leasesThrottled tells a holder that is starved from one that has stopped asking.
func (s *searchSummary) leasesThrottled() bool {
	return s.rise().ThrottledLeases > 0 || s.recent != nil && s.recent.ThrottledLeases > 0
}

// rejectedSchemas are those that a level has turned away while we watched, or else ever.
func (s *searchSummary) rejectedSchemas(level string) []string {
	if lately := s.rise().Levels[level].Rejected; len(lately) > 0 {
		return slices.Sorted(maps.Keys(lately))
	}
	return slices.Sorted(maps.Keys(s.total.Levels[level].Rejected))
}

// mayStarve is what has stopped, of all that a level may carry.
func (s *searchSummary) mayStarve(level string) evidence.Capability {
	carries, stock := stockLevels[level]
	// Somebody's own FlowSchema may lead renewals to a level that was not made for them.
	rerouted := carries == 0 && slices.ContainsFunc(s.rejectedSchemas(level), func(schema string) bool { return !slices.Contains(stockSchemas, schema) })
	if !stock || s.ofAddOn || rerouted {
		return s.stopped()
	}
	return carries & s.stopped()
}

func (s *searchSummary) explainLevels(e *Explanation) {
	for _, name := range s.fullLevels() {
		l, schemas, stops := s.rise().Levels[name], s.rejectedSchemas(name), s.mayStarve(name)
		if !s.leasesThrottled() {
			stops = 0
		}
		seen := fmt.Sprintf("%.0f of %.0f seats are taken and %.0f requests queue; it turned %.0f away while we watched", l.Taken, l.Seats, l.Queueing, l.rejections())
		fault := evidence.Fault{
			Subject: evidence.Subject{Kind: evidence.PriorityLevel, Name: name}, Reason: model.ReasonPriorityLevelFull, Degraded: stops == 0,
			Summary: "priority level " + name + " is full", Details: []string{seen}, Stops: stops,
		}
		if len(schemas) > 0 {
			fault.Details = append(fault.Details, "it rejects FlowSchema "+evidence.List(schemas, 3)+" (apiserver_flowcontrol_rejected_requests_total)")
		}
		e.Faults = append(e.Faults, fault)
	}
}
