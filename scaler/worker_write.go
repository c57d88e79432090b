package scaler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// write makes the planned writes, and waits for their effect as long as the level allows.
func (w *worker) write(pass context.Context, p *plan) (written int, _ error) {
	if limit := w.patience(p.next); limit > 0 {
		defer w.settleAfter(pass, limit)()
	}
	began := time.Now()

	r := &round{worker: w, pass: pass, priority: w.priority(p.next.Direction), due: p.due}
	written, err := r.run(p.next.Direction)
	if p.next.Verb.ChangesOnlyARecord() {
		w.noteAmendment(p, began, err)
		return written, err
	}
	if r.mayHaveLanded.Load() {
		w.unanswered, w.fightIfLanded = p.next, w.fight
		w.fightIfLanded.note(p)
	}
	if err != nil {
		return written, err
	}
	w.fight.note(p)
	w.followUp(pass, p.next, began)
	return written, nil
}

// amend makes the amendments that a slow or failing step keeps waiting. Other holders would take us for dead.
func (w *worker) amend(pass context.Context, p *plan) {
	if len(p.amendments) > 0 && p.next.Verb != policy.Amend {
		_, _ = w.write(pass, &plan{next: p.amendments[0].Step, due: p.amendments}) // what fails is due again at the next look
	}
}

func (w *worker) noteAmendment(p *plan, began time.Time, err error) {
	if p.next.Verb == policy.Challenge {
		w.challenges.took = time.Since(began)
	}
	if err == nil {
		w.lastWrite, w.lastWriteAt = p.next.Verb, time.Now()
		w.challenges.asked = w.challenges.asked || p.next.Verb == policy.Challenge
	}
}

// patience is how long higher levels wait for the effect of a step.
func (w *worker) patience(step policy.Step) time.Duration {
	switch {
	case step.Direction == Down:
		return downWait
	case step.Direction == Up && w.Up.Timeout > time.Nanosecond: // which is how the config package loads a written zero
		return w.Up.Timeout
	}
	return 0
}

// followUp reports a step that was made, and waits for its effect.
func (w *worker) followUp(pass context.Context, step policy.Step, began time.Time) {
	w.lastWrite, w.lastWriteAt = step.Verb, time.Now()
	w.reportDone(step)
	switch limit := w.patience(step); {
	case step.Direction == Down:
		w.setStatus(Status{State: Holding, Message: "not seen stopped yet; held because " + step.Why, HeldSince: step.Since, HeldUntil: step.Until})
		w.await(pass, began.Add(limit), func(f Facts) bool { return f.Stopped || !f.Held() })
	case limit > 0:
		w.setStatus(Status{State: Releasing, Message: "released, and waiting for it to be ready"})
		if !w.await(pass, began.Add(limit), func(f Facts) bool { return f.Ready || f.Down }) && pass.Err() == nil {
			late := fmt.Errorf("%s was released but is not ready after %s; later levels go on", w.Subject, limit)
			w.tell(Event{Action: ActionRelease, Message: late.Error(), Err: late})
		}
	}
}

// confirmIntent fails unless the intent behind a pass still stands.
func (w *worker) confirmIntent(pass context.Context) error {
	return loop.ConfirmIntent(pass, func() Intent { return w.actor.Intent().Intent }, w.scaler.opts.OnLapse)
}

// carryOut makes a step's write. The signature goes into the record of a new hold.
func carryOut(ctx context.Context, object Object, step policy.Step, signature Hold) error {
	switch step.Verb {
	case policy.Hold:
		signature.Cause = evidence.Cut(step.Why, maxCause)
		return object.Hold(ctx, withTermsOf(step, signature))
	case policy.Amend, policy.Challenge:
		return amendRecord(ctx, object, step)
	case policy.Release:
		return object.Release(ctx, step.Override)
	case policy.Reclaim:
		return object.(reclaimer).Reclaim(ctx) // no other Object has a ReleasedAt
	case policy.Forget:
		return object.Forget(ctx)
	case policy.NoWrite:
	}
	return nil
}

// amendRecord rewrites the record that an object has, and neither stops nor starts it: the Release of an object that
// is not held writes only the override, and the Hold of one that is held only the record.
func amendRecord(ctx context.Context, object Object, step policy.Step) error {
	if step.Override != nil {
		return object.Release(ctx, step.Override)
	}
	return object.Hold(ctx, withTermsOf(step, *object.Facts().Hold))
}

// withTermsOf returns a record with the start, the limit and the holders that a step gives it.
func withTermsOf(step policy.Step, record Hold) Hold {
	record.Since, record.Until, record.Holders = step.Since, step.Until, step.Holders
	record.Unlimited = step.Until.IsZero()
	return record
}

// await reports whether every object came to satisfy done before the deadline.
func (w *worker) await(pass context.Context, deadline time.Time, done func(Facts) bool) bool {
	ctx, cancel := context.WithDeadline(pass, deadline)
	defer cancel()
	for pause := movingPoll; ctx.Err() == nil; pause = min(pause*3/2, alertPoll) {
		objects, err := look(ctx, w.Subject, queue.Polling)
		if err == nil && !slices.ContainsFunc(objects, func(o Object) bool { return !done(o.Facts()) }) {
			return true
		}
		select {
		case <-w.actor.Woken():
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return false
}
