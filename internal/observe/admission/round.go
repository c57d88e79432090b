package admission

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

const (
	// maxAttempts bounds the routes tried for one webhook, and maxGuesses those that went well but may have missed it.
	maxAttempts = 16
	maxGuesses  = 3

	// maxRepeats bounds how often one request is sent again, in case its reply names another webhook.
	maxRepeats = 24
	// A denial may come every round, and a dead webhook nearly always fails before a live one has answered.
	maxRepeatsOfDenial = 2
	repeatBudget       = 750 * time.Millisecond
)

// A round is one look at every webhook.
type round struct {
	cluster
	conn        *kube.Connection
	readTimeout time.Duration
	hurried     bool
	// pastBypasses is set if the dry runs ask to skip bypassed webhooks.
	pastBypasses bool

	pages     memo[pageQuery, []json.RawMessage]
	replies   memo[string, exchange]
	inference *webhook.Inference

	mu   sync.Mutex
	sent []exchange
}

// pursue sends requests until one shows how h fares, or there are no more worth sending. It returns a request that we
// could not make, if there was one: the one that made us give up, or else the first.
func (r *round) pursue(ctx context.Context, h *webhook.Hook) (obstacle *ReadError) {
	if h.SideEffects {
		r.inference.Note(h, "it declares side effects, so the apiserver keeps dry runs from it")
		return nil
	}
	routes := r.routes(h)
	r.inference.Note(h, r.whyUnreached(h, routes))
	p := pursuit{round: r, hook: h}
	for _, route := range routes {
		if p.isOver() || ctx.Err() != nil {
			break
		}
		if !r.inference.Obstructed(h, route) {
			p.take(ctx, route)
		}
	}
	return p.obstacle
}

func (r *round) whyUnreached(h *webhook.Hook, routes []webhook.Attributes) string {
	switch {
	case len(routes) > 0:
		return "it sees only updates, and there is no object to try one on"
	case h.Phase == webhook.Conversion:
		return "only the stored version is served"
	case len(r.namespacesFor(h)) == 0:
		return "its namespaceSelector matches no namespace"
	}
	return "its rules match nothing that is safe to send, such as DELETE, CONNECT, an aggregated API or a kind that is not served"
}

// A pursuit is the requests that a round sends for one webhook.
type pursuit struct {
	*round
	hook              *webhook.Hook
	attempts, guesses int
	obstacle          *ReadError
	gaveUp            bool
}

func (p *pursuit) isOver() bool {
	return p.gaveUp || p.attempts >= maxAttempts || p.guesses >= maxGuesses || p.inference.Done(p.hook)
}

// take tries a route, with the next object for as long as the apiserver finds fault with the last.
func (p *pursuit) take(ctx context.Context, route webhook.Attributes) {
	for req, failed := range p.requests(ctx, p.hook, route) {
		p.attempts++
		if failed != nil {
			p.turnedAway(failed)
			return
		}
		e := p.once(ctx, req)
		p.explain(e)
		if p.hurried && p.mayHaveWaited(e) {
			p.gaveUp = true
		}
		if e.err == nil {
			p.guesses++
		}
		if p.gaveUp || p.inference.Done(p.hook) || !e.objected() {
			return
		}
	}
}

// explain notes why an exchange may have left the webhook in doubt.
func (p *pursuit) explain(e exchange) {
	h := p.hook
	switch {
	case e.NamesAWebhook(), e.Verb == webhook.List && e.err == nil:
	case e.Passed(h.Phase) && h.Conditional:
		p.inference.Note(h, "its matchConditions may exclude our dry run")
	case e.Passed(h.Phase):
		p.inference.Note(h, "our dry run may not match its selectors")
	case e.Outcome == webhook.NotGranted, interrupted(e.err):
		p.turnedAway(&ReadError{Need: e.request.need(), Err: e.err})
	default:
		p.inference.Note(h, "the apiserver refused our dry run first: "+kube.Describe(e.err))
	}
}

// turnedAway notes a request that we could not make, and gives up if the next would fare no better.
func (p *pursuit) turnedAway(failed *ReadError) {
	p.gaveUp = interrupted(failed.Err)
	if p.obstacle == nil || p.gaveUp {
		p.obstacle = failed
	}
}

// mayHaveWaited reports whether an exchange lasted as long as the timeout of a webhook on its way.
func (r *round) mayHaveWaited(e exchange) bool {
	timedOut := func(h *webhook.Hook) bool { return h.Timeout <= e.Took }
	return e.Took > webhook.ShortestTimeout && slices.ContainsFunc(r.InTheWayOf(e.Attributes), timedOut)
}

// once sends a request unless this round has done so already.
func (r *round) once(ctx context.Context, req request) exchange {
	e, _ := r.replies.get(req.key(), func() (exchange, error) { return r.exchange(ctx, req), nil })
	return e
}

// exchange sends a request, and outwaits the webhooks on its way.
func (r *round) exchange(ctx context.Context, req request) exchange {
	var slowest, chain time.Duration
	for _, h := range r.InTheWayOf(req.Attributes) {
		slowest, chain = max(slowest, h.Timeout), chain+h.Timeout
	}
	wait := min(chain+2*margin, longestWrite)
	if r.hurried {
		wait = slowest + margin
	}
	e := req.send(ctx, r.conn, wait, r.pastBypasses)
	r.inference.Record(e.Exchange)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = append(r.sent, e)
	return e
}

// repeat sends again the requests whose reply may name another webhook next time.
func (r *round) repeat(ctx context.Context, wanted []*webhook.Hook) {
	ctx, cancel := context.WithTimeout(ctx, repeatBudget)
	defer cancel()
	for _, e := range slices.Clone(r.sent) {
		left := maxRepeats
		if e.Outcome == webhook.Denied {
			left = maxRepeatsOfDenial
		}
		for ; left > 0 && ctx.Err() == nil && r.inference.WorthRepeating(e.Exchange, wanted); left-- {
			r.exchange(ctx, e.request)
		}
	}
}
