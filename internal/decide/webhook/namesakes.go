package webhook

import "slices"

// A webhook's name is unique only within its configuration, and the apiserver's replies and metrics give no more than
// the name. This file tells namesakes apart.

// candidates returns the webhooks that a reply may mean, in the order of calling.
func (in *Inference) candidates(e Exchange) (found []*Hook) {
	for _, h := range in.cluster.Hooks {
		if e.mayMean(h) {
			found = append(found, h)
		}
	}
	if e.PostedTo != "" {
		found = prefer(found, func(h *Hook) bool { return h.endpoint() == endpointOf(e.PostedTo) })
	}
	return prefer(found, func(h *Hook) bool { return h.MayReach(e.Attributes) })
}

func (e Exchange) mayMean(h *Hook) bool {
	switch e.Outcome {
	case Denied:
		return h.Phase != Conversion && h.Name == e.Webhook
	case CallFailed:
		return h.Phase != Conversion && h.Name == e.Webhook && !h.FailOpen
	case ConversionFailed:
		return h.Phase == Conversion && h.Name == e.Resource.Resource.String()
	default:
		return false
	}
}

// prefer returns the webhooks that fit, or all if none does: our lists may be older than the apiserver's.
func prefer(hooks []*Hook, fits func(*Hook) bool) []*Hook {
	if fitting := slices.DeleteFunc(slices.Clone(hooks), func(h *Hook) bool { return !fits(h) }); len(fitting) > 0 {
		return fitting
	}
	return hooks
}

// failsLike reports whether a call of h must fail as one of other did.
func (h *Hook) failsLike(other *Hook, fault Fault) bool {
	switch {
	case h.endpoint() != other.endpoint():
		return false
	case fault == BadTLS:
		return h.sameCABundle(other)
	case fault == Hanging:
		return h.Timeout == other.Timeout
	}
	return true
}

// blame notes that a call of one of the candidates failed.
func (in *Inference) blame(candidates []*Hook, fault Fault, cause string) {
	unsure := slices.ContainsFunc(candidates, func(h *Hook) bool { return !h.failsLike(candidates[0], fault) })
	if unsure {
		candidates = prefer(candidates, func(h *Hook) bool { return in.known[h].Health != Alive })
	}
	for _, h := range candidates {
		if known := in.known[h]; !unsure || known.Health != Broken {
			known.Health, known.Fault, known.Detail, known.Unsure = Broken, fault, cause, unsure
		}
	}
}

func (in *Inference) namesakesOf(h *Hook) []*Hook {
	return slices.DeleteFunc(slices.Clone(in.cluster.Hooks), func(other *Hook) bool {
		return other == h || other.Name != h.Name || other.Phase == Conversion
	})
}

// settleNamesakes decides what it can of the failed calls that fitted several webhooks.
func (in *Inference) settleNamesakes() {
	for _, h := range in.cluster.Hooks {
		known := in.known[h]
		if known.Health != Broken || !known.Unsure {
			known.Unsure = false
			continue
		}
		// No reply names a webhook that fails open.
		rivals := slices.DeleteFunc(in.namesakesOf(h), func(other *Hook) bool { return other.FailOpen || in.known[other].Health != Broken })
		culprit := slices.IndexFunc(rivals, func(other *Hook) bool { return in.known[other].surelyBroken() })
		switch {
		case culprit >= 0:
			known.Health, known.Unsure, known.hiddenBy = NotExercised, false, rivals[culprit]
		case len(rivals) > 0:
			known.Detail = "this or another webhook of its name: " + known.Detail
		default:
			known.Unsure = false // the others have answered
		}
	}
}
