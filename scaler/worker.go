package scaler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
)

const (
	// downWait is the longest that a level going down holds up the next, which races the node grace period.
	downWait = time.Second
	// releaseRetryWindow is how long a level whose release fails holds up the next, so that one lost request upsets no order.
	releaseRetryWindow = 2 * time.Second
	// A write outlasts a hanging webhook, so that the error names it.
	lookTimeout, writeTimeout = 10 * time.Second, 35 * time.Second

	// A subject that cannot be watched is looked at this often: when all is well, in an outage, and while it moves.
	calmPoll, alertPoll, movingPoll = 30 * time.Second, 2 * time.Second, 200 * time.Millisecond
	// stuckAfter is when a hold that has not taken effect is reported, as BlackwatchHoldNotInEffect does.
	stuckAfter = 15 * time.Second
	// repeatAfter paces a fight with something that undoes each of our writes.
	repeatAfter = time.Second
	// conflictRetries bounds how often a write that lost a race is tried again at once.
	conflictRetries = 5
	// maxCause keeps a cause, which may quote the cluster at any length, fit for an annotation.
	maxCause = 400
)

// intentState is the latest intent, and how often it has been replaced by one that differs.
type intentState struct {
	Intent
	generation int
}

// A worker carries out the policy's steps for one dependent.
type worker struct {
	Dependent
	scaler *Scaler
	actor  *loop.Actor[intentState]
	// holdCanWait is set if it is another dependent's hold that races the grace period.
	holdCanWait bool

	// Guarded by the Scaler's mutex.
	moving Want
	status Status
	// mayJoinBatch is set while it is on its way to a write, or to finding that it needs none.
	mayJoinBatch bool

	// holdMayHaveLanded is set from a hold that was sent, answered or not, until a look finds nothing to do.
	holdMayHaveLanded atomic.Bool

	events     loop.Once
	generation int
	// delayServedFor is the direction whose level and delay have been waited out, so that a retry does not wait again.
	delayServedFor Want
	// outageConfirmed is whether the subject was last seen first-hand, by a read or a write, under an intent to hold.
	outageConfirmed bool
	// lastWrite was made at lastWriteAt. unanswered is one that was sent since, and not known to be made.
	lastWrite   policy.Verb
	lastWriteAt time.Time
	unanswered  policy.Step
	// fightIfLanded is what fight becomes if the unanswered write turns out to be made.
	fightIfLanded fight
	// releaseFailedAt is when a release first failed under the latest intent.
	releaseFailedAt time.Time
	// failing is set if the last pass failed.
	failing bool
	// wouldHold is set while a dry run pretends to hold the subject.
	wouldHold  bool
	fight      fight
	override   policy.SubjectOverride
	challenges challenges
}

// priority is that of a write in the given direction.
func (w *worker) priority(direction Want) queue.Priority {
	if direction == Down && !w.holdCanWait {
		return queue.Racing
	}
	return queue.Acting
}

// lookPriority is that of the write which a look is expected to lead to.
func (w *worker) lookPriority(want Want) queue.Priority {
	if held := w.scaler.Status(w.Name).State.held(); want == Down && !held || want == Up && held {
		return w.priority(want)
	}
	return queue.Polling
}

func look(ctx context.Context, subject Subject, priority Priority) ([]Object, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	return subject.Look(ctx, priority)
}

// pass works toward the latest intent, and returns how long the subject may be left alone.
// A whole fleet's workers wait in here at once, so large values go by pointer: Go shrinks a stack only if little of it is in use.
func (w *worker) pass(_, pass context.Context, latest intentState) (_ time.Duration, failure error) {
	defer func() { w.endPass(pass, failure) }()
	w.beginPass(latest.generation)
	intent := &latest.Intent
	for conflicts := 0; ; {
		w.scaler.expectInBatch(pass, w, true)
		p, err := w.plan(pass, intent)
		if pass.Err() != nil {
			return 0, nil
		}
		if err != nil {
			w.reportUnreadable(intent, err)
			return 0, err
		}

		// Much may change during a wait, so a case that does not return looks again.
		switch w.situationOf(p, intent.Want) {
		case awaitingAnswers:
			w.waitForAnswers(pass, p, intent)
		case releaseHasLanded:
			w.followUp(pass, w.unanswered, time.Now())
			return 0, nil
		case watchMayLag:
			w.refresh(pass, intent.Want)
		case steady:
			return w.reportSteadyState(p, intent), nil
		case barred:
			w.reportBarred(p, intent)
			return alertPoll, nil
		case tooSoonToRepeat:
			loop.Sleep(pass, repeatAfter-time.Since(w.lastWriteAt))
		case awaitingTurn:
			w.waitForTurn(pass, p, intent)
		case readyToWrite:
			switch outcome, err := w.attempt(pass, p, intent.Want); {
			case outcome == finished:
				return 0, nil
			case outcome == progressed:
			case outcome == conflicted && conflicts < conflictRetries:
				conflicts++
			default:
				w.noteFailure(pass, p, intent, err)
				return 0, err
			}
		}
	}
}

// beginPass forgets what was waited out or asked under an earlier intent.
func (w *worker) beginPass(generation int) {
	if generation != w.generation {
		w.generation, w.delayServedFor, w.releaseFailedAt = generation, Keep, time.Time{}
		w.challenges.asked = false
	}
}

