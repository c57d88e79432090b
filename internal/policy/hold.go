package policy

import (
	"fmt"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
)

// reclaimWindow outlasts the few calls between gardenlet's read of a held count and its write of the same.
const reclaimWindow = 30 * time.Second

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
)

// Override keeps holds off an object, as scaler.Override does.
type Override struct {
	By    string
	Until time.Time
	User  string
}

// Binds reports whether the override keeps holds off at the given time.
func (o *Override) Binds(now time.Time) bool {
	return o != nil && (o.Until.IsZero() || now.Before(o.Until))
}

// Object is how one thing that can be held stands; see scaler.Facts.
type Object struct {
	Ignored, Marked, Down bool
	// HasRecord is set if it has our own record of a hold, which began at HeldSince.
	HasRecord, RecordLost bool
	HeldSince             time.Time
	Override              *Override
	// ReleasedAt is when this process released it, if that can be repeated.
	ReleasedAt time.Time
}

// Held reports whether the object has been told to stop by a hold.
func (o Object) Held() bool { return o.Marked && o.Down }

// Recorded reports whether the object carries any record of ours.
func (o Object) Recorded() bool { return o.Marked || o.HasRecord || o.Override != nil }

// A Step is the one write that brings an object closer to what is wanted.
type Step struct {
	Verb Verb
	Why  string
	// Direction is WantDown or WantUp if the write stops or starts something.
	Direction Want
	// Overdue is set if it waits for neither its level nor its delay.
	Overdue  bool
	Override *Override
	// Bar says why it may not be made.
	Bar string
}

// HoldStep returns the write that an object needs.
func HoldStep(o Object, intent Intent, spec config.ScaleDown, now time.Time) Step {
	step := wantedStep(o, intent, time.Duration(spec.MaxHold), now)
	switch {
	case step.Verb == NoWrite:
	case intent.Bar != "":
		step.Bar = intent.Bar
	case step.Verb == Hold && intent.BarsNew != "":
		step.Bar = intent.BarsNew
	case intent.DryRun:
		step.Bar = "dry run"
	}
	return step
}

func wantedStep(o Object, intent Intent, maxHold time.Duration, now time.Time) Step {
	want := intent.Want
	// An override that waits for Up has served its purpose then.
	overridden := o.Override.Binds(now) && (want != WantUp || !o.Override.Until.IsZero())
	// A delay starts afresh with each flap, so it could outlast any maxHold.
	overdue := o.Marked && o.HasRecord && maxHold > 0 && !now.Before(o.HeldSince.Add(maxHold))
	switch {
	case want == WantNothing:
		return Step{}
	case want == WantDisowned && o.Recorded():
		return Step{Verb: Forget, Why: intent.Cause}
	case o.Ignored && o.Recorded():
		return Step{Verb: Forget, Why: "it is annotated ignore-scaling"}
	case want == WantDisowned || o.Ignored:
		return Step{}
	case intent.Reclaim && o.Down && !o.Marked && now.Sub(o.ReleasedAt) < reclaimWindow:
		return Step{Verb: Reclaim, Direction: WantUp, Overdue: true, Why: "the zero of its hold was written back just after its release"}

	case overridden && o.Held():
		return Step{Verb: Release, Direction: WantUp, Overdue: overdue, Override: o.Override, Why: "the hold was overridden by " + o.Override.By}
	case overridden && o.Marked:
		return Step{Verb: Release, Override: o.Override, Why: "it is running again"}
	case overridden:
		return Step{}

	case want == WantUp && o.Held():
		return Step{Verb: Release, Direction: WantUp, Overdue: overdue, Why: "all that it depends on is working"}
	case want == WantUp && o.Recorded():
		return Step{Verb: Forget, Why: "it is not held"}
	case want == WantUp:
		return Step{}

	case overdue:
		return Step{Verb: Release, Direction: WantUp, Overdue: true, Override: &Override{By: "maxHold"}, Why: fmt.Sprintf("it has been held for its maxHold of %s", maxHold)}
	case !o.Down:
		return Step{Verb: Hold, Direction: WantDown, Why: intent.Cause}
	case o.Marked && (!o.HasRecord || o.RecordLost):
		// dependency-watchdog's hold has no start time, which maxHold needs.
		return Step{Verb: Hold, Why: intent.Cause}
	}
	return Step{}
}

// UndoStep returns the write that puts an object back at once, and leaves the override on it if that is not nil.
func UndoStep(o Object, override *Override) Step {
	switch {
	case !o.Recorded() && (override == nil || o.Ignored):
		return Step{}
	case o.Ignored:
		return Step{Verb: Forget}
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
