package inquiry

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/evidence"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// A watch is what one look saw of everyone's renewals. Judging it takes no I/O.
//
// A counter says what has happened since the apiserver started, which may be months. So a count only raises a
// question, and a fault needs a rise that we saw ourselves.
type watch struct {
	lasted time.Duration
	// oneLook is set if no later look will tell what this one misses.
	oneLook bool
	// ofAddOn is set if the leader is one whose renewals have no priority level of their own.
	ofAddOn     bool
	first, last roll
	trials      [groups]trial
	// stalled is the longest that a read of ours waited for etcd.
	stalled time.Duration
	// total is the first reading of the metrics, recent its rise since the look before, and during the rise after it.
	// Each is nil if we have not got it.
	total, recent, during *counters
	// unread is why it ended without the Leases, if it did.
	unread error
	// uncounted is set if a request for the metrics was lost.
	uncounted bool

	// stored is set if a real write of ours succeeded, ownBlack if our renewal failed, and ownDenial if a policy denied it.
	stored, ownBlack bool
	ownDenial        *evidence.Fault

	stalledLately, expiredLately, deniedLately bool
}

const (
	// LongestWatch outlasts the renewal period of every holder.
	LongestWatch = 15 * time.Second
	// LongestInquiry is how much longer than its reads [Controller] can take.
	LongestInquiry = LongestWatch + leaseTimeout + 2*admissionPatience
	// retryWatch outlasts the back-off of a holder that is refused.
	retryWatch = 8 * time.Second
	// leaseTimeout is how long a controller waits for a renewal.
	leaseTimeout = 5 * time.Second
	// notable is the share of all requests from which a count is worth a wait, though every holder renews.
	notable = 0.002
)

func (w *watch) takeOwn(result probe.Result, dryRun bool) {
	w.stored, w.ownBlack = result.State == probe.Up && !dryRun, result.State == probe.Black
	if i := slices.IndexFunc(result.Evidence.Faults, func(f evidence.Fault) bool { return f.Subject.Kind == evidence.Policy }); i >= 0 {
		w.ownDenial = &result.Evidence.Faults[i]
	}
}

// history is what was counted before the watch began, over as short a time as we can tell. A look that must
// stand by itself goes by all time, since the one before may have ended a moment ago.
func (w *watch) history() *counters {
	if w.oneLook || w.recent == nil {
		return cmp.Or(w.total, &counters{})
	}
	return w.recent
}

// rise is what was counted during the watch.
func (w *watch) rise() *counters { return cmp.Or(w.during, &counters{}) }

func (w *watch) renewed(g group) bool { return w.first[g].renewTimes != w.last[g].renewTimes }

func (w *watch) anyRenewed() bool {
	return w.renewed(leaders) || w.renewed(kubelets) || w.renewed(apiservers)
}

func (w *watch) anyHolders() bool {
	return w.last[leaders].count+w.last[kubelets].count+w.last[apiservers].count > 0
}

// stopped is what the holders that are overdue can no longer do. A few kubelets always are.
func (w *watch) stopped() (stops evidence.Capability) {
	if w.last[leaders].overdue > 0 {
		stops |= evidence.LeaderLeases
	}
	if 2*w.last[kubelets].overdue > w.last[kubelets].count {
		stops |= evidence.NodeLeases
	}
	return stops
}

func (w *watch) worthAWait(count, of float64) bool {
	return count > 0 && (w.stopped() != 0 || count >= notable*of)
}

// open reports whether watching for longer could still show a fault. One that is Black ends the search.
func (w *watch) open() bool {
	found, before := w.judge(), w.history()
	if w.ownBlack || found.state() == probe.Black {
		return false
	}
	everyoneSilent := w.last[apiservers].silent() || w.total == nil && w.last[leaders].silent()
	questions := []struct {
		open     bool
		patience time.Duration
	}{
		{!w.stored && !w.anyRenewed() && w.anyHolders() && (everyoneSilent || w.writesFail() || w.worthAWait(before.failedWrites, before.writes)), LongestWatch},
		{w.oneLook && !w.sawStall() && w.suspectsStalls(), LongestWatch},
		{w.awaitsDeniedHolder(), LongestWatch},
		{w.stopped() != 0 && (w.deniedLately || before.deniedLeaseWrites > 0 && len(before.denials) > 0), retryWatch},
		{w.deniedAndSilent() && w.total != nil && w.total.deniedLeaseWrites > 0, LongestWatch},
		{w.stopped() != 0 && before.expired > 0 && !w.sawExpired(), retryWatch},
		{w.suspectsALevel() && len(w.fullLevels()) == 0 && w.stopped() != 0, retryWatch},
		// A renewal that queues is counted only once its holder has given up on it.
		{slices.ContainsFunc(w.fullLevels(), func(name string) bool { return w.mayStarve(name) != 0 }), LongestWatch},
		{w.suspectsALevel() && w.during == nil, 2 * glance},
	}
	for _, q := range questions {
		if q.open && w.lasted < q.patience {
			return true
		}
	}
	return false
}

// A verdict is what a watch adds to the result of our own renewal.
type verdict struct {
	faults   []evidence.Fault
	warnings []string
	// onlyUs is set if the policy that denies our renewal lets those of others pass.
	onlyUs bool
}

func (v verdict) state() probe.State {
	state := probe.Up
	for _, f := range v.faults {
		if !f.Degraded {
			return probe.Black
		}
		state = probe.Degraded
	}
	return state
}

// amend never makes an Unknown result a working one, since that would end holds.
func (v verdict) amend(result probe.Result) probe.Result {
	if v.onlyUs {
		result.Evidence.Faults = nil
		result.Message += ", but not those of others"
	}
	state := v.state()
	if state == probe.Black && result.State != probe.Black || state == probe.Degraded && result.State == probe.Up {
		worst := v.faults[slices.IndexFunc(v.faults, func(f evidence.Fault) bool { return f.Degraded == (state == probe.Degraded) })]
		result = probe.Result{State: state, Reason: worst.Reason, Message: worst.Summary}
	}
	result.Evidence.Faults = slices.Concat(v.faults, result.Evidence.Faults)
	return result
}

func (w *watch) judge() (v verdict) {
	w.judgeDenials(&v)
	w.judgeStorage(&v)
	w.judgeLevels(&v)
	w.judgeCertificates(&v)
	return v
}

func (w *watch) sawExpired() bool {
	return w.rise().expired > 0 || w.recent != nil && w.recent.expired > 0
}

// judgeCertificates makes no fault of a stray client: anyone can show the apiserver an old certificate.
func (w *watch) judgeCertificates(v *verdict) {
	const counted = " (apiserver_client_certificate_expiration_seconds)"
	switch before := w.history(); {
	case (w.sawExpired() || w.expiredLately) && w.stopped() != 0:
		v.faults = append(v.faults, evidence.Fault{
			Subject: evidence.Subject{Kind: evidence.Credential}, Reason: probe.ReasonClientCertificateExpired, Degraded: true,
			Summary: "a client's certificate has expired", Stops: w.stopped(),
			Details: []string{"the apiserver keeps being shown an expired certificate" + counted},
		})
	case w.sawExpired() || w.expiredLately:
		v.warnings = append(v.warnings, "a client keeps showing the apiserver an expired certificate"+counted)
	case w.worthAWait(before.expired, before.certificates):
		v.warnings = append(v.warnings, fmt.Sprintf("the apiserver has been shown an expired client certificate %.0f times since it started", before.expired))
	}
}
