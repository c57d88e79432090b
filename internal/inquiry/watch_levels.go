package inquiry

import (
	"fmt"
	"maps"
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/evidence"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func (w *watch) suspectsALevel() bool {
	for name, l := range w.history().levels {
		if name != exemptLevel && (l.queueing >= longQueue || w.worthAWait(l.rejections(), l.dispatched) || l.full() && w.total.levels[name].rejections() > 0) {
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
func (w *watch) fullLevels() (names []string) {
	for name, l := range w.rise().levels {
		before := w.total.levels[name]
		stayedFull := l.full() && before.full() && (before.rejections() > 0 || min(l.queueing, before.queueing) >= longQueue)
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
func (w *watch) leasesThrottled() bool {
	return w.rise().throttledLeases > 0 || w.recent != nil && w.recent.throttledLeases > 0
}

// rejectedSchemas are those that a level has turned away while we watched, or else ever.
func (w *watch) rejectedSchemas(level string) []string {
	if lately := w.rise().levels[level].rejected; len(lately) > 0 {
		return slices.Sorted(maps.Keys(lately))
	}
	return slices.Sorted(maps.Keys(w.total.levels[level].rejected))
}

// mayStarve is what has stopped, of all that a level may carry.
func (w *watch) mayStarve(level string) evidence.Capability {
	carries, stock := stockLevels[level]
	if !stock || w.ofAddOn || slices.ContainsFunc(w.rejectedSchemas(level), func(s string) bool { return carries == 0 && !slices.Contains(stockSchemas, s) }) {
		return w.stopped()
	}
	return carries & w.stopped()
}

func (w *watch) judgeLevels(v *verdict) {
	for _, name := range w.fullLevels() {
		l, schemas, stops := w.rise().levels[name], w.rejectedSchemas(name), w.mayStarve(name)
		if !w.leasesThrottled() {
			stops = 0
		}
		seen := fmt.Sprintf("%.0f of %.0f seats are taken and %.0f requests queue; it turned %.0f away while we watched", l.taken, l.seats, l.queueing, l.rejections())
		fault := evidence.Fault{
			Subject: evidence.Subject{Kind: evidence.PriorityLevel, Name: name}, Reason: probe.ReasonPriorityLevelFull, Degraded: stops == 0,
			Summary: "priority level " + name + " is full", Details: []string{seen}, Stops: stops,
		}
		if len(schemas) > 0 {
			fault.Details = append(fault.Details, "it rejects FlowSchema "+evidence.List(schemas, 3)+" (apiserver_flowcontrol_rejected_requests_total)")
		}
		v.faults = append(v.faults, fault)
	}
}
