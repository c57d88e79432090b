package model

import (
	"cmp"
	"errors"
	"time"
)

// Want is what should become of a dependent.
type Want int

// The wants. The zero value changes nothing.
const (
	WantNothing Want = iota // we cannot tell
	WantDown
	WantUp
	WantDisowned // its owner has taken over: forget the hold and wake nothing
)

func (w Want) String() string { return [...]string{"nothing", "down", "up", "disowned"}[w] }

// An Intent is what is wanted of a dependent or of the remedies, why, what bars it, and until when that can be relied on.
// Every actor takes it, and checks the clock against it just before each write.
type Intent struct {
	Want Want
	// State is that of the dependencies together. Cause says why, and is recorded with a hold.
	State State
	Cause string
	// Bar says why nothing may be written, and BarsNew why nothing new may be begun while releases go on.
	Bar, BarsNew Bar
	// Doubt is about the silent controller that a restart is for. It bars one unless the process is seen to be wedged.
	Doubt Doubt
	// Reclaim raises a built-in workload once more if it is set to zero within 30 seconds of its release, as by a
	// controller that writes back the count that it read during the hold.
	Reclaim bool
	// ValidUntil is when it lapses. If zero, it stands until it is replaced.
	ValidUntil time.Time
}

// ErrLapsed stops a write whose Intent has lapsed.
var ErrLapsed = errors.New("the decision to do so is out of date")

// Lapsed goes by both the monotonic and the wall clock. Only the latter runs on while a machine is suspended.
func (i Intent) Lapsed(now time.Time) bool {
	if i.ValidUntil.IsZero() {
		return false
	}
	wall := now.Round(0)
	return !now.Before(i.ValidUntil) || !wall.Before(i.ValidUntil)
}

// AnyBar says why nothing new may be begun.
func (i Intent) AnyBar() Bar { return cmp.Or(i.Bar, i.BarsNew) }

// Differs reports whether an actor that was working toward the other Intent must start again. A renewal is no reason
// to, nor is new wording, which changes with every count in a probe's message.
func (i Intent) Differs(other Intent) bool {
	sameGoal := i.Want == other.Want && i.State == other.State && i.Reclaim == other.Reclaim
	sameBars := i.Bar.Code == other.Bar.Code && i.BarsNew.Code == other.BarsNew.Code
	return !sameGoal || !sameBars
}
