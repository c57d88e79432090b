package webhook

import "slices"

// Calls are what an apiserver counted under a webhook's name and phase during a round, everyone's requests included.
type Calls struct{ Answered, Failed float64 }

// NeedsCounters reports whether h is in doubt although a request of ours may have reached it.
func (in *Inference) NeedsCounters(h *Hook) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	mayHaveReached := func(e Exchange) bool { return h.MayReach(e.Attributes) && e.Outcome != NotGranted }
	return h.Phase != Conversion && !in.known[h].settled() && slices.ContainsFunc(in.exchanges, mayHaveReached)
}

// RecordCounters settles what it can of the webhooks that are in doubt.
func (in *Inference) RecordCounters(calls map[*Hook]Calls) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, h := range in.cluster.Hooks {
		if in.known[h].settled() {
			continue
		}
		if sharers := in.sharingCountersWith(h); len(sharers) > 0 {
			in.recordSharedCounters(h, sharers, calls[h])
		} else {
			in.known[h].recordOwnCounters(calls[h])
		}
	}
}

func (k *knowledge) recordOwnCounters(seen Calls) {
	switch {
	case seen.Answered > 0 && seen.Answered >= seen.Failed:
		k.Health = Alive
	// Black leads to action, so a webhook that fails closed and answered anyone is not blamed on a count alone.
	case seen.Failed > 0 && (k.Hook.FailOpen || seen.Answered == 0):
		k.blameByCount()
	}
}

func (in *Inference) sharingCountersWith(h *Hook) []*Hook {
	return slices.DeleteFunc(in.namesakesOf(h), func(other *Hook) bool { return other.Phase != h.Phase })
}

// recordSharedCounters reads counts that are the sum over h and its namesakes. It settles only a webhook that we
// know was called: the apiserver calls all validating webhooks, and waits for them, even if one fails.
func (in *Inference) recordSharedCounters(h *Hook, sharers []*Hook, seen Calls) {
	wasCalled := h.Phase == Validating && slices.ContainsFunc(in.exchanges, func(e Exchange) bool {
		return in.stoppedAtValidating(e) && h.reach(e.Attributes) == Surely
	})
	anotherCanAnswer := slices.ContainsFunc(sharers, func(other *Hook) bool { return !in.known[other].surelyBroken() })
	switch {
	case !wasCalled:
	case seen.Answered == 0 && seen.Failed > 0:
		in.known[h].blameByCount()
	case seen.Answered > 0 && !anotherCanAnswer:
		in.known[h].Health = Alive
	}
}

// blameByCount keeps what a reply has said of the fault.
func (k *knowledge) blameByCount() {
	if k.Health != Broken {
		k.Fault, k.Detail = Failing, "the apiserver's metrics count failed calls"
	}
	k.Health, k.Unsure = Broken, false
}

// MissesCounters reports whether h needs the apiserver's counters, and its status will not say so.
func (in *Inference) MissesCounters(h *Hook) bool { return in.NeedsCounters(h) && !in.Done(h) }
