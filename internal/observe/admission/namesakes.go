package admission

import (
	"bytes"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"

	"k8s.io/utils/ptr"
)

// A webhook's name is unique only within its configuration, and the apiserver's replies and metrics give no more than
// the name. This file tells namesakes apart.

var postedURL = regexp.MustCompile(`^Post "([^"\\]*)": `)

// candidates returns the webhooks that a reply may mean by a name, in the order of calling.
func (r *round) candidates(e exchange, name string) (found []*Hook) {
	_, detail, failed := failure(e.err)
	for _, h := range r.hooks {
		if h.Name == name && h.Phase != Conversion && (!failed || !h.FailOpen) {
			found = append(found, h)
		}
	}
	if posted := postedURL.FindStringSubmatch(detail); posted != nil {
		found = prefer(found, func(h *Hook) bool { return h.endpoint() == endpointOf(posted[1]) })
	}
	return prefer(found, func(h *Hook) bool { return h.reach(e.attributes) != never })
}

// prefer returns the webhooks that fit, or all if none does: our lists may be older than the apiserver's.
func prefer(hooks []*Hook, fits func(*Hook) bool) []*Hook {
	if fitting := slices.DeleteFunc(slices.Clone(hooks), func(h *Hook) bool { return !fits(h) }); len(fitting) > 0 {
		return fitting
	}
	return hooks
}

// endpoint is the host and path that the apiserver posts to. The path may hold a token, so it is never shown.
func (h *Hook) endpoint() string {
	if s := h.client.Service; s != nil {
		return path.Join(fmt.Sprintf("%s.%s.svc:%d", s.Name, s.Namespace, ptr.Deref(s.Port, 443)), ptr.Deref(s.Path, ""))
	}
	return endpointOf(ptr.Deref(h.client.URL, ""))
}

func endpointOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return address
	}
	return path.Join(parsed.Host, parsed.Path)
}

// failsLike reports whether a call of h must fail as one of other did.
func (h *Hook) failsLike(other *Hook, fault Fault) bool {
	switch {
	case h.endpoint() != other.endpoint():
		return false
	case fault == BadTLS:
		return bytes.Equal(h.client.CABundle, other.client.CABundle)
	case fault == Hanging:
		return h.timeout == other.timeout
	}
	return true
}

// blame notes that a call of one of the candidates failed.
func (r *round) blame(candidates []*Hook, fault Fault, cause string) {
	unsure := slices.ContainsFunc(candidates, func(h *Hook) bool { return !h.failsLike(candidates[0], fault) })
	if unsure {
		candidates = prefer(candidates, func(h *Hook) bool { return r.known[h].Health != Alive })
	}
	for _, h := range candidates {
		if known := r.known[h]; !unsure || known.Health != Broken {
			known.Health, known.Fault, known.Detail, known.Unsure = Broken, fault, cause, unsure
		}
	}
}

func (r *round) namesakesOf(h *Hook) []*Hook {
	return slices.DeleteFunc(slices.Clone(r.hooks), func(other *Hook) bool { return other == h || other.Name != h.Name || other.Phase == Conversion })
}

func (r *round) sharesCounters(h *Hook) bool {
	return slices.ContainsFunc(r.namesakesOf(h), func(other *Hook) bool { return other.Phase == h.Phase })
}

// inferFromSharedCounters reads counts that are the sum over h and its namesakes. It settles only a webhook that we
// know was called: the apiserver calls all validating webhooks, and waits for them, even if one fails.
func (r *round) inferFromSharedCounters(h *Hook, seen calls) {
	called := h.Phase == Validating && slices.ContainsFunc(r.exchanges, func(e exchange) bool {
		stopper, _ := r.stopper(e)
		return stopper != nil && stopper.Phase == Validating && h.reach(e.attributes) == surely
	})
	onlyOneThatCanAnswer := !slices.ContainsFunc(r.namesakesOf(h), func(other *Hook) bool {
		return other.Phase == h.Phase && !r.known[other].surelyBroken()
	})
	switch {
	case called && seen.answered == 0 && seen.failed > 0:
		r.known[h].blameByCount()
	case called && seen.answered > 0 && onlyOneThatCanAnswer:
		r.known[h].Health = Alive
	}
}

func (e *knowledge) surelyBroken() bool { return e.Health == Broken && !e.Unsure }

// settleNamesakes decides what it can of the failed calls that fitted several webhooks.
func (r *round) settleNamesakes() {
	for _, h := range r.hooks {
		known := r.known[h]
		if known.Health != Broken || !known.Unsure {
			known.Unsure = false
			continue
		}
		others := r.namesakesOf(h)
		culprit := slices.IndexFunc(others, func(other *Hook) bool { return !other.FailOpen && r.known[other].surelyBroken() })
		switch {
		case culprit >= 0:
			known.Health, known.Unsure, known.hiddenBy = NotExercised, false, others[culprit]
		case slices.ContainsFunc(others, func(other *Hook) bool { return !other.FailOpen && r.known[other].Health == Broken }):
			known.Detail = "this or another webhook of its name: " + known.Detail
		default:
			known.Unsure = false // the others have answered
		}
	}
}
