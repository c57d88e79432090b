package webhook

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
)

// This file settles the webhooks that no reply named: those that fail open, and those hidden by another.

// A Service is the state of a webhook's backend. It is zero for a URL, and for a Service that was not read.
type Service struct {
	Missing, NoEndpoints bool
	Selector             labels.Set
}

// NeedsService reports whether the Service of h could change its status.
func (in *Inference) NeedsService(h *Hook) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return h.Client.Service != nil && (in.known[h].vague() || h.mayBlockItsBackend() && !h.Objects.Empty())
}

// Conclude ends the round, and returns the status of each wanted webhook. noCounters is why there are none, if so.
func (in *Inference) Conclude(wanted []*Hook, services map[*Hook]Service, noCounters error) (all []Status) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, h := range wanted {
		in.inferFromService(h, services[h])
	}
	for _, e := range in.exchanges {
		in.inferFromLatency(e)
	}
	for _, h := range wanted {
		in.inferFromSiblings(h)
	}
	in.settleNamesakes()

	for _, h := range wanted {
		status := in.known[h].conclude(noCounters)
		status.Risk = in.cluster.risk(h, services[h])
		if status.Health == Broken || status.Health == Suspect {
			status.Scope = in.cluster.scopeOf(h)
		}
		all = append(all, status)
	}
	return all
}

// inferFromService blames a webhook that has nothing behind it.
func (in *Inference) inferFromService(h *Hook, service Service) {
	switch {
	case !in.known[h].vague():
	case service.Missing:
		in.inferBroken(h, NoService, h.Backend().String()+" does not exist")
	case service.NoEndpoints:
		in.inferBroken(h, NoEndpoints, h.Backend().String()+" has no ready endpoint")
	}
}

// inferFromSiblings blames a webhook whose listener another has found dead.
func (in *Inference) inferFromSiblings(h *Hook) {
	for _, other := range in.cluster.Hooks {
		if seen := in.known[other]; in.known[h].vague() && seen.surelyBroken() && h.sharesFault(other, seen.Fault) {
			in.inferBroken(h, seen.Fault, seen.Detail)
		}
	}
}

// sharesFault reports whether a fault of another webhook must be one of h too, whatever path h is called at.
func (h *Hook) sharesFault(other *Hook, fault Fault) bool {
	switch fault {
	case Refused, NoService, NoEndpoints, NoTunnel:
		return h.sameListener(other)
	case BadTLS:
		return h.sameListener(other) && h.sameCABundle(other)
	default:
		return false
	}
}

// inferBroken blames a webhook that no call of ours was seen to fail on.
func (in *Inference) inferBroken(h *Hook, fault Fault, detail string) {
	known := in.known[h]
	known.Idle = known.Health != Broken && !in.cluster.inUse(h)
	known.Health, known.Fault, known.Detail, known.Unsure = Broken, fault, detail, false
}

// inferFromLatency finds the webhook behind a reply that took a whole timeout.
func (in *Inference) inferFromLatency(e Exchange) {
	suspects := in.mayHaveHung(e)
	if len(suspects) == 1 {
		known := suspects[0]
		known.Health, known.Fault = Broken, Hanging
		known.Detail = fmt.Sprintf("a dry run waited out its timeout of %s", known.Hook.Timeout)
		return
	}
	for _, known := range suspects {
		if known.Health != Broken {
			known.Health = Suspect
		}
	}
}

// mayHaveHung returns the webhooks that could explain how long an exchange took: those that fail in an unknown way,
// or else those that fail open. There are none if one on its way is known to hang.
func (in *Inference) mayHaveHung(e Exchange) []*knowledge {
	var failing, open []*knowledge
	for _, h := range in.cluster.InTheWayOf(e.Attributes) {
		switch known := in.known[h]; {
		case e.Took < h.Timeout, known.quick:
		case known.surelyBroken() && known.Fault == Hanging:
			return nil
		case !known.vague():
		case known.Health == Broken:
			failing = append(failing, known)
		case h.FailOpen && known.passed:
			open = append(open, known)
		}
	}
	if len(failing) > 0 {
		return failing
	}
	return open
}
