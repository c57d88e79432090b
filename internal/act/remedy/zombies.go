package remedy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	zombiesName = "zombies"

	marksPerSecond = 10
	// marksPerPass makes a long job list again now and then, and so notice `release` and other instances.
	marksPerPass = 500
)

// zombies keeps the ZombieMode conditions in line with the probes.
type zombies struct {
	Options
	interval time.Duration
	actor    *loop.Actor[policy.MarkSituation]
	intent   latestIntent
	journal  *journal
	limiter  flowcontrol.RateLimiter
	status   atomic.Pointer[model.Zombies]
}

func newZombies(opts Options) *zombies {
	z := &zombies{
		Options: opts, interval: intervalOf(opts.Spec), journal: &journal{notify: opts.Notify}, actor: loop.NewActor[policy.MarkSituation](),
		limiter: flowcontrol.NewTokenBucketRateLimiter(marksPerSecond, marksPerSecond),
	}
	z.status.Store(&model.Zombies{})
	return z
}

func buildZombies(opts Options) remedy {
	if opts.Spec.Zombies == nil {
		return nil
	}
	return newZombies(opts)
}

func (z *zombies) start(ctx context.Context, running *sync.WaitGroup) {
	z.actor.Start(ctx, running, z.step)
}

func (z *zombies) addStatus(status *model.Remedies) { status.Zombies = new(*z.status.Load()) }

// intervalOf returns the pace of the target's quickest probe.
func intervalOf(spec config.Target) time.Duration {
	interval := cmp.Or(spec.Interval, 10*time.Second)
	for _, p := range spec.Probes {
		interval = min(interval, cmp.Or(p.Interval, interval))
	}
	return interval
}

func (z *zombies) observe(verdicts []verdict.Verdict, intent model.Intent) {
	now := time.Now()
	replace(z.actor, func(s policy.MarkSituation) policy.MarkSituation {
		return s.Next(z.Spec, verdicts, intent.AnyBar(), now)
	})
	z.intent.set(intent)
}

func (z *zombies) step(ctx, current context.Context, view policy.MarkSituation) (time.Duration, error) {
	if view.State == probe.Unknown && view.WasBlack && z.status.Load().Marked == 0 {
		// A restart of the controller can withdraw the verdict before the first mark is made.
		z.journal.record(zombiesName, "mark", model.Withheld, "no new marks: what they depend on was Black, and is Unknown now")
	}
	if left := view.BlindFor(time.Now()); left > 0 {
		return left, nil
	}
	objects, listErr := z.listScope(current)
	if current.Err() != nil {
		return 0, nil
	}
	now := time.Now()
	var offUntil time.Time
	for _, o := range objects {
		if o.OffUntil.After(now) && o.OffUntil.After(offUntil) {
			offUntil = o.OffUntil
		}
	}
	done := z.write(ctx, current, objects, func(o object) policy.MarkStep {
		return view.Step(o.Markable, z.Instance, !offUntil.IsZero(), now)
	})
	done.err = cmp.Or(listErr, done.err)
	if ctx.Err() != nil {
		return 0, nil
	}
	z.tell(view, offUntil, done)

	last := policy.MarkPass{Began: now, Unfinished: done.again, Failed: done.err != nil, MarksRemain: done.standing > 0}
	wait := view.NextPass(last, z.interval, time.Now())
	if !offUntil.IsZero() {
		wait = min(wait, time.Until(offUntil))
	}
	return wait, done.err
}

// tell reports a step, in the journal and in the status.
func (z *zombies) tell(view policy.MarkSituation, offUntil time.Time, done pass) {
	action, message := "unmark", ""
	if view.State == probe.Black {
		action, message = "mark", view.Message()
	}
	switch {
	case view.State == probe.Black && !offUntil.IsZero():
		message = keepOffPrefix + rfc3339(offUntil)
		z.announce(done, message)
		z.journal.record(zombiesName, action, model.Withheld, message)
	case view.Bar.Applies():
		message = "no new marks: " + view.Bar.Why
		z.journal.record(zombiesName, action, model.Withheld, message)
	case view.State == probe.Black:
		z.announce(done, message)
	case view.State == probe.Unknown:
		z.announce(done, "what they depend on has been Unknown for an hour")
	default:
		z.announce(done, "what they depend on works again")
		if done.standing > 0 {
			message = fmt.Sprintf("marks that another instance made go once we have seen Up for %s", policy.ForeignPatience)
		}
		if done.err == nil && done.unmarked == 0 {
			z.journal.reset(zombiesName)
		}
	}
	if z.DryRun && done.marked > 0 {
		message = fmt.Sprintf("would mark %s: %s", evidence.Count(done.marked, "object"), message)
	}
	if done.err != nil {
		message = done.err.Error()
		z.journal.record(zombiesName, action, model.Failed, message)
	}
	z.status.Store(&model.Zombies{Marked: done.standing, Message: message})
}

func (z *zombies) announce(done pass, why string) {
	for action, count := range map[string]int{"mark": done.marked, "unmark": done.unmarked} {
		switch {
		case count == 0:
		case z.DryRun:
			z.journal.record(zombiesName, action, model.DryRun, fmt.Sprintf("would %s %s: %s", action, evidence.Count(count, "object"), why))
		default:
			z.journal.record(zombiesName, action, model.Done, fmt.Sprintf("%sed %s: %s", action, evidence.Count(count, "object"), why))
		}
	}
}

