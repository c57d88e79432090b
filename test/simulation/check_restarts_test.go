package simulation

import (
	"slices"
	"time"
)

// checkOnlyWedgedRestarts requires that a controller is restarted only if it had stopped asking. One whose renewals the
// webhook refuses is as silent, and if the webhook spares our dry runs, only the apiserver's counters tell the two apart.
func checkOnlyWedgedRestarts(h *history, a *audit) {
	if !h.restartsController() {
		return
	}
	for _, w := range h.byDaemon() {
		if w.intent == roll {
			lately := span{w.process.awakeUntil(w.sent) - h.shelfLife(controllerProbe, black), w.sent}
			a.write(w, lately.overlapsAny(h.controllerStops), "the controller has not stopped asking")
		}
	}
}

// checkWedgedRestartComes requires a restart by the end of a long outage, if nothing could have raised a doubt.
func checkWedgedRestartComes(h *history, a *audit) {
	// A webhook that refuses our renewals too is dead in that outage, and is rightly taken for the cause.
	if !h.webhookSparesUs() || h.inOutage == nil {
		return
	}
	m := *h.inOutage
	mayAct := !h.DryRun && h.Window == 0 && h.covers(m.variant, rolled)
	// The daemon remembers no refusal for longer than this, and gives a controller no longer to come back.
	lately := span{m.at - h.longOutage() - 2*time.Minute, m.at}
	inDoubt := lately.overlapsAny(h.refusedRenewals) || h.troubled(lately) || lately.overlapsAny(h.pauses)
	if mayAct && !inDoubt {
		leader, _ := m.leader()
		tried := slices.ContainsFunc(h.writes[:m.writes], func(w *write) bool { return w.intent == roll })
		a.moment(m, leader, tried, "the controller has long stopped asking, and was never restarted")
	}
}
