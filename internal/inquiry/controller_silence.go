package inquiry

import (
	"cmp"
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// A silence is what the looks have learned since a controller last renewed its Lease.
type silence struct {
	others *renewals
	// shared is set while it has a cause outside the controller.
	shared bool
	// unread and uncounted are set if the last look lost a request for Leases, or for the metrics.
	unread, uncounted bool
	// refusals is the apiserver's count of them, which has not risen since refusedAt.
	refusals  float64
	refusedAt time.Time
}

// judgeSilence asks whether the controller's silence has a cause outside it. A doubt bars a restart as a cause does,
// but earns the controller no more time.
func (p *controller) judgeSilence(ctx context.Context, result probe.Result) probe.Result {
	s := &p.silence
	others, w, doubt := p.lookAround(ctx)
	wasUnread := s.unread
	s.unread = w.unread != nil && !apierrors.IsForbidden(w.unread)
	switch {
	case others.Evidence.SharedCause != "":
		s.shared = true
	case s.unread:
		// One request of ours that fails is no outage.
		s.shared, others.Evidence.SharedCause = s.shared || wasUnread, "Leases cannot be read: "+kube.Describe(w.unread)
	case s.shared, w.first[apiservers].silent() && w.renewed(apiservers):
		s.shared = false
		p.Excuse(time.Now())
		return probe.Result{Reason: probe.ReasonAwaitingRenewal, Message: "giving it time to renew its Lease"}
	default:
		// The cause may have ended while we looked.
		ctx, cancel := context.WithTimeout(ctx, p.opts.Timeout)
		defer cancel()
		if result = p.Excuser.Probe(ctx); result.State != probe.Black {
			return result
		}
		others.Evidence.SharedCause = doubt
	}
	result.Evidence, result.Warnings = others.Evidence, append(result.Warnings, others.Warnings...)
	return result
}

// lookAround tries the controller's renewal, and watches those of others.
func (p *controller) lookAround(ctx context.Context) (others probe.Result, w watch, doubt string) {
	read, cancel := context.WithTimeout(kube.Urgent(ctx), p.opts.Timeout)
	defer cancel()
	lease, err := kube.Get[coordinationv1.Lease](read, p.conn.Racing(), p.path)
	if err != nil {
		return others, watch{unread: err}, ""
	}
	const renewal = "a dry run of its renewal"
	tried := tryRenewal(ctx, p.conn, &lease, leaseTimeout)
	if tried.blocked != "" {
		others.Evidence.SharedCause = renewal + " " + tried.blocked
		return others, w, ""
	}
	s := &p.silence
	// A restart follows the first Black, so no later look can make up for this one.
	s.others = cmp.Or(s.others, &renewals{
		own: Func(func(context.Context) probe.Result { return probe.Result{} }), conn: p.conn, Options: Options{Timeout: p.opts.Timeout, OneLook: true},
	})
	if p.name == "" {
		s.others.addOn = &lease
	}
	began := time.Now()
	others, w = s.others.look(ctx)
	w.unread, doubt = cmp.Or(w.unread, tried.lost), s.doubt(&w, &lease, began)
	switch {
	case others.State == probe.Black:
		others.Evidence.SharedCause = others.Message
	// Many a policy keeps all but the holder off a Lease. Only the counts of a sole apiserver show that this is one.
	case tried.denied && (w.total == nil || w.last[apiservers].count != 1):
		others.Evidence.SharedCause = tried.denier.fault(renewal).Summary
	}
	return others, w, doubt
}

// doubt says why a watch that found no cause is not enough. A holder that is refused may ask less often than a watch
// lasts, so the count of refusals must stand still for as long as its Lease does.
func (s *silence) doubt(w *watch, lease *coordinationv1.Lease, began time.Time) string {
	newlyUncounted := w.uncounted && !s.uncounted
	s.uncounted = w.uncounted
	if w.total != nil && w.refusals(w.total) != s.refusals {
		s.refusals, s.refusedAt = w.refusals(w.total), began
	}
	retry := LongestWatch
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		retry = min(time.Duration(*seconds)*time.Second, memory)
	}
	switch {
	case w.refusals(w.rise()) > 0 || s.refusals > 0 && time.Since(s.refusedAt) < retry:
		return "the apiserver has refused requests for Leases, and may still be refusing its renewals"
	case newlyUncounted:
		return "the apiserver's metrics could not be read"
	}
	return ""
}

// refusals counts the refused requests for Leases that may have been the silent controller's.
func (w *watch) refusals(c *counters) (n float64) {
	if len(c.denials) > 0 {
		n += c.deniedLeaseWrites
	}
	// Most webhooks leave out kube-system, and one that fails there silences both leaders.
	if c.failedCalls > 0 && (w.ofAddOn || w.last[leaders].overdue > 1) {
		n += c.failedLeaseWrites
	}
	if w.ofAddOn {
		n += c.throttledLeases
	}
	return n
}
