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

// judgeSilence asks whether the controller's silence has a cause outside it.
func (p *controller) judgeSilence(ctx context.Context, result probe.Result) probe.Result {
	others, w := p.lookAround(ctx)
	wasUnread := p.unread
	p.unread = w.unread != nil && !apierrors.IsForbidden(w.unread)
	switch {
	case others.Evidence.SharedCause != "":
		p.shared = true
	case p.unread:
		// One request of ours that fails is no outage, and earns it no more time.
		p.shared, others.Evidence.SharedCause = p.shared || wasUnread, "Leases cannot be read: "+kube.Describe(w.unread)
	case p.shared, w.first[apiservers].silent() && w.renewed(apiservers):
		p.shared = false
		p.Excuse(time.Now())
		return probe.Result{Reason: probe.ReasonAwaitingRenewal, Message: "giving it time to renew its Lease"}
	default:
		// The cause may have ended while we looked.
		ctx, cancel := context.WithTimeout(ctx, p.opts.Timeout)
		defer cancel()
		if result = p.Excuser.Probe(ctx); result.State != probe.Black {
			return result
		}
	}
	result.Evidence, result.Warnings = others.Evidence, append(result.Warnings, others.Warnings...)
	return result
}

// lookAround tries the controller's renewal. It also watches those of others, unless leaseRenewal does so for it.
func (p *controller) lookAround(ctx context.Context) (others probe.Result, w watch) {
	read, cancel := context.WithTimeout(kube.Urgent(ctx), p.opts.Timeout)
	defer cancel()
	lease, err := kube.Get[coordinationv1.Lease](read, p.conn.Racing(), p.path)
	if err != nil {
		return others, watch{unread: err}
	}
	var cause string
	if blocked := tryRenewal(ctx, p.conn, &lease, leaseTimeout).blocked; blocked != "" {
		cause = "a dry run of its renewal " + blocked
	} else if p.alone || p.name == "" {
		// A restart follows the first Black, so no later look can make up for this one.
		p.others = cmp.Or(p.others, &renewals{
			own: Func(func(context.Context) probe.Result { return probe.Result{} }), conn: p.conn, Options: Options{Timeout: p.opts.Timeout, OneLook: true},
		})
		if p.name == "" {
			p.others.addOn = &lease
		}
		if others, w = p.others.look(ctx); others.State == probe.Black {
			cause = others.Message
		}
	}
	others.Evidence.SharedCause = cause
	return others, w
}
