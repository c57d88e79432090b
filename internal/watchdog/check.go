package watchdog

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/conditions"
	"github.com/blackwatch-dev/blackwatch/internal/host"
	"github.com/blackwatch-dev/blackwatch/internal/policy"
	"github.com/blackwatch-dev/blackwatch/internal/preflight"
	"github.com/blackwatch-dev/blackwatch/internal/probing"
	"github.com/blackwatch-dev/blackwatch/internal/remedy"
	"github.com/blackwatch-dev/blackwatch/internal/report"
	"github.com/blackwatch-dev/blackwatch/internal/targets"
	"github.com/blackwatch-dev/blackwatch/internal/verdict"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// parallelProbes bounds one round over a whole fleet.
const parallelProbes = 128

var oneRound = probing.Mode{Instance: "check", DryRun: true, OneRound: true}

// CheckOptions tune [Check].
type CheckOptions struct {
	// Progress, if not nil, is called with the names of the unfinished probes whenever they change.
	Progress func(waitingFor []string)
	// SkipMissingLeases leaves out the controllers that have no Lease: a managed control plane often hides them.
	SkipMissingLeases bool
	// Holds, if not nil, finds what is held of a target, beside its probes.
	Holds func(context.Context, *targets.Target) []report.Dependent
	// Host, if not nil, has each target's dependents checked too.
	Host *host.Host
}

// Check runs every probe once, side by side, with no thresholds and no writes.
func Check(ctx context.Context, cfg *config.Config, opts CheckOptions) report.Document {
	s := takeSurvey(ctx, cfg, nil, true)
	defer s.close()
	doc := report.Document{Warnings: cfg.Warnings, Targets: []report.Target{}}
	for _, problem := range s.problems {
		doc.Problems = append(doc.Problems, problem.Error())
	}

	var (
		mu       sync.Mutex
		waiting  []string
		rounds   errgroup.Group
		sets     []*probing.Set
		holds    = make([][]report.Dependent, len(s.Targets))
		bypasses = make([]bypassSearch, len(s.Targets))
		ability  = make([]preflight.Result, len(s.Targets))
	)
	track := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		if change(); opts.Progress != nil {
			opts.Progress(slices.Clone(waiting))
		}
	}
	rounds.SetLimit(parallelProbes)
	for i, t := range s.Targets {
		set := probing.NewSet(t, oneRound, func() {})
		if sets = append(sets, set); t.Lifecycle().Phase == policy.Stopped {
			continue
		}
		if opts.Holds != nil {
			rounds.Go(func() error { holds[i] = opts.Holds(ctx, t); return nil })
		}
		probesWebhooks := slices.ContainsFunc(t.Spec.Probes, func(p config.Probe) bool { return p.Webhooks != nil })
		if t.Internal != nil && (opts.Holds != nil || probesWebhooks) {
			rounds.Go(func() error { bypasses[i] = searchBypasses(ctx, t); return nil })
		}
		if opts.Host != nil && len(t.Spec.Dependents) > 0 && t.Lifecycle().Phase == policy.Active {
			rounds.Go(func() error { ability[i] = preflight.Once(ctx, t, opts.Host); return nil })
		}
		for _, round := range set.Rounds() {
			name := round.Probe
			if len(s.Targets) > 1 {
				name = t.Name + " " + name
			}
			track(func() { waiting = append(waiting, name) })
			rounds.Go(func() error {
				round.Run(ctx)
				track(func() { waiting = slices.DeleteFunc(waiting, func(n string) bool { return n == name }) })
				return nil
			})
		}
	}
	_ = rounds.Wait()

	for i, t := range s.Targets {
		life := t.Lifecycle()
		verdicts, _ := sets[i].Snapshot()
		hidden := func(reason string) bool { return opts.SkipMissingLeases && reason == probe.ReasonLeaseMissing }
		verdicts = slices.DeleteFunc(verdicts, func(v verdict.Verdict) bool { return hidden(v.Reason) })
		target := report.Target{Name: t.Name, Namespace: t.Namespace, Paused: life.Reason, Probes: []report.Probe{}, Dependents: append([]report.Dependent{}, holds[i]...)}
		if life.Phase != policy.Stopped {
			target.Probes = slices.DeleteFunc(sets[i].Report(), func(p report.Probe) bool { return hidden(p.Reason) })
		}
		target.Conditions = append([]report.Condition{}, conditions.New(t.Spec).Update(time.Now(), verdicts, life)...)
		target.Bypasses = bypasses[i].found
		// A probe that fails tells more of why the cluster cannot be read.
		if err := bypasses[i].err; err != nil && !slices.ContainsFunc(verdicts, func(v verdict.Verdict) bool { return !v.State.Working() }) {
			doc.Problems = append(doc.Problems, t.Name+": search for bypasses: "+err.Error())
		}
		target.RepairFlags = t.KubectlFlags()
		target.CannotAct = ability[i].CannotAct()
		target.CanAct = opts.Host != nil && len(target.CannotAct) == 0 && ability[i].Unanswered == ""
		if ability[i].Unanswered != "" {
			doc.Problems = append(doc.Problems, t.Name+": "+ability[i].Unanswered)
		}
		for _, warning := range ability[i].Misplaced {
			doc.Warnings = append(doc.Warnings, t.Name+": "+warning)
		}
		doc.Targets = append(doc.Targets, target)
	}
	return doc
}

type bypassSearch struct {
	found []report.Bypass
	err   error
}

func searchBypasses(ctx context.Context, t *targets.Target) (s bypassSearch) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(t.Spec.Timeout, config.DefaultTimeout))
	defer cancel()
	s.found, s.err = remedy.InForce(ctx, t.Internal)
	return s
}
