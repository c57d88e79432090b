package admission

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// This file settles the webhooks that no reply named: those that fail open, and those hidden by another.

const (
	maxRepeats = 24
	// A denial may come every round, and a dead webhook nearly always fails before a live one has answered.
	maxRepeatsOfDenial = 2
	repeatBudget       = 750 * time.Millisecond
)

// vague reports whether we have yet to learn if the webhook is broken, or how.
func (e *knowledge) vague() bool { return !e.settled() || e.Health == Broken && e.Fault == Failing }

// inferFromCounters reads what the apiserver counted while we sent our requests.
func (r *round) inferFromCounters(before, after counters) {
	for _, h := range r.hooks {
		known, seen := r.known[h], after.since(before, h)
		switch {
		case known.settled():
		case r.sharesCounters(h):
			r.inferFromSharedCounters(h, seen)
		case seen.answered > 0 && seen.answered >= seen.failed:
			known.Health = Alive
		// Black leads to action, so a webhook that fails closed and answered anyone is not blamed on a count alone.
		case seen.failed > 0 && (h.FailOpen || seen.answered == 0):
			known.blameByCount()
		}
	}
}

// blameByCount keeps what a reply has said of the fault.
func (e *knowledge) blameByCount() {
	if e.Health != Broken {
		e.Fault, e.Detail = Failing, "the apiserver's metrics count failed calls"
	}
	e.Health, e.Unsure = Broken, false
}

// repeat sends again the requests that a validating webhook stopped at once. The reply names whichever of them failed
// first, which varies.
func (r *round) repeat(ctx context.Context, wanted []*Hook) {
	ctx, cancel := context.WithTimeout(ctx, repeatBudget)
	defer cancel()
	for _, e := range slices.Clone(r.exchanges) {
		if stopper, _ := r.stopper(e); stopper == nil || stopper.Phase != Validating || e.took >= slow {
			continue
		}
		inDoubt := func(h *Hook) bool {
			return h.Phase == Validating && !h.FailOpen && r.known[h].vague() && h.reach(e.attributes) == surely
		}
		left := maxRepeats
		if _, denied := Denial(e.err); denied {
			left = maxRepeatsOfDenial
		}
		for ; left > 0 && ctx.Err() == nil && slices.ContainsFunc(wanted, inDoubt); left-- {
			r.exchange(ctx, e.request)
		}
	}
}

// service is the state of a webhook's Service.
type service struct {
	missing, noEndpoints bool
	selector             labels.Set
}

// serviceOf returns the zero value for a webhook with a URL, and for a Service that we cannot read.
func (r *round) serviceOf(ctx context.Context, h *Hook) service {
	ref := h.client.Service
	if ref == nil {
		return service{}
	}
	state, _ := r.services.get([2]string{ref.Namespace, ref.Name}, func() (service, error) {
		found, err := kube.Get[corev1.Service](ctx, r.conn, kube.Services.Path(ref.Namespace, ref.Name))
		if err != nil || found.Spec.Type == corev1.ServiceTypeExternalName {
			return service{missing: apierrors.IsNotFound(err)}, nil
		}
		ready := false
		query := kube.Query{Resource: kube.EndpointSlices, Namespace: ref.Namespace, Labels: discoveryv1.LabelServiceName + "=" + ref.Name}
		_, err = kube.ListBuiltIn(ctx, r.conn, query, func(slice *discoveryv1.EndpointSlice) {
			ready = ready || slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
		})
		return service{noEndpoints: err == nil && !ready, selector: found.Spec.Selector}, nil
	})
	return state
}

// inferFromService blames a webhook that has nothing behind it.
func (r *round) inferFromService(ctx context.Context, h *Hook) {
	if !r.known[h].vague() {
		return
	}
	switch state := r.serviceOf(ctx, h); {
	case state.missing:
		r.inferBroken(h, NoService, h.Backend().String()+" does not exist")
	case state.noEndpoints:
		r.inferBroken(h, NoEndpoints, h.Backend().String()+" has no ready endpoint")
	}
}

// inferFromSiblings blames a webhook whose listener another has found dead.
func (r *round) inferFromSiblings(h *Hook) {
	for _, other := range r.hooks {
		seen := r.known[other]
		if r.known[h].vague() && seen.Health == Broken && !seen.Unsure && h.sameListener(other) &&
			(slices.Contains([]Fault{Refused, NoService, NoEndpoints, NoTunnel}, seen.Fault) || seen.Fault == BadTLS && bytes.Equal(h.client.CABundle, other.client.CABundle)) {
			r.inferBroken(h, seen.Fault, seen.Detail)
		}
	}
}

// inferBroken blames a webhook that no call of ours was seen to fail on.
func (r *round) inferBroken(h *Hook, fault Fault, detail string) {
	known := r.known[h]
	known.Idle = known.Health != Broken && !r.inUse(h)
	known.Health, known.Fault, known.Detail, known.Unsure = Broken, fault, detail, false
}

// inferFromLatency finds the webhook behind a reply that took a whole timeout.
func (r *round) inferFromLatency() {
	for _, e := range r.exchanges {
		var failing, open []*knowledge
		explained := false
		for _, h := range r.hooks {
			known := r.known[h]
			switch {
			case h.timeout > e.took || known.quick || h.reach(e.attributes) == never:
			case !known.vague():
				explained = explained || known.Health == Broken && known.Fault == Hanging
			case known.Health == Broken:
				failing = append(failing, known)
			case h.FailOpen && known.passed:
				open = append(open, known)
			}
		}
		suspects := failing
		if len(suspects) == 0 {
			suspects = open
		}
		for _, known := range suspects {
			switch {
			case explained:
			case len(suspects) == 1:
				known.Health, known.Fault = Broken, Hanging
				known.Detail = fmt.Sprintf("a dry run waited out its timeout of %s", known.Hook.timeout)
			case known.Health != Broken:
				known.Health = Suspect
			}
		}
	}
}
