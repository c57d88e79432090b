package findings

import (
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// This file says what a probe's state means to people, where that is more than it means to a hold.

// AsReported makes a result Unknown that is Up only as far as its probe may look.
func AsReported(result verdict.Result) verdict.Result {
	if unseen := result.Evidence.Unseen; unseen != nil && result.State == model.Up {
		result.State, result.Reason, result.Message = model.Unknown, unseen.Reason, result.Message+": "+unseen.Message
	}
	return result
}

// ManyNodesDead is true of a probe whose silent nodes would have made Black, had they not been found dead.
func ManyNodesDead(state model.State, reason string) bool {
	return state == model.Degraded && reason == model.ReasonNodesNotAnswering
}

// IsOutage reports whether a probe or a finding pages, and begins an incident.
func IsOutage(state model.State, reason string) bool {
	return state == model.Black || ManyNodesDead(state, reason)
}
