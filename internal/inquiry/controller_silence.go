package inquiry

import (
	"cmp"
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/blackwatch-dev/blackwatch/internal/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const dryRenewal = "a dry run of its renewal"

// A silence is what the looks have learned since a controller last renewed its Lease.
type silence struct {
	others *renewals
	// shared is set while it has a cause outside the controller.
	shared bool
	// unread is set if the last look lost a request for Leases.
	unread bool
	// refusals is the apiserver's count of refused requests for Leases, which has not risen since refusedAt.
	refusals  float64
	refusedAt time.Time
}

// judgeSilence asks whether the controller's silence has a cause outside it. When a cause ends, the controller gets
// its time anew. If none is found, the result says what doubt is left.
func (p *controller) judgeSilence(ctx context.Context, result probe.Result) probe.Result {
	s := &p.silence
	others, w := p.lookAround(ctx)
	wasUnread := s.unread
	s.unread = w.unread != nil
	apiserversCameBack := w.first[apiservers].silent() && w.renewed(apiservers)
	switch {
	case others.Evidence.SharedCause != "":
		s.shared = true
	case s.unread:
		// One request of ours that fails is no outage.
		s.shared = s.shared || wasUnread && !apierrors.IsForbidden(w.unread)
		others.Evidence.SharedCause = "Leases cannot be read: " + kube.Describe(w.unread)
	case s.shared, apiserversCameBack:
		s.shared = false
		p.Excuse(time.Now())
		return probe.Result{Reason: probe.ReasonAwaitingRenewal, Message: "giving it time to renew its Lease"}
	default:
		// The cause may have ended while we looked.
		if result = p.readLease(ctx); result.Reason != probe.ReasonControllerSilent {
			return result
		}
	}
	result.Evidence, result.Warnings = others.Evidence, append(result.Warnings, others.Warnings...)
	return result
}

// lookAround tries the controller's renewal, and watches those of others.
func (p *controller) lookAround(ctx context.Context) (others probe.Result, w watch) {
	read, cancel := context.WithTimeout(kube.Urgent(ctx), p.opts.Timeout)
	defer cancel()
	lease, err := kube.Get[coordinationv1.Lease](read, p.conn.Racing(), p.path)
	if err != nil {
		return others, watch{unread: err}
	}
	tried := tryRenewal(ctx, p.conn, &lease, leaseTimeout)
	if tried.blocked != "" {
		others.Evidence.SharedCause = dryRenewal + " " + tried.blocked
		return others, w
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
	w.unread = cmp.Or(w.unread, tried.lost)
	if others.State == probe.Black {
		others.Evidence.SharedCause = others.Message
	}
	s.noteRefusals(w.total, began)
	others.Evidence.Doubt = s.doubt(&w, &lease, tried, time.Now())
	return others, w
}

func (s *silence) noteRefusals(total *counters, at time.Time) {
	if total != nil && total.refusedLeases() != s.refusals {
		s.refusals, s.refusedAt = total.refusedLeases(), at
	}
}

// doubt returns no doubt only if the controller is shown to have stopped asking: there is one apiserver, and that has
// refused no request for a Lease. A dry run that passes shows less, since admission may exempt us and a priority
// level may starve only the holder.
func (s *silence) doubt(w *watch, lease *coordinationv1.Lease, tried trial, now time.Time) evidence.Doubt {
	// A holder that is refused may ask less often than a watch lasts, but not less often than its Lease does.
	longestRetry := LongestWatch
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		longestRetry = min(time.Duration(*seconds)*time.Second, memory)
	}
	refusedLately := w.rise().refusedLeases() > 0 || s.refusals > 0 && now.Sub(s.refusedAt) < longestRetry
	// Leaders that are refused exit, and ask nothing while the kubelet backs off. Two seldom wedge at once.
	bothLeadersFell := w.last[leaders].overdue > 1 && s.refusals > 0
	servers := w.last[apiservers].count

	switch {
	case w.uncounted:
		return evidence.Doubt{Why: "the apiserver's metrics could not be read"}
	case w.total == nil:
		return evidence.Doubt{Why: "only the apiserver's metrics show whether its renewals are refused: grant " + readMetrics.String()}
	case refusedLately:
		return evidence.Doubt{Why: "the apiserver has refused requests for Leases, and may still be refusing its renewals"}
	case bothLeadersFell:
		return evidence.Doubt{Why: "the apiserver has refused requests for Leases, and both " + controllerManager + " and " + scheduler + " are silent"}
	case w.sawExpired():
		return evidence.Doubt{Why: "the apiserver is being shown an expired certificate, which may be its own"}
	case servers == 1:
		// If our dry run was denied, that was by a policy that keeps all but the holder off a Lease.
		return evidence.Doubt{}
	case tried.denied:
		return evidence.Doubt{Why: tried.denier.fault(dryRenewal).Summary}
	case servers == 0:
		return refusedElsewhere(lease, "it may be refused by another apiserver, and we cannot count them: that needs their identity Leases, and list on Leases in kube-system")
	}
	return refusedElsewhere(lease, fmt.Sprintf("we see the metrics of only one of %d apiservers, and another may be refusing it", servers))
}

func refusedElsewhere(lease *coordinationv1.Lease, why string) evidence.Doubt {
	doubt := evidence.Doubt{Why: why, OnlyOtherAPIServers: true}
	if spec := lease.Spec; spec.HolderIdentity != nil && spec.RenewTime != nil {
		doubt.Holder, doubt.Renewed = *spec.HolderIdentity, spec.RenewTime.Time
	}
	return doubt
}
