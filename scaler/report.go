package scaler

import (
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// urgency orders states by how much a person needs to know of them, least first.
var urgency = []State{Ignored, Normal, Overridden, Held, Holding}

// status speaks for all of a subject's objects by the one that matters most.
func (p *plan) status(intent *Intent) Status {
	status := Status{State: Missing}
	for _, object := range p.objects {
		if s := describe(object, *intent, p.terms, time.Now()); slices.Index(urgency, s.State) > slices.Index(urgency, status.State) {
			status = s
		}
	}
	return status
}

// action is the name under which a step is reported.
func action(step policy.Step) string {
	if step.Verb == policy.Reclaim {
		return ActionRelease
	} else if step.Verb.ChangesOnlyARecord() {
		return ActionHold
	}
	return string(step.Verb)
}

var pastTense = map[string]string{ActionHold: "held", ActionRelease: "released", ActionForget: "dropped the record of a hold from"}

func (w *worker) reportDone(step policy.Step) {
	w.unanswered = policy.Step{}
	w.events.News("", "")
	w.tell(Event{Action: action(step), Message: fmt.Sprintf("%s %s because %s%s", pastTense[action(step)], w.Subject, step.Why, w.fight.remark())})
}

// reportSteadyState reports a subject that needs no write, and returns how long it may be left alone.
func (w *worker) reportSteadyState(p *plan, intent *Intent) time.Duration {
	w.delayServedFor = Keep
	status := p.status(intent)
	if status.State == Missing {
		status.Message = fmt.Sprintf("%s does not exist", w.Subject)
		if w.Optional {
			status.Message += ", and is optional"
		}
	}
	if w.unanswered.Verb == policy.Hold && status.State.held() {
		w.fight = w.fightIfLanded
		w.reportDone(w.unanswered)
	}
	if !status.State.held() {
		w.fight = fight{}
	}
	w.setStatus(status)
	w.unanswered = policy.Step{}
	w.holdMayHaveLanded.Store(false)

	if w.wouldHold && intent.Want == Up {
		w.wouldHold = false
		w.tell(Event{Action: ActionRelease, Withheld: true, Message: fmt.Sprintf("dry run: would release %s because all that it depends on is working", w.Subject)})
	}
	switch {
	case status.State == Holding && !intent.Bar.Applies() && !status.HeldSince.IsZero() && time.Since(status.HeldSince) > stuckAfter:
		stuck := fmt.Errorf("the hold of %s has not taken effect: %s", w.Subject, status.Message)
		w.tellOnce("stuck", Event{Action: ActionHold, Message: stuck.Error(), Err: stuck})
	case intent.Want != Down || status.State.held() || status.State == Missing && w.Optional:
		w.events.News("", "")
	default:
		w.tellOnce(string(status.State), Event{Action: ActionHold, Withheld: true, Message: fmt.Sprintf("not holding %s: %s", w.Subject, status.Message)})
	}

	pause := p.pollInterval()
	if intent.Want != Down && !status.State.held() && status.ReleasedBy != model.ByMaxHold { // either may meet a challenge
		pause = max(pause, calmPoll)
	}
	if left := time.Until(status.HeldUntil); left > 0 {
		pause = min(pause, left)
	}
	return pause
}

// reportUpcoming reports a step that waits for its turn, and returns the limit of the hold that stands, if there is one.
func (w *worker) reportUpcoming(p *plan, intent *Intent) (heldUntil time.Time) {
	status := p.status(intent)
	status.Message = fmt.Sprintf("about to %s it at level %d, since %s", p.next.Verb, w.level(p.next.Direction), p.next.Why)
	w.setStatus(status)
	return status.HeldUntil
}

func (w *worker) reportBarred(p *plan, intent *Intent) {
	w.wouldHold = w.scaler.opts.DryRun && p.next.Direction == model.WantDown
	status := p.status(intent)
	status.Message = w.would(p.next)
	w.setStatus(status)
	w.tellOnce(p.next.Bar.Why, Event{Action: action(p.next), Withheld: true, Message: status.Message})
}

// reportUnreadable keeps a hold on show while the subject cannot be read and there is nothing to do to it.
func (w *worker) reportUnreadable(intent *Intent, err error) {
	status := w.scaler.Status(w.Name)
	status.Message = fmt.Sprintf("cannot read %s: %v", w.Subject, err)
	held := status.State.held()
	overdue := !status.HeldUntil.IsZero() && time.Now().After(status.HeldUntil)
	switch {
	case overdue:
		status.State, status.Message = Failed, "it is past its maxHold, but we "+status.Message
		w.tellOnce("overdue", Event{Action: ActionRelease, Message: status.Message, Err: err})
	case intent.Want == Keep || intent.Want == Down && held:
	case intent.Want == Down:
		status.State = Failed
		w.tellOnce("unreadable", Event{Action: ActionHold, Message: status.Message, Err: err})
	case held:
		status.State = Failed
		w.tellOnce("unreadable", Event{Action: ActionRelease, Message: status.Message, Err: err})
	default:
		status.State = Failed
	}
	w.setStatus(status)
}

func (w *worker) setStatus(status Status) {
	status.Undone, status.Message = w.fight.count(), status.Message+w.fight.remark()
	w.scaler.mu.Lock()
	changed := w.status != status
	w.status = status
	w.scaler.mu.Unlock()
	if notify := w.scaler.opts.OnStatus; changed && notify != nil {
		notify(w.Name, status)
	}
}

func (w *worker) tell(event Event) {
	if notify := w.scaler.opts.OnEvent; notify != nil {
		event.Dependent = w.Name
		notify(event)
	}
}

func (w *worker) tellOnce(gist string, event Event) {
	if w.events.News("", event.Action+" "+gist) {
		w.tell(event)
	}
}
