package notify

import (
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

// toldOtherwise are the gaps that have alerts of their own.
var toldOtherwise = []model.GapReason{model.GapBlind, model.GapCannotAct, model.GapKeepAliveFailing}

// unprotected is quiet for a target that is not meant to be protected, or not just now.
func unprotected(t report.Target) []match {
	var why []string
	for _, gap := range t.Gaps {
		if !slices.Contains(toldOtherwise, gap.Reason) {
			why = append(why, gap.Message)
		}
	}
	if len(why) == 0 || t.Has(model.GapWatchOnly, model.GapPaused) {
		return nil
	}
	m := about(t, "an outage now would not be acted on in time", strings.Join(why, "; "))
	m.past = "it was not protected"
	return []match{m}
}

func deadNodes(t report.Target) (all []match) {
	for _, p := range t.DeadNodes() {
		all = append(all, about(t, "many nodes are dead, and Kubernetes is left to replace their pods", p.Message, "probe", p.Name))
	}
	return all
}
