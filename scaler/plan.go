package scaler

import (
	"context"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

// A plan is what one look found to do.
type plan struct {
	objects []seenObject
	terms   policy.Terms
	// next is the step to take first, and due has the objects that need one like it.
	next policy.Step
	due  []objectStep
	// amendments are due too, though they are not next.
	amendments []objectStep
	// awaitsAnswers is set if some release waits for the end of a challenge.
	awaitsAnswers bool
	// took is how long the look did.
	took time.Duration
}

// A seenObject is an object, and its facts with the worker's memory added.
type seenObject struct {
	Object
	facts Facts
}

type objectStep struct {
	seenObject
	policy.Step
}

// isUp reports whether the subject exists, and none of it is stopped.
func (p *plan) isUp() bool {
	return len(p.objects) > 0 && !slices.ContainsFunc(p.objects, func(o seenObject) bool { return o.facts.Down })
}

// pollInterval is how often the subject is looked at in an outage.
func (p *plan) pollInterval() time.Duration {
	if len(p.objects) > parallelWrites {
		return max(alertPoll, 10*p.took) // or a list of thousands would never end
	}
	return alertPoll
}

func (w *worker) plan(ctx context.Context, intent *Intent) (*plan, error) {
	if intent.Want == Down {
		// A management cluster that hangs must not hold up the host.
		defer w.settleAfter(ctx, downWait)()
	}
	began := time.Now()
	objects, err := look(ctx, w.Subject, w.lookPriority(intent.Want))
	if err != nil {
		return nil, err
	}
	now := time.Now()
	p := &plan{took: now.Sub(began)}
	p.objects = see(objects, func(facts []Facts) {
		if w.WasCalled != nil {
			for i, f := range facts {
				facts[i] = f.WithoutHolders(w.WasCalled)
			}
		}
		w.override.Extend(facts, intent.Want, now)
		w.challenges.age(facts, w.Holder, now)
	})
	p.terms = policy.Terms{MaxHold: w.Down.MaxHold, Holder: w.challenges.holder(w.Holder, p.pollInterval()), DryRun: w.scaler.opts.DryRun}
	// It does not look while it serves a delay, or backs off.
	p.terms.Holder.AnswerTime += w.Down.Delay
	if w.failing {
		p.terms.Holder.AnswerTime += loop.LongestBackoff
	}
	for _, object := range p.objects {
		step := policy.NextStep(object.facts, *intent, p.terms, now)
		if step.Verb == policy.Amend {
			p.amendments = append(p.amendments, objectStep{object, step})
		}
		switch {
		case step.Verb == policy.NoWrite:
			p.awaitsAnswers = p.awaitsAnswers || step.AwaitsAnswers
		case p.due == nil || step.Precedes(p.next):
			p.next, p.due = step, []objectStep{{object, step}}
		case step.Verb == p.next.Verb && !p.next.Precedes(step):
			p.due = append(p.due, objectStep{object, step})
		}
	}
	return p, nil
}

// see takes the objects' facts, and lets recall add what only earlier looks can tell.
func see(objects []Object, recall func([]Facts)) []seenObject {
	facts := make([]Facts, len(objects))
	for i, object := range objects {
		facts[i] = object.Facts()
	}
	recall(facts)
	seen := make([]seenObject, len(objects))
	for i, object := range objects {
		seen[i] = seenObject{object, facts[i]}
	}
	return seen
}
