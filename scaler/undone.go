package scaler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

const (
	// fightLife outlasts the usual interval of a GitOps controller.
	fightLife = 15 * time.Minute
	// maxManager is the longest name that an apiserver accepts.
	maxManager = 128
)

// A fight counts how often something has undone the hold that stands.
type fight struct {
	// holding is set from a hold until the subject is no longer to be held.
	holding bool
	rounds  int
	by      string
	lastAt  time.Time
}

// note takes a plan that has been carried out.
func (f *fight) note(p *plan) {
	switch p.next.Direction {
	case model.WantNothing, model.WantDisowned:
	case model.WantUp:
		*f = fight{}
	case model.WantDown:
		// An object that is replaced loses its record too, and among several could as well be a new one.
		if i := slices.IndexFunc(p.due, func(o objectStep) bool { return o.facts.Marked || f.holding && len(p.objects) == 1 }); i >= 0 {
			f.rounds, f.by, f.lastAt = f.count()+1, evidence.Cut(p.due[i].facts.ChangedBy, maxManager), time.Now()
		}
		f.holding = true
	}
}

func (f *fight) count() int {
	if time.Since(f.lastAt) > fightLife {
		return 0
	}
	return f.rounds
}

// remark is empty unless there is a fight.
func (f *fight) remark() string {
	if f.count() == 0 {
		return ""
	}
	return fmt.Sprintf("; the hold has been undone %s, last by %s", evidence.Count(f.rounds, "time"), cmp.Or(f.by, "someone"))
}
