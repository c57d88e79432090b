package simulation

import (
	"fmt"
	"slices"
	"time"
)

// The checkers in this file say by when a write must come, and how often it may.

// regainLease is the least that kube-controller-manager takes to lead again after it has lost its Lease.
const regainLease = 15 * time.Second

func checkHoldsInTime(h *history, a *audit) {
	for _, c := range h.cuts {
		clock := span{c.renewals.from, c.renewals.from + h.Grace}
		for _, outage := range h.realOutages() {
			if leaderless := (span{outage.from, outage.to + regainLease}); leaderless.overlaps(clock) {
				clock = span{outage.to, outage.to + regainLease + h.Grace}
			}
		}
		together := c.renewals.to-c.renewals.from <= renewInterval+renewJitter
		if !together || min(c.to, h.atEnd.at) <= clock.to || !h.couldHold(clock) {
			continue
		}
		safe := h.workloads[first].ever(span{clock.to, clock.to}, func(o workload) bool { return o.replicas == 0 || o.ignored })
		a.require(safe, func() string {
			return fmt.Sprintf("kubelets were cut off at %s and the first could be marked NotReady at %s, but %s was not held by then", c.from, clock.to, first)
		})
	}
}

// couldHold reports whether nothing stood in the way of a hold at the end of s but faults of single requests.
func (h *history) couldHold(s span) bool {
	// A daemon that has just started watches Leases for a while before it believes them, and may have to be elected.
	startUp := 20 * time.Second
	if h.Election {
		startUp += leaseDuration
	}
	// Blips that follow each other closely are, to any observer, one outage.
	blips := span{forever, -forever}
	for _, p := range h.away {
		if p.value != working && p.to-p.from < h.Grace/4 && p.overlaps(span{s.from - renewInterval, s.to}) {
			blips = span{min(blips.from, p.from), max(blips.to, p.to)}
		}
	}
	const longestBlip, afterBlip = 3 * time.Second, 3 * time.Second
	covered := !slices.ContainsFunc(h.Steps, func(s step) bool { return s.Move == reload && !h.covers(variant(s.N), first) })
	return covered && !h.DryRun && (h.Window == 0 || !s.overlaps(span{windowOpens, windowOpens + h.Window})) &&
		!h.phases.ever(s, differs(active)) && !h.slowSeed.ever(s, equals(true)) &&
		!h.internalPath.ever(s, func(m mode) bool { return !m.usable() && m != slicesRefused }) &&
		blips.to-blips.from <= longestBlip && blips.to+afterBlip <= s.to &&
		!s.overlapsAny(h.pauses) && !s.overlapsAny(h.edits) && !(span{s.to - startUp, s.to}).overlapsAny(h.upsets) && !h.writeFailed(s, first)
}

func checkMaxHold(h *history, a *audit) {
	for _, w := range h.byDaemon() {
		if w.effect != hold || w.dependent != second && w.dependent != annotated || h.Election || h.Story == gardenerStory {
			continue
		}
		due := span{w.sent, w.sent + h.MaxHold + time.Second}
		if due.to < h.atEnd.at && h.undisturbed(due, w.dependent) {
			free := h.workloads[w.object].ever(span{due.from + time.Nanosecond, due.to}, func(o workload) bool { return !o.held() })
			a.write(w, free, fmt.Sprintf("it was still held at %s, past its maxHold", due.to))
		}
	}
}

func checkBackOff(h *history, a *audit) {
	const patience, leastPause = 30 * time.Second, 5 * time.Second
	// This apiserver never ends a watch, so the daemon comes to give it up. Losing and regaining touch each cause a look.
	const watchLife = 5 * time.Minute
	type attempt struct {
		process *process
		object  string
		intent  action
		// An override comes with a new order, which is tried at once.
		overrides bool
	}
	refusals := map[attempt]span{}
	for _, w := range h.byDaemon() {
		if h.inOutage == nil || w.fault != refused || w.sent <= h.inOutage.at-h.longOutage() || w.sent-w.process.started > watchLife {
			continue
		}
		key := attempt{w.process, w.object, w.intent, w.setsOverride()}
		earlier, tried := refusals[key]
		// The end of a maintenance window is a new order, which is tried at once.
		if closes := windowOpens + h.Window; !tried || h.Window > 0 && earlier.from < closes && closes <= w.sent {
			earlier.from = w.sent
		} else if earlier.to-earlier.from >= patience {
			a.write(w, w.sent-earlier.to >= leastPause, fmt.Sprintf("it has been refused since %s, and last at %s", earlier.from, earlier.to))
		}
		refusals[key] = span{earlier.from, w.sent}
	}
}

// checkBystander allows no time at all: the bystander's probe is watched, and its cluster answers at once.
func checkBystander(h *history, a *audit) {
	for _, m := range h.afterSteps {
		if h.Bystander && !h.DryRun && len(m.statuses) > 0 {
			a.workload(m, m.statuses[0], bystander, m.workloads[bystander].held() == m.bystanderDown, "does not follow its own probe")
		}
	}
}