// pass is the outcome of going through the objects once.
type pass struct {
	marked, unmarked int
	// standing counts the marks that are there afterwards.
	standing int
	// again is set when there is more to do after another list.
	again bool
	err   error
}

func (z *zombies) write(ctx, current context.Context, objects []object, stepOf func(object) policy.MarkStep) (done pass) {
	// A webhook or a missing permission refuses a whole kind in a namespace. A few refusals are proof enough.
	const mostRefusals = 3
	refusals, writes, began := map[string]int{}, 0, time.Now()
	for _, o := range objects {
		if o.Owner != "" {
			done.standing++
		}
		step, group := stepOf(o), o.resource.Path(o.namespace)
		if step == (policy.MarkStep{}) || refusals[group] == mostRefusals {
			continue
		}
		if z.DryRun {
			done.count(step)
			continue
		}
		if writes == marksPerPass || z.awaitTurn(current) != nil {
			done.again = true
			continue
		}
		switch err := patchConditions(ctx, z.Cluster, o, conditionsOf(step, z.Instance, began)); {
		case err == nil:
			writes++
			done.count(step)
			done.standing += standingChange(o, step)
		case apierrors.IsConflict(err), apierrors.IsNotFound(err):
			done.again = true
		default:
			refusals[group]++
			done.err = cmp.Or(done.err, fmt.Errorf("cannot patch the status of %s: %s", o, kube.Describe(err)))
		}
	}
	return done
}

// awaitTurn paces a write, and fails unless the intent still stands by then.
func (z *zombies) awaitTurn(current context.Context) error {
	_ = z.limiter.Wait(current) // it fails only if current ends first
	return loop.ConfirmIntent(current, z.intent.get, z.OnLapse)
}

func (p *pass) count(step policy.MarkStep) {
	switch step.Mark {
	case policy.Remove:
		p.unmarked++
	case policy.Write:
		p.marked++
	case policy.NoEdit:
	}
}

func standingChange(o object, step policy.MarkStep) int {
	switch {
	case step.Mark == policy.Remove:
		return -1
	case step.Mark == policy.Write && !o.Marked:
		return 1
	}
	return 0
}

// undo takes every mark off. With ahead it records until even where there is none.
func (z *zombies) undo(ctx context.Context, until time.Time, ahead bool) error {
	// One record binds the whole scope, so the first object bears it.
	var bearer string
	return z.clear(ctx, releasedUntil(until), z.listScope, func(o object) policy.MarkStep {
		if ahead {
			bearer = cmp.Or(bearer, o.String())
		}
		return o.Released(until, o.String() == bearer)
	})
}

func (z *zombies) leave(ctx context.Context, next config.Target) error {
	if !slices.ContainsFunc(Scope(z.Spec.Zombies), func(namespace string) bool { return !covers(next.Zombies, namespace) }) {
		return nil
	}
	return z.unmarkOutside(ctx, next.Zombies, z.listScope)
}

// coverZombies keeps in mind that a spec with no namespaces covers them all.
func coverZombies(spec *config.Target, other config.Target) {
	switch {
	case other.Zombies == nil:
	case spec.Zombies == nil || len(other.Zombies.Namespaces) == 0:
		spec.Zombies = other.Zombies
	case len(spec.Zombies.Namespaces) > 0:
		spec.Zombies = &config.Zombies{Namespaces: slices.Concat(spec.Zombies.Namespaces, other.Zombies.Namespaces)}
	}
}

func covers(spec *config.Zombies, namespace string) bool {
	return spec != nil && (len(spec.Namespaces) == 0 || slices.Contains(spec.Namespaces, namespace))
}

// unmarkOutside removes this instance's marks where claimed does not cover them.
func (z *zombies) unmarkOutside(ctx context.Context, claimed *config.Zombies, list lister) error {
	return z.clear(ctx, "the config no longer covers them", list, func(o object) policy.MarkStep {
		if covers(claimed, o.namespace) {
			return policy.MarkStep{}
		}
		return o.Unclaimed(z.Instance)
	})
}

// A lister returns what it could list, together with the first error.
type lister func(context.Context) ([]object, error)

func (z *zombies) listScope(ctx context.Context) ([]object, error) {
	return listObjects(ctx, z.Cluster, Markable, Scope(z.Spec.Zombies))
}

// clear edits the objects until a fresh list shows nothing left to do.
func (z *zombies) clear(ctx context.Context, why string, list lister, stepOf func(object) policy.MarkStep) error {
	var total pass
	for fruitless := 0; ; {
		objects, listErr := list(ctx)
		done := z.write(ctx, ctx, objects, stepOf)
		total.unmarked += done.unmarked
		total.err = cmp.Or(ctx.Err(), listErr, done.err)
		if done.unmarked < marksPerPass {
			fruitless++
		}
		if total.err != nil || z.DryRun || !done.again && done.unmarked == 0 {
			break
		}
		if fruitless > conflictRetries {
			total.err = errors.New("the objects keep changing, or a daemon keeps marking them; try again")
			break
		}
	}
	z.announce(total, why)
	if total.err != nil {
		z.journal.record(zombiesName, "unmark", model.Failed, total.err.Error())
		return fmt.Errorf("remove zombie marks: %w", total.err)
	}
	return nil
}
