package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// The checkers in this file are those of nodeKeepAlive. Their limits are those of promise 14, and of the list of checkers.
const (
	// longestDelay is how long after its death a node's Lease may still be renewed.
	longestDelay = 25 * time.Second
	// lostPackets is how long a node may be out of reach and still count as one that answers.
	lostPackets = 5 * time.Second
	// mostRenewals bounds those of one node in a grace period, by all instances together.
	mostRenewals = 3
	// takeIn is how long an instance may take to act on a renewal or a release.
	takeIn = 10 * time.Second
	// startUp is how long a daemon that has just started may watch the Leases before it believes them.
	startUp = 20 * time.Second
)

func (a *audit) nodeWrite(w *nodeWrite, holds bool, breach string) {
	a.require(holds, func() string { return fmt.Sprintf("%s: %s", breach, w) })
}

func (h *history) renewalsMade() []*nodeWrite {
	return slices.DeleteFunc(slices.Clone(h.nodeWrites), func(w *nodeWrite) bool { return w.action != renew || !w.made })
}

// renewalsOf counts those that took effect during s.
func (h *history) renewalsOf(n *node, s span) (count int) {
	for _, w := range h.nodeWrites {
		if w.node == n && w.action == renew && w.made && s.overlaps(span{w.landed, w.landed}) {
			count++
		}
	}
	return count
}

// checkNodesStayReady is promise 14.
func checkNodesStayReady(h *history, a *audit) {
	for _, n := range h.nodes {
		for _, lost := range n.notReady {
			at := lost.from
			renewingWorks := !h.renewals.ever(span{at - h.Grace/2, at}, differs(working))
			c, inOutage := h.outageOf(n, at)
			owed := renewingWorks && (inOutage || h.answeredThroughout(n, at)) && h.couldKeep(n, at) && h.holdDue(c, at) == at
			a.require(!owed, func() string {
				return fmt.Sprintf("%s lives, and is silent since %s, but was marked NotReady at %s", n.name, n.silentSince(at), at)
			})
		}
	}
	for _, w := range h.renewalsMade() {
		answered := w.sent-latestUpTo(w.node.answers[w.process], w.sent) <= longestDelay
		a.nodeWrite(w, answered || h.supported(w.process, kubeletsProbe, w.sent, true)&black != 0, "it has not answered lately, and there is no outage")
		a.nodeWrite(w, !h.seenToDie(w), "it answered, and then died")
		a.nodeWrite(w, !h.deadBesideLiveOnes(w), "it is dead, and renewing nodes answer")
	}
}

// answeredThroughout reports whether a node could be asked for all of its silence, but for a few lost packets.
func (h *history) answeredThroughout(n *node, at time.Duration) bool {
	var unreached time.Duration
	for _, p := range n.states {
		if p.value == answering || !p.overlaps(span{n.silentSince(at), at}) {
			continue
		}
		if unreached += p.to - p.from; p.value.dead() || unreached > lostPackets || p.to > at-takeIn {
			return false
		}
	}
	return h.Asks
}

// outageOf returns the cut that has silenced a node and lasts at a time, if nothing can make it look like less than an outage.
func (h *history) outageOf(n *node, at time.Duration) (cut, bool) {
	since := n.silentSince(at)
	for _, c := range h.cuts {
		silence := span{c.renewals.from, at}
		together := c.renewals.to-c.renewals.from <= renewInterval+renewJitter
		allAre := func(state nodeState) bool {
			return !slices.ContainsFunc(h.nodes, func(n *node) bool { return n.states.ever(silence, differs(state)) })
		}
		noneLooksDead := !h.Asks || allAre(answering) || allAre(outOfReach)
		excused := slices.ContainsFunc(h.excuses, func(e excuse) bool { return e.overlaps(silence) })
		if together && c.overlaps(span{at, at}) && c.renewals.overlaps(span{since, since}) && noneLooksDead && !excused {
			return c, true
		}
	}
	return cut{seen: forever}, false
}

// couldKeep reports whether, in the grace period that ends at a time, nothing stood in the way of renewing a node's Lease
// but blips and faults of single requests.
func (h *history) couldKeep(n *node, at time.Duration) bool {
	grace, silence := span{at - h.Grace, at}, span{n.silentSince(at), at}
	// A window lets a node that is kept stay so.
	inMaintenance := h.Window > 0 && grace.overlaps(span{windowOpens, windowOpens + h.Window}) && h.renewalsOf(n, silence) == 0
	retired := slices.ContainsFunc(h.excuses, func(e excuse) bool { return !e.rejoining && e.overlaps(silence) })
	mayAct := !h.DryRun && !inMaintenance && !retired && at-silence.from < h.MaxKeep && !h.released(span{at - takeIn, at})
	pathFailed := h.internalPath.ever(grace, func(m mode) bool { return !m.usable() && m != slicesRefused })
	return mayAct && !pathFailed && !h.blipsLookLikeAnOutage(grace) && h.oneInstanceRan(grace) && !(span{at - startUp, at}).overlapsAny(h.upsets)
}

