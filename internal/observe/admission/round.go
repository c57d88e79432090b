package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

const (
	// maxAttempts bounds the routes tried for one webhook, and maxGuesses those that went well but may have missed it.
	maxAttempts = 16
	maxGuesses  = 3
	// slow is the shortest timeout that a webhook can have. A quicker reply waited for none.
	slow = time.Second
)

// A round is one look at every webhook.
type round struct {
	cluster
	conn        *kube.Connection
	readTimeout time.Duration
	hurried     bool
	// pastBypasses is set if the dry runs ask to skip bypassed webhooks.
	pastBypasses bool

	pages    memo[pageQuery, []json.RawMessage]
	replies  memo[string, exchange]
	services memo[[2]string, service]

	mu        sync.Mutex
	known     map[*Hook]*knowledge
	exchanges []exchange
}

// knowledge is what a round has learnt of one webhook so far.
type knowledge struct {
	Finding
	// passed is set once a request has surely been through the webhook, or past it if it fails open.
	passed bool
	// quick is set if one of those took less than its timeout.
	quick bool
	// hiddenBy is a webhook whose refusal stood in the way.
	hiddenBy *Hook
}

func (e *knowledge) settled() bool { return e.Health == Alive || e.Health == Broken && !e.Unsure }

// pursue sends requests until one shows how h fares, or there are no more worth sending.
func (r *round) pursue(ctx context.Context, h *Hook) {
	if h.sideEffects {
		r.note(h, "it declares side effects, so the apiserver keeps dry runs from it")
		return
	}
	routes := r.routes(h)
	r.note(h, r.whyUnreached(h, routes))
	attempts, guesses := 0, 0
	for _, route := range routes {
		if r.done(h) || attempts == maxAttempts || guesses == maxGuesses || ctx.Err() != nil {
			return
		}
		if r.obstructed(h, route) {
			continue
		}
		for req, failed := range r.requests(ctx, h, route) {
			attempts++
			if failed != nil {
				if r.turnedAway(h, failed) {
					return
				}
				break
			}
			e := r.once(ctx, req)
			if r.explain(h, e) || r.hurried && e.took > slow && r.mayHaveWaited(e) {
				return
			}
			if e.err == nil {
				guesses++
			}
			if r.done(h) || !e.objected() {
				break
			}
		}
	}
}

func (r *round) whyUnreached(h *Hook, routes []attributes) string {
	switch {
	case len(routes) > 0:
		return "it sees only updates, and there is no object to try one on"
	case h.Phase == Conversion:
		return "only the stored version is served"
	case len(r.namespacesFor(h)) == 0:
		return "its namespaceSelector matches no namespace"
	}
	return "its rules match nothing that is safe to send, such as DELETE, CONNECT, an aggregated API or a kind that is not served"
}

// once sends a request unless this round has done so already.
func (r *round) once(ctx context.Context, req request) exchange {
	e, _ := r.replies.get(req.key(), func() (exchange, error) { return r.exchange(ctx, req), nil })
	return e
}

// exchange sends a request, and outwaits the webhooks on its way.
func (r *round) exchange(ctx context.Context, req request) exchange {
	var slowest, chain time.Duration
	for _, h := range r.hooks {
		if h.reach(req.attributes) != never {
			slowest, chain = max(slowest, h.timeout), chain+h.timeout
		}
	}
	wait := min(chain+2*margin, longestWrite)
	if r.hurried {
		wait = slowest + margin
	}
	e := req.send(ctx, r.conn, wait, r.pastBypasses)
	r.record(e)
	return e
}

// mayHaveWaited reports whether an exchange lasted as long as the timeout of a webhook on its way.
func (r *round) mayHaveWaited(e exchange) bool {
	return slices.ContainsFunc(r.hooks, func(h *Hook) bool { return h.timeout <= e.took && h.reach(e.attributes) != never })
}

// record draws from a reply what it shows of every webhook.
func (r *round) record(e exchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exchanges = append(r.exchanges, e)
	stopper, named := r.stopper(e)
	for _, h := range r.hooks {
		reach, known := h.reach(e.attributes), r.known[h]
		switch {
		case reach == never || h == stopper:
		case stopper != nil && stopper.hides(h):
			known.hiddenBy = stopper
		case reach == surely && (stopper != nil && e.verb != list || !named && e.cleared(h.Phase)):
			known.passed, known.quick = true, known.quick || e.took < h.timeout
			if !h.FailOpen && !known.settled() {
				known.Health = Alive
			}
		}
	}
	if stopper == nil {
		return
	}
	known := r.known[stopper]
	_, detail, failed := failure(e.err)
	if stopper.Phase == Conversion {
		detail, failed = conversionFailure(e.err)
	}
	fault, cause := classify(detail)
	switch {
	case !failed:
		if known.Health != Broken {
			known.Health = Alive
		}
	case stopper.Phase == Conversion && e.verb == create && fault == BadReply && !garbled(cause):
		// It may be right to refuse an object that we made up. Real ones are tried next.
		known.Detail = "it would not convert our sample: " + cause
	case stopper.Phase == Conversion:
		known.Health, known.Fault, known.Detail = Broken, fault, cause
	default:
		r.blame(r.candidates(e, stopper.Name), fault, cause)
	}
}

// stopper returns the webhook that a reply names. It is nil, though one is named, if that was registered just now.
func (r *round) stopper(e exchange) (stopper *Hook, named bool) {
	name, failed := FailedCall(e.err)
	if !failed {
		name, named = Denial(e.err)
	}
	if _, ok := conversionFailure(e.err); ok {
		return r.definitions[e.resource.Resource.String()].conversion, true
	}
	if candidates := r.candidates(e, name); len(candidates) > 0 {
		stopper = candidates[0]
	}
	return stopper, named || failed
}

// explain notes why an exchange left h in doubt, and reports whether to give up.
func (r *round) explain(h *Hook, e exchange) (stop bool) {
	if _, named := r.stopper(e); named {
		return false
	}
	switch {
	case e.verb == list && e.err == nil:
	case e.cleared(h.Phase) && h.conditional:
		r.note(h, "its matchConditions may exclude our dry run")
	case e.cleared(h.Phase):
		r.note(h, "our dry run may not match its selectors")
	case NotGranted(e.err) || interrupted(e.err):
		return r.turnedAway(h, &ReadError{Need: e.need(), Err: e.err})
	default:
		r.note(h, fmt.Sprintf("the apiserver refused our dry run first: %s", kube.Describe(e.err)))
	}
	return false
}

func (r *round) note(h *Hook, why string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.known[h]; !known.settled() {
		known.Detail = why
	}
}

// turnedAway notes a request that we could not make, and reports whether the next would fare no better.
func (r *round) turnedAway(h *Hook, failed *ReadError) (stop bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stop = interrupted(failed.Err)
	if known := r.known[h]; known.Obstacle == nil || stop {
		known.Obstacle = failed
	}
	return stop
}

func (r *round) done(h *Hook) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.known[h].settled() || r.known[h].passed
}

// obstructed reports whether a route is known to end at a dead webhook before h, or to wait for one that hangs.
func (r *round) obstructed(h *Hook, route attributes) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, other := range r.hooks {
		known := r.known[other]
		if known.Health != Broken || known.Unsure || other.reach(route) != surely {
			continue
		}
		// Validating webhooks are called together, so a request is still of use when one of them fails at once.
		together := other.Phase == Validating && h.Phase == Validating && r.known[h].hiddenBy == nil
		if known.Fault == Hanging || other.hides(h) && !together {
			r.known[h].hiddenBy = other
			return true
		}
	}
	return false
}
