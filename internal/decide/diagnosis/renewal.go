package diagnosis

import (
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// AmendRenewal gives the result of our own renewal the state of what a search found, if that is worse. It never makes
// an Unknown result a working one, since that would end holds.
func AmendRenewal(own verdict.Result, found policy.Explanation) verdict.Result {
	if found.OnlyUs {
		own.Evidence.Faults = nil
		own.Message += ", but not those of others"
	}
	state := found.State()
	turnsBlack := state == model.Black && own.State != model.Black
	turnsDegraded := state == model.Degraded && own.State == model.Up
	if turnsBlack || turnsDegraded {
		worst := found.WorstFault()
		return verdict.Result{State: state, Reason: worst.Reason, Message: worst.Summary}
	}
	return own
}