// released reports whether a release may have been in force during s. Its record has whole seconds.
func (h *history) released(s span) bool {
	return slices.ContainsFunc(h.releases, func(r releaseAttempt) bool { return s.overlaps(span{r.before.at, r.before.at + r.For + time.Second}) })
}

// oneInstanceRan reports whether some instance was not frozen at any time during s.
func (h *history) oneInstanceRan(s span) bool {
	frozen := map[int]bool{}
	for _, p := range h.lives {
		frozen[p.instance] = frozen[p.instance] || s.overlapsAny(p.pauses)
	}
	return !frozen[0] || h.Election && !frozen[1]
}

// seenToDie reports whether a renewal comes too long after the death of a node that had answered the writer. One that has
// started again runs no pods, so it stays dead if it was down for long enough to be missed.
func (h *history) seenToDie(w *nodeWrite) bool {
	return slices.ContainsFunc(w.node.states, func(p period[nodeState]) bool {
		answered := latestUpTo(w.node.answers[w.process], p.from)
		// What it said while its kubelet was renewing tells nothing about this silence.
		remembers := answered > w.node.silentSince(w.sent)+renewInterval && !(span{answered, w.sent}).overlapsAny(h.upsets)
		switch {
		case !p.value.dead() || !remembers || w.sent <= p.from+longestDelay:
			return false
		case w.sent < p.to:
			return !h.troubled(span{w.sent - longestDelay, w.sent})
		}
		return p.to-p.from >= h.Grace && !h.troubled(p.span) && !p.overlapsAny(w.process.pauses) && !h.released(p.span)
	})
}

// deadBesideLiveOnes reports whether a node has been off for too long, while another was there to show that nodes can be asked.
func (h *history) deadBesideLiveOnes(w *nodeWrite) bool {
	lately := span{w.sent - longestDelay, w.sent}
	witnessed := slices.ContainsFunc(h.nodes, func(n *node) bool { return n.renewsThroughout(lately) && !n.states.ever(lately, differs(answering)) })
	canAsk := h.Asks && witnessed && !h.troubled(lately) && !lately.overlapsAny(w.process.pauses)
	return canAsk && !w.node.states.ever(lately, differs(poweredOff))
}

// checkKeepAliveWrites says when a Lease or a taint may be written at all.
func checkKeepAliveWrites(h *history, a *audit) {
	for _, w := range h.nodeWrites {
		a.nodeWrite(w, !h.DryRun || w.process == nil, "this is a dry run")
		a.nodeWrite(w, !w.made || w.conditional && !w.lostEdit, "it carries no resourceVersion, or changes the taints of others")
		if w.action == taint {
			a.nodeWrite(w, h.renewalsOf(w.node, span{w.process.awakeUntil(w.sent) - h.Grace - takeIn, w.sent}) > 0, "the node is not kept")
		}
	}
	for _, w := range h.renewalsMade() {
		silence, awake := span{w.node.silentSince(w.sent), w.sent}, w.process.awakeUntil(w.sent)
		a.nodeWrite(w, w.node.missedARenewal(w.sent), "its kubelet is renewing")
		a.nodeWrite(w, h.renewalsOf(w.node, span{w.landed - h.Grace, w.landed}) <= mostRenewals, "it is one too many in a grace period")
		// An instance that has started since knows the last renewal to the second.
		a.nodeWrite(w, w.sent-silence.from <= h.MaxKeep+time.Second, "maxDuration is over")
		a.nodeWrite(w, !h.inWindow(w.sent) || h.renewalsOf(w.node, span{silence.from, w.landed}) > 1, "the maintenance window is open, and the node was not kept before")
		a.nodeWrite(w, !w.leaving || h.troubled(silence), "the node is being removed")
		lately := span{w.sent - 2*h.Grace, w.sent}
		longLost := slices.ContainsFunc(w.node.notReady, func(lost span) bool { return lost.from < lately.from && lately.to < lost.to })
		a.nodeWrite(w, !longLost || h.troubled(lately) || lately.overlapsAny(w.process.pauses), "the node has long been NotReady")
		for _, r := range h.releases {
			at := r.before.at
			wasKept := h.renewalsOf(w.node, span{max(silence.from, at-h.Grace+time.Second), at - 1}) > 0
			if r.err == nil && r.Subject == "" && wasKept && at+takeIn < awake && !h.releasedAgain(r, w.sent) {
				a.nodeWrite(w, w.sent >= at+r.For, "a release is in force")
			}
		}
	}
	if m := h.inOutage; h.KeepAlive && h.DryRun && h.Window == 0 && m != nil && !h.released(span{m.at - h.longOutage(), m.at}) {
		// Nodes that have long been silent are past saving.
		if slices.ContainsFunc(h.nodes, func(n *node) bool { return h.couldBeSaved(n, m.at) }) {
			told := slices.ContainsFunc(h.lines, func(l line) bool { return l.Outcome == model.DryRun && strings.Contains(l.Message, "would keep") })
			a.moment(*m, m.statuses[0], told, "nodes would be kept, and the dry run does not say so")
		}
	}
}