// endPass lets higher levels go on, unless a release has only just begun to fail.
func (w *worker) endPass(pass context.Context, failure error) {
	w.scaler.expectInBatch(pass, w, false)
	w.failing = failure != nil
	releaseKeepsItsPlace := w.failing && time.Since(w.releaseFailedAt) < min(releaseRetryWindow, w.Up.Timeout)
	if !releaseKeepsItsPlace {
		w.scaler.move(pass, w, Keep)
	}
}

// A situation is where a worker stands after a look.
type situation int

const (
	// These need no write.
	steady situation = iota
	// awaitingAnswers has a release that waits for the end of a challenge.
	awaitingAnswers
	// releaseHasLanded shows that a release which got no answer was made.
	releaseHasLanded
	// watchMayLag has nothing to do though an outage has begun or ended. A write would have found out whether the
	// watch lags, by its resource version.
	watchMayLag

	// These have a write that is due.
	barred
	tooSoonToRepeat
	// awaitingTurn has yet to wait for lower levels and for its own delay.
	awaitingTurn
	readyToWrite
)

func (w *worker) situationOf(p *plan, want Want) situation {
	if p.next.Verb == policy.NoWrite {
		outageBegins, outageEnds := want == Down && !w.outageConfirmed, want == Up && w.outageConfirmed
		switch {
		case p.awaitsAnswers:
			return awaitingAnswers
		case w.unanswered.Direction == Up && p.isUp():
			return releaseHasLanded
		case outageBegins, outageEnds:
			return watchMayLag
		}
		return steady
	}

	stopsOrStarts, hasWaited := p.next.Direction != Keep, p.next.Direction == w.delayServedFor
	switch {
	case p.next.Bar.Applies():
		return barred
	case p.next.Verb == w.lastWrite && time.Since(w.lastWriteAt) < repeatAfter:
		return tooSoonToRepeat
	case stopsOrStarts && !hasWaited && !p.next.Overdue:
		return awaitingTurn
	}
	return readyToWrite
}

// An outcome is what came of a plan's writes.
type outcome int

const (
	// finished has made the step, or is no longer wanted.
	finished outcome = iota
	// progressed has amended a record, or written some of the objects. The next look shows what is left.
	progressed
	// conflicted has written nothing, since the objects had changed.
	conflicted
	failed
)

// attempt makes a plan's writes. The error says why they conflicted or failed.
func (w *worker) attempt(pass context.Context, p *plan, want Want) (outcome, error) {
	written, err := w.write(pass, p)
	switch {
	case err == nil && p.next.Verb.ChangesOnlyARecord():
		return progressed, nil
	case err == nil:
		w.delayServedFor = Keep
		if want != Keep {
			w.outageConfirmed = want == Down
		}
		return finished, nil
	case pass.Err() != nil:
		w.delayServedFor = Keep
		return finished, nil
	case errors.Is(err, ErrChanged) && written > 0:
		return progressed, nil
	case errors.Is(err, ErrChanged):
		return conflicted, err
	}
	return failed, err
}

// noteFailure reports a step that will be tried again after a pause.
func (w *worker) noteFailure(pass context.Context, p *plan, intent *Intent, err error) {
	if intent.Want == Up && p.next.Direction == Up {
		w.releaseFailedAt = cmp.Or(w.releaseFailedAt, time.Now())
	}
	w.amend(pass, p)
	message := fmt.Sprintf("cannot %s %s: %v", action(p.next), w.Subject, err)
	held := p.status(intent)
	w.setStatus(Status{State: Failed, Message: message, HeldSince: held.HeldSince, HeldUntil: held.HeldUntil})
	w.tellOnce("failed", Event{Action: action(p.next), Message: message, Err: err})
}

// refresh reads a subject that is otherwise known only from a watch.
func (w *worker) refresh(pass context.Context, want Want) {
	w.outageConfirmed = want == Down
	if watcher, ok := w.Subject.(Watcher); ok {
		defer w.settleAfter(pass, downWait)()
		ctx, cancel := context.WithTimeout(pass, lookTimeout)
		defer cancel()
		watcher.Refresh(ctx, w.lookPriority(want))
	}
}

// settleAfter lets higher levels go on after limit, whatever w is doing by then.
func (w *worker) settleAfter(pass context.Context, limit time.Duration) (stop func() bool) {
	return time.AfterFunc(limit, func() { w.scaler.move(pass, w, Keep) }).Stop
}

// waitForAnswers keeps the pass going, so that later levels keep waiting for this release.
func (w *worker) waitForAnswers(pass context.Context, p *plan, intent *Intent) {
	w.setStatus(p.status(intent))
	loop.Sleep(pass, max(answerPoll, p.took))
}

func (w *worker) waitForTurn(pass context.Context, p *plan, intent *Intent) {
	direction, delay := p.next.Direction, w.delay(p.next.Direction)
	if direction == Down && delay > 0 {
		w.amend(pass, p)
	}
	heldUntil := w.reportUpcoming(p, intent)
	w.scaler.move(pass, w, direction)

	if left := time.Until(heldUntil); left > 0 {
		var cancel context.CancelFunc
		pass, cancel = context.WithTimeout(pass, left)
		defer cancel()
	}
	w.scaler.awaitTurn(pass, w, direction)
	if loop.Sleep(pass, delay) {
		w.delayServedFor = direction
	}
}
