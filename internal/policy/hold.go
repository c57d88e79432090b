package policy

import (
	"fmt"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
)

const (
	// reclaimWindow outlasts the few calls between gardenlet's read of a held count and its write of the same.
	reclaimWindow = 30 * time.Second
	// holderPatience is how long others leave it to the holder to end a hold that has reached its limit.
	holderPatience = 10 * time.Second
)

// Verb is a write to an object that can be held.
type Verb string

// The verbs.
const (
	NoWrite Verb = ""
	Hold    Verb = "hold"
	Release Verb = "release"
	Forget  Verb = "forget"
	// Reclaim raises a count that was put back to zero just after our release.
	Reclaim Verb = "reclaim"
	// Amend and CallRoll change only a record: who wants the hold, when it ends, or an override that was lost.
	Amend    Verb = "amend"
	CallRoll Verb = "call the roll on"
)

// ChangesOnlyARecord reports whether the write is bookkeeping, which is not worth a word to people.
func (v Verb) ChangesOnlyARecord() bool { return v == Amend || v == CallRoll }

// Object is how one thing that can be held stands; see scaler.Facts.
type Object struct {
	UID     string
	Created time.Time

	Ignored, Marked, Down bool
	// Refusal says why it must not be held now, and Was what a release would put back.
	Refusal, Was string

	// HasRecord is set if it has our own record of a hold, which the next three are from.
	HasRecord, RecordLost bool
	HeldSince, HeldUntil  time.Time
	Holders               *Holders
	// RollCallAge is for how long the latest roll call of its holders has been seen.
	RollCallAge time.Duration

	Override *Override
	// OverrideIsOurs is set if managedFields say that Blackwatch wrote it. OverrideUnrecorded is set if no object of the
	// subject carries it any more.
	OverrideIsOurs, OverrideUnrecorded bool
	overrideInherited                  bool

	// ReleasedAt is when this process released it, if that can be repeated.
	ReleasedAt time.Time
}

// Held reports whether the object has been told to stop by a hold.
func (o Object) Held() bool { return o.Marked && o.Down }

// Recorded reports whether the object carries any record of ours.
func (o Object) Recorded() bool {
	return o.Marked || o.HasRecord || o.Override != nil && !o.overrideInherited
}

// Stakeholders returns who has a say in ending the object's hold, or the override that maxHold left in its place.
func (o Object) Stakeholders() *Holders {
	switch {
	case o.Held():
		return o.Holders
	case !o.Marked && o.Override.lastsUntilUp() && !o.overrideInherited:
		return o.Override.Holders
	}
	return nil
}

// Terms are what a dependent holds by.
type Terms struct {
	Holder  Holder
	MaxHold config.HoldLimit
}

// End returns when the object's hold must end, or zero if it has no limit. A hold that only others want ends when its
// record says.
func (t Terms) End(o Object) time.Time {
	switch {
	case !o.Marked || !o.HasRecord:
		return time.Time{}
	case len(o.Holders.Others(t.Holder.Name)) > 0 && !o.Holders.includes(t.Holder.Name):
		return o.HeldUntil
	}
	return t.MaxHold.End(o.HeldSince)
}

func reached(limit, now time.Time) bool { return !limit.IsZero() && !now.Before(limit) }

// A Step is the one write that brings an object closer to what is wanted.
type Step struct {
	Verb Verb
	Why  string
	// Direction is WantDown or WantUp if the write stops or starts something.
	Direction Want
	// Overdue is set if it waits for neither its level nor its delay.
	Overdue bool
	// Since, Until and Holders go into the record of a hold. Override takes the place of that record.
	Since, Until time.Time
	Holders      *Holders
	Override     *Override
	// Bar says why it may not be made.
	Bar string
	// AwaitsAnswers is set, with no write, while a release waits for the end of a roll call.
	AwaitsAnswers bool
}

// HoldStep returns the write that an object needs.
func HoldStep(o Object, intent Intent, terms Terms, now time.Time) Step {
	step := wantedStep(o, intent, terms, now)
	if step.Verb != NoWrite {
		step.Bar = barOf(step, o, intent, now)
	}
	if step.Bar != "" && step.Verb.ChangesOnlyARecord() {
		return Step{}
	}
	return step
}

func barOf(step Step, o Object, intent Intent, now time.Time) string {
	// There may be no leader, as when a webhook refuses every Lease. The record has the limit that the leader went by.
	leaderIsLate := intent.Bar == StandingBy && step.Overdue && IsPastItsLimit(o.HeldUntil, now)
	switch {
	case intent.Bar != "" && !leaderIsLate:
		return intent.Bar
	case step.Verb == Hold && intent.BarsNew != "":
		return intent.BarsNew
	case step.Verb == Hold && o.Refusal != "":
		return o.Refusal
	case intent.DryRun:
		return "dry run"
	}
	return ""
}

