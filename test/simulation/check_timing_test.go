package simulation

import (
	"fmt"
	"slices"
	"time"
)

// The checkers in this file say by when a write must come, and how often it may.

// regainLease is the least that kube-controller-manager takes to lead again after it has lost its Lease.
const regainLease = 15 * time.Second

// The limits of promise 11, as "In time" in docs/concepts/guarantees.md states them.
const (
	// noticeReturn is how long the apiserver must be back from a blip before a hold is due.
	noticeReturn = 3 * time.Second
	// lastFirstLook is how long before the grace period ends the daemon must have asked for the Leases.
	lastFirstLook = maxBackoff + 2*time.Second
)

func checkHoldsInTime(h *history, a *audit) {
	if h.KeepAlive {
		return // checkFallback has the same deadline
	}
	for _, c := range h.cuts {
		clock := h.gracePeriodOf(c)
		due := h.holdDue(c, clock.to)
		together := c.renewals.to-c.renewals.from <= renewInterval+renewJitter
		if !together || min(c.to, h.atEnd.at) <= due || !h.couldHold(span{clock.from, due}) {
			continue
		}
		safe := h.workloads[first].ever(span{due, due}, func(o workload) bool { return o.replicas == 0 || o.ignored })
		a.require(safe, func() string {
			return fmt.Sprintf("kubelets were cut off at %s and the first could be marked NotReady at %s, but %s was not held by %s", c.from, clock.to, first, due)
		})
	}
}

// gracePeriodOf returns the time that kube-controller-manager gives the first node of a cut.
func (h *history) gracePeriodOf(c cut) span {
	clock := span{c.renewals.from, c.renewals.from + h.Grace}
	for _, outage := range h.realOutages() {
		if leaderless := (span{outage.from, outage.to + regainLease}); leaderless.overlaps(clock) {
			clock = span{outage.to, outage.to + regainLease + h.Grace}
		}
	}
	return clock
}

// holdDue returns the end of the grace period, or the first moment after it that the apiserver leaves room for a hold.
func (h *history) holdDue(c cut, graceEnds time.Duration) time.Duration {
	due := graceEnds
	for _, away := range h.absences() {
		if away.from > due {
			break
		}
		due = max(due, away.to+noticeReturn)
		// For all that the daemon has seen, the apiserver was away all along, and the kubelets are about to retry.
		if hidTheCut := away.from <= min(c.seen, graceEnds-lastFirstLook); hidTheCut {
			due = max(due, away.to+noticeReturn+maxBackoff)
		}
	}
	return due
}

// absences returns when the apiserver was away. A return that is too short to be noticed does not end one.
func (h *history) absences() (absences []span) {
	for _, p := range h.away {
		switch last := len(absences) - 1; {
		case p.value == working:
		case last >= 0 && p.from-absences[last].to < noticeReturn:
			absences[last].to = p.to
		default:
			absences = append(absences, p.span)
		}
	}
	return absences
}

// blipsLookLikeAnOutage reports whether, during s, blips followed each other so closely that they add up to one.
func (h *history) blipsLookLikeAnOutage(s span) bool {
	return slices.ContainsFunc(h.absences(), func(away span) bool {
		return away.overlaps(s) && away.to-away.from >= h.Grace/4 && !away.overlapsAny(h.realOutages())
	})
}

// couldHold reports whether nothing stood in the way of a hold at the end of s but blips and faults of single requests.
func (h *history) couldHold(s span) bool {
	// A daemon that has just started may also have to be elected.
	untilReady := startUp
	if h.Election {
		untilReady += leaseDuration
	}
	covered := !slices.ContainsFunc(h.Steps, func(s step) bool { return s.Move == reload && !h.covers(variant(s.N), first) })
	inMaintenance := h.Window > 0 && s.overlaps(span{windowOpens, windowOpens + h.Window})
	mayAct := covered && !h.DryRun && !inMaintenance && !h.phases.ever(s, differs(active))
	pathFailed := h.internalPath.ever(s, func(m mode) bool { return !m.usable() && m != slicesRefused })
	couldSee := !pathFailed && !h.slowSeed.ever(s, equals(true)) && !h.blipsLookLikeAnOutage(s)
	ran := !s.overlapsAny(h.pauses) && !(span{s.to - untilReady, s.to}).overlapsAny(h.upsets)
	return mayAct && couldSee && ran && !s.overlapsAny(h.edits) && !h.writeFailed(s, first)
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
		// An override comes with a new Intent, which is tried at once.
		overrides bool
	}
	refusals := map[attempt]span{}
	for _, w := range h.byDaemon() {
		if h.inOutage == nil || w.fault != refused || w.sent <= h.inOutage.at-h.longOutage() || w.sent-w.process.started > watchLife {
			continue
		}
		key := attempt{w.process, w.object, w.intent, w.setsOverride()}
		earlier, tried := refusals[key]
		// The end of a maintenance window is a new Intent, which is tried at once.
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
