package scaler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
)

// Inspect reports whether any of a subject's objects carries the record of a hold or an override.
func Inspect(ctx context.Context, subject Subject) (recorded bool, err error) {
	objects, err := look(ctx, subject, queue.Urgent)
	return slices.ContainsFunc(objects, func(o Object) bool { return o.Facts().Recorded() }), err
}

// Release puts a subject back at once, whoever holds it, and reports whether it was held. It is safe beside a running
// Scaler, which obeys the override. With a nil override no record stays behind.
func Release(ctx context.Context, subject Subject, override *Override) (wasHeld bool, err error) {
	return undo(ctx, subject, "", override)
}

// Leave puts back what a dependent that has left the config was holding, except where another holder still wants it.
func Leave(ctx context.Context, d Dependent) (wasHeld bool, err error) {
	return undo(ctx, d.Subject, d.Holder, nil)
}

func undo(ctx context.Context, subject Subject, holder string, override *Override) (wasHeld bool, _ error) {
	var calls challenges
	for conflicts := 0; ; {
		objects, err := look(ctx, subject, queue.Urgent)
		if err != nil {
			return wasHeld, fmt.Errorf("read %s: %w", subject, err)
		}
		steps := undoSteps(objects, &calls, holder, override)
		wasHeld = wasHeld || slices.ContainsFunc(steps, func(s objectStep) bool { return s.facts.Held() && s.Verb == policy.Release })
		_, err = tally(writeEach(steps, func(s objectStep) error {
			ctx, cancel := context.WithTimeout(ctx, writeTimeout)
			defer cancel()
			return carryOut(ctx, s.Object, s.Step, Hold{})
		}))

		challenging := slices.ContainsFunc(steps, func(s objectStep) bool { return s.Verb == policy.Challenge || s.AwaitsAnswers })
		switch {
		case errors.Is(err, ErrChanged) && conflicts < conflictRetries:
			conflicts++
		case err != nil:
			return wasHeld, fmt.Errorf("release %s: %w", subject, err)
		case !challenging:
			return wasHeld, nil
		case loop.Sleep(ctx, answerPoll):
			calls.asked = true
		default:
			return wasHeld, fmt.Errorf("release %s: %w", subject, ctx.Err())
		}
	}
}

func undoSteps(objects []Object, calls *challenges, holder string, override *Override) []objectStep {
	seen := see(objects, func(facts []Facts) { calls.age(facts, holder, time.Now()) })
	steps := make([]objectStep, len(seen))
	for i, object := range seen {
		steps[i] = objectStep{object, policy.UndoStep(object.facts, calls.holder(holder, alertPoll), override)}
	}
	return steps
}