func wantedStep(o Object, intent Intent, terms Terms, now time.Time) Step {
	want, end := intent.Want, terms.End(o)
	overdue := reached(end, now)
	// An override that waits for Up has served its purpose then.
	overridden := o.Override.Binds(now) && (want != WantUp || !o.Override.lastsUntilUp())
	wantedByNobody := want == WantUp && len(o.Holders.Others(terms.Holder.Name)) == 0
	switch {
	case want == WantNothing && !overdue:
		return answerRollCall(o, terms)
	case want == WantDisowned && o.Recorded():
		return Step{Verb: Forget, Why: intent.Cause}
	case o.Ignored && o.Recorded():
		return forgetIgnored(o)
	case want == WantDisowned || o.Ignored:
		return Step{}
	case intent.Reclaim && o.Down && !o.Marked && now.Sub(o.ReleasedAt) < reclaimWindow:
		return Step{Verb: Reclaim, Direction: WantUp, Overdue: true, Why: "the zero of its hold was written back just after its release"}
	case overridden:
		return obeyOverride(o, terms, overdue)
	case overdue && !wantedByNobody:
		return Step{
			Verb: Release, Direction: WantUp, Overdue: true, Override: &Override{By: ByMaxHold, Holders: o.Holders},
			Why: fmt.Sprintf("it has been held for its maxHold of %s", end.Sub(o.HeldSince)),
		}
	case want == WantUp:
		return releaseStep(o, terms, overdue)
	}
	return holdStep(o, intent.Cause, terms, now)
}

func forgetIgnored(o Object) Step {
	step := Step{Verb: Forget, Why: "it is annotated ignore-scaling"}
	if o.Held() && o.Was != "" {
		step.Why += "; it stays as it is, and had " + o.Was + " before the hold"
	}
	return step
}

func obeyOverride(o Object, terms Terms, overdue bool) Step {
	switch {
	case o.Held():
		return Step{Verb: Release, Direction: WantUp, Overdue: overdue, Override: o.Override, Why: "the hold was overridden by " + o.Override.By}
	case o.Marked:
		return Step{Verb: Release, Override: o.Override, Why: "it is running again"}
	case o.OverrideUnrecorded:
		return Step{Verb: Amend, Override: o.Override}
	case o.Stakeholders() != nil && o.Stakeholders().awaits(terms.Holder):
		return amended(o, Amend, o.Stakeholders().answeredBy(terms.Holder), time.Time{})
	}
	return Step{}
}

// releaseStep is for an object whose dependencies work.
func releaseStep(o Object, terms Terms, overdue bool) Step {
	switch step, blocked := terms.Holder.askOthers(o); {
	case blocked:
		return step
	case o.Held():
		// A delay starts afresh with each flap, so it could outlast any maxHold.
		return Step{Verb: Release, Direction: WantUp, Overdue: overdue, Why: "all that it depends on is working"}
	case o.Recorded():
		return Step{Verb: Forget, Why: "it is not held"}
	}
	return Step{}
}

// holdStep is for an object with a dependency that is Black.
func holdStep(o Object, cause string, terms Terms, now time.Time) Step {
	me := terms.Holder
	since, holders := now.UTC().Truncate(time.Millisecond), (*Holders)(nil)
	if o.Marked && o.HasRecord { // raising a held object does not restart the clock of its maxHold
		since, holders = o.HeldSince, o.Holders
	}
	hold := Step{Verb: Hold, Why: cause, Since: since, Until: terms.MaxHold.End(since), Holders: holders.answeredBy(me)}
	limitChanged := len(holders.Others(me.Name)) == 0 && !hold.Until.Equal(o.HeldUntil)
	switch {
	case !o.Down:
		hold.Direction = WantDown
		return hold
	case !o.Marked: // its owner has stopped it
		return Step{}
	case !o.HasRecord || o.RecordLost: // dependency-watchdog's hold has no start time, which maxHold needs
		return hold
	case holders.awaits(me) || limitChanged:
		return amended(o, Amend, hold.Holders, hold.Until)
	}
	return Step{}
}

// answerRollCall keeps a hold of ours in force while we cannot see, as it would be if no other holder asked.
func answerRollCall(o Object, terms Terms) Step {
	me, holders := terms.Holder, o.Stakeholders()
	beingReleased := o.Held() && o.Override != nil
	if o.Ignored || beingReleased || !holders.includes(me.Name) || !holders.awaits(me) {
		return Step{}
	}
	return amended(o, Amend, holders.answeredBy(me), o.HeldUntil)
}

// amended returns the step that gives other holders to the object's record, be that a hold's or an override's.
func amended(o Object, verb Verb, holders *Holders, until time.Time) Step {
	if o.Held() {
		return Step{Verb: verb, Since: o.HeldSince, Until: until, Holders: holders}
	}
	override := *o.Override
	override.Holders = holders
	return Step{Verb: verb, Override: &override}
}

// UndoStep returns the write that puts an object back at once, and leaves the override on it if that is not nil.
// A holder that leaves puts back only what no other wants.
func UndoStep(o Object, leaving Holder, override *Override) Step {
	switch step, blocked := leaving.askOthers(o); {
	case blocked:
		return step
	case !o.Recorded() && (override == nil || o.Ignored):
		return Step{}
	case o.Ignored:
		return forgetIgnored(o)
	}
	return Step{Verb: Release, Override: override}
}

// Precedes orders the steps of one subject's objects: what may be done before what is barred, what is overdue before
// what may wait, and what stops or starts something before a mere record.
func (s Step) Precedes(other Step) bool {
	switch {
	case (s.Bar == "") != (other.Bar == ""):
		return s.Bar == ""
	case s.Overdue != other.Overdue:
		return s.Overdue
	}
	return s.Direction != WantNothing && other.Direction == WantNothing
}
