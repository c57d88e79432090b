package watchdog

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/conditions"
	"github.com/blackwatch-dev/blackwatch/internal/report"
	"github.com/blackwatch-dev/blackwatch/internal/verdict"
)

// parallelProbes bounds one round over a whole fleet.
const parallelProbes = 128

// Check runs every probe once, side by side, with no thresholds and no writes.
// It calls progress, which may be nil, with the names of the unfinished probes whenever they change.
func Check(ctx context.Context, cfg *config.Config, progress func(waitingFor []string)) report.Document {
	s := takeSurvey(ctx, cfg, true)
	defer s.close()
	doc := report.Document{Warnings: cfg.Warnings, Targets: []report.Target{}}
	for _, problem := range s.problems {
		doc.Problems = append(doc.Problems, problem.Error())
	}

	var (
		mu      sync.Mutex
		waiting []string
		rounds  errgroup.Group
		boards  []*board
	)
	track := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		if change(); progress != nil {
			progress(slices.Clone(waiting))
		}
	}
	rounds.SetLimit(parallelProbes)
	for _, t := range s.targets {
		b := newBoard(t, probeMode{instance: "check", dryRun: true, oneRound: true}, func() {})
		if boards = append(boards, b); lifecycleOf(t).Phase == verdict.Stopped {
			continue
		}
		for _, probe := range b.slots {
			name := probe.spec.Name
			if len(s.targets) > 1 {
				name = t.Name + " " + name
			}
			track(func() { waiting = append(waiting, name) })
			rounds.Go(func() error {
				b.round(ctx, probe)
				track(func() { waiting = slices.DeleteFunc(waiting, func(n string) bool { return n == name }) })
				return nil
			})
		}
	}
	_ = rounds.Wait()

	for i, t := range s.targets {
		life := lifecycleOf(t)
		target := report.Target{Name: t.Name, Namespace: t.Namespace, Paused: life.Reason, Probes: []report.Probe{}, Dependents: []report.Dependent{}}
		if life.Phase != verdict.Stopped {
			target.Probes = boards[i].report()
		}
		target.Conditions = append([]report.Condition{}, conditions.New(t.Spec).Update(time.Now(), boards[i].outlook().verdicts, life)...)
		doc.Targets = append(doc.Targets, target)
	}
	return doc
}