// couldBeSaved reports whether a node was Ready and the daemon at ease when the last outage, which ends at a time, began.
func (h *history) couldBeSaved(n *node, at time.Duration) bool {
	began := at - h.longOutage()
	return !n.missedARenewal(began) && !h.troubled(span{began - h.Grace, at})
}

// releasedAgain reports whether a later release, whose --for replaces that of this one, came by a time.
func (h *history) releasedAgain(r releaseAttempt, by time.Duration) bool {
	return slices.ContainsFunc(h.releases, func(later releaseAttempt) bool {
		return later.step != r.step && r.before.at <= later.before.at && later.before.at <= by
	})
}

// checkTaints requires that a node has our taint while it is kept, and not for long after.
func checkTaints(h *history, a *audit) {
	calm := func(s span) bool { return s.to < h.atEnd.at && h.undisturbed(s, "") }
	for _, w := range h.renewalsMade() {
		n, due := w.node, w.landed+takeIn
		silence := span{n.silentSince(w.landed), due}
		stillKept := n.silentSince(due) == silence.from && !n.isNotReady(due) && !w.leaving
		if stillKept && calm(span{w.landed, due}) && !h.released(silence) {
			a.nodeWrite(w, n.tainted.ever(span{due, due}, equals(true)), fmt.Sprintf("the node had no taint at %s", due))
		}
		if i, _ := slices.BinarySearch(n.heartbeats, w.landed); i < len(n.heartbeats) {
			if back := (span{n.heartbeats[i], n.heartbeats[i] + 2*takeIn}); calm(back) && n.renewsThroughout(back) {
				a.nodeWrite(w, n.tainted.ever(span{back.to, back.to}, equals(false)), fmt.Sprintf("its kubelet was back at %s, and the taint still there at %s", back.from, back.to))
			}
		}
	}
	if h.KeepAlive {
		leader, _ := h.atEnd.leader()
		a.moment(h.atEnd, leader, h.atEnd.taints == 0, "a taint is left")
	}
}

// checkFallback requires that the controller-manager is stopped only if renewing fails, and then in time.
func checkFallback(h *history, a *audit) {
	if !h.KeepAlive {
		return
	}
	for _, w := range h.byDaemon() {
		if w.dependent == first && w.effect == hold {
			a.write(w, h.renewingFailed(w.process, w.sent), "renewing has not failed")
		}
	}
	for _, n := range h.nodes {
		for _, lost := range n.notReady {
			at, grace := lost.from, span{lost.from - h.Grace, lost.from}
			c, inOutage := h.outageOf(n, at)
			ignored := h.workloads[first].ever(grace, func(o workload) bool { return o.ignored })
			owed := inOutage && h.couldKeep(n, at) && h.couldHold(grace) && !ignored && h.holdDue(c, at) == at
			a.require(!owed, func() string {
				return fmt.Sprintf("kubelets were cut off at %s, and %s was marked NotReady at %s with %s not held", c.from, n.name, at, first)
			})
		}
	}
}

// renewingFailed reports whether, at a time, a process had met a failure or had come too late for the silent nodes.
func (h *history) renewingFailed(p *process, at time.Duration) bool {
	lately := span{p.awakeUntil(at) - h.Grace, at}
	failed := slices.ContainsFunc(h.nodeWrites, func(w *nodeWrite) bool {
		return w.process == p && w.action == renew && !w.conflicted && (!w.made || w.landed > w.sent) && lately.overlaps(span{w.sent, w.sent})
	})
	hindered := h.troubled(lately) || lately.overlapsAny(p.pauses)
	var silent, lost, behind int
	for _, n := range h.nodes {
		// The daemon may not have seen a kubelet's return yet.
		if seen := max(at-takeIn, n.silentSince(at)-1); !n.missedARenewal(at) && !n.missedARenewal(seen) {
			continue
		}
		unwrittenFor := func(d time.Duration) bool { return at-n.silentSince(at) >= d && h.renewalsOf(n, span{at - d, at}) == 0 }
		switch {
		case (span{at - takeIn, at}).overlapsAny(n.notReady), unwrittenFor(h.Grace-noticeReturn) && (hindered || !h.couldKeep(n, at)):
			silent, lost = silent+1, lost+1
		case hindered && unwrittenFor(h.Grace/2-time.Second):
			silent, behind = silent+1, behind+1
		case at-n.silentSince(at) < h.MaxKeep && !n.states.ever(span{at - longestDelay, at - longestDelay}, differs(answering)):
			silent++
		}
	}
	return failed || lost > 0 && 2*(lost+behind) >= silent
}
