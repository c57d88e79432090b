package webhook

import (
	"slices"
	"sync"
	"time"
)

// ShortestTimeout is the least that a webhook can have. A quicker reply waited for none.
const ShortestTimeout = time.Second

// An Outcome is what became of a request.
type Outcome int

// The outcomes. A reply names a webhook only in the last three.
const (
	// Inconclusive is a list that worked, or a refusal that may have come before any webhook.
	Inconclusive Outcome = iota
	// NotGranted is the authorizer's refusal, which does come before them.
	NotGranted
	PassedMutating
	PassedValidating
	PassedAll
	Denied
	CallFailed
	ConversionFailed
)

// A Reply is what the apiserver's answer to a request says of webhooks.
type Reply struct {
	Outcome Outcome
	// Webhook is the name of the admission webhook that denied it, or could not be called.
	Webhook string
	// PostedTo is the URL of a failed call, if the reply has it. It may hold a token, so it is never shown.
	PostedTo string
	// Fault and Cause say how a call or a conversion failed.
	Fault Fault
	Cause string
	// Declined is set if a conversion failed by the webhook's own choice, in a well-formed answer.
	Declined bool
}

// NamesAWebhook is true even of one that was registered after we listed them.
func (r Reply) NamesAWebhook() bool {
	return r.Outcome == Denied || r.Outcome == CallFailed || r.Outcome == ConversionFailed
}

// Passed reports whether a reply that names no webhook shows that the request got through a phase.
func (r Reply) Passed(phase Phase) bool {
	return r.Outcome == PassedAll || r.Outcome == PassedValidating && phase <= Validating || r.Outcome == PassedMutating && phase == Mutating
}

// An Exchange is a request that was sent, and its reply.
type Exchange struct {
	Attributes
	Reply
	Took time.Duration
}

// An Inference is what one round of dry runs shows so far. It is safe for concurrent use.
type Inference struct {
	cluster *Cluster

	mu        sync.Mutex
	known     map[*Hook]*knowledge
	exchanges []Exchange
}

// NewInference knows nothing yet of the cluster's webhooks.
func NewInference(cluster *Cluster) *Inference {
	in := &Inference{cluster: cluster, known: map[*Hook]*knowledge{}}
	for i, h := range cluster.Hooks {
		in.known[h] = &knowledge{Status: Status{Hook: h}, position: i}
	}
	return in
}

// Record draws from a reply what it shows of every webhook.
func (in *Inference) Record(e Exchange) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.exchanges = append(in.exchanges, e)
	stopper := in.stopper(e)
	for _, h := range in.cluster.Hooks {
		if h != stopper && h.MayReach(e.Attributes) {
			in.recordBystander(in.known[h], e, stopper)
		}
	}
	if stopper != nil {
		in.recordStopper(in.known[stopper], e)
	}
}

// recordBystander is for a webhook that the request may reach, and that the reply does not name.
func (in *Inference) recordBystander(known *knowledge, e Exchange, stopper *Hook) {
	h := known.Hook
	if stopper != nil && in.known[stopper].hides(known) {
		known.hiddenBy = stopper
		return
	}
	stoppedLater := stopper != nil && e.Verb != List
	if gotPast := stoppedLater || e.Passed(h.Phase); !gotPast || h.reach(e.Attributes) != Surely {
		return
	}
	known.passed, known.quick = true, known.quick || e.Took < h.Timeout
	if !h.FailOpen && !known.settled() {
		known.Health = Alive
	}
}

func (in *Inference) recordStopper(known *knowledge, e Exchange) {
	switch {
	case e.Outcome == CallFailed:
		in.blame(in.candidates(e), e.Fault, e.Cause)
	case e.Outcome == ConversionFailed && e.Declined && e.Verb == Create:
		// It may be right to refuse an object that we made up. Real ones are tried next.
		known.Detail = "it would not convert our sample: " + e.Cause
	case e.Outcome == ConversionFailed:
		known.Health, known.Fault, known.Detail = Broken, e.Fault, e.Cause
	case known.Health != Broken:
		known.Health = Alive // to deny is to answer
	}
}

// stopper returns the webhook that a reply names. It is nil, though one is named, if that was registered just now.
func (in *Inference) stopper(e Exchange) *Hook {
	if candidates := in.candidates(e); len(candidates) > 0 {
		return candidates[0]
	}
	return nil
}

// stoppedAtValidating reports whether the apiserver called all the validating webhooks of a request, and one refused it.
func (in *Inference) stoppedAtValidating(e Exchange) bool {
	stopper := in.stopper(e)
	return stopper != nil && stopper.Phase == Validating
}

// Note says why h has not been exercised so far.
func (in *Inference) Note(h *Hook, why string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if known := in.known[h]; !known.settled() {
		known.Detail = why
	}
}

// Done reports whether no further request would show more of h.
func (in *Inference) Done(h *Hook) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.known[h].settled() || in.known[h].passed
}

// Obstructed reports whether a route is known to end at a dead webhook before h, or to wait for one that hangs.
// It notes that h is hidden then.
func (in *Inference) Obstructed(h *Hook, route Attributes) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	known := in.known[h]
	for _, other := range in.cluster.Hooks {
		dead := in.known[other]
		if !dead.surelyBroken() || other.reach(route) != Surely {
			continue
		}
		// A request is of use even if one that is called together with h fails at once, until that has hidden h.
		isStillOfUse := dead.isCalledWith(known) && known.hiddenBy == nil
		if dead.Fault == Hanging || dead.hides(known) && !isStillOfUse {
			known.hiddenBy = other
			return true
		}
	}
	return false
}

// WorthRepeating reports whether the same request again may name one of some webhooks that are in doubt. If a
// validating webhook stopped it at once, the reply names whichever of them failed first, which varies.
func (in *Inference) WorthRepeating(e Exchange, wanted []*Hook) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	mayBeNamedNext := func(h *Hook) bool {
		return h.Phase == Validating && !h.FailOpen && in.known[h].vague() && h.reach(e.Attributes) == Surely
	}
	return in.stoppedAtValidating(e) && e.Took < ShortestTimeout && slices.ContainsFunc(wanted, mayBeNamedNext)
}
