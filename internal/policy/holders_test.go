package policy

import (
	"reflect"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
)

func TestAHoldThatOthersMayWant(t *testing.T) {
	const answerTime = 6 * time.Second
	now := time.Now()
	holders := func(rollCall int, answered map[string]int) *Holders {
		return &Holders{RollCall: rollCall, Answered: answered, AnswerSeconds: 6}
	}
	var (
		mine      = holders(0, map[string]int{"me": 0})
		theirs    = holders(0, map[string]int{"other": 0})
		both      = holders(0, map[string]int{"me": 0, "other": 0})
		theyAreUp = holders(1, map[string]int{"me": 0})
		asked     = holders(1, map[string]int{"other": 0})
		answered  = holders(1, map[string]int{"other": 1})
		slow      = &Holders{RollCall: 1, Answered: map[string]int{"other": 0}, AnswerSeconds: 30}
	)
	for name, tc := range map[string]struct {
		holders   *Holders
		want      Want
		hasCalled bool
		age       time.Duration
		verb      Verb
		next      *Holders
		awaits    bool
	}{
		"our own is released":                {holders: mine, want: WantUp, verb: Release},
		"so is one that names no holder":     {want: WantUp, verb: Release},
		"another's is asked about":           {holders: theirs, want: WantUp, verb: CallRoll, next: asked},
		"we leave one that is shared":        {holders: both, want: WantUp, hasCalled: true, verb: CallRoll, next: asked},
		"the other has time to answer":       {holders: asked, want: WantUp, hasCalled: true, age: answerTime - 1, awaits: true},
		"and is taken for dead after that":   {holders: asked, want: WantUp, hasCalled: true, age: answerTime, verb: Release},
		"a slow one has the time it asks":    {holders: slow, want: WantUp, hasCalled: true, age: 29 * time.Second, awaits: true},
		"an answer keeps the hold":           {holders: answered, want: WantUp, hasCalled: true, age: rollCallInterval - 1},
		"until it is time to ask again":      {holders: answered, want: WantUp, hasCalled: true, age: rollCallInterval, verb: CallRoll, next: holders(2, map[string]int{"other": 1})},
		"one holder writes nothing more":     {holders: mine, want: WantDown},
		"we join a hold that we want too":    {holders: theirs, want: WantDown, verb: Amend, next: both},
		"we answer in an outage":             {holders: theyAreUp, want: WantDown, verb: Amend, next: holders(1, map[string]int{"me": 1})},
		"and while we cannot see":            {holders: theyAreUp, want: WantNothing, verb: Amend, next: holders(1, map[string]int{"me": 1})},
		"but join nothing that we can't see": {holders: theirs, want: WantNothing},
	} {
		object := Object{Marked: true, Down: true, HasRecord: true, HeldSince: now, Holders: tc.holders, RollCallAge: tc.age}
		terms := Terms{MaxHold: config.Never, Holder: Holder{Name: "me", HasCalled: tc.hasCalled, AnswerTime: answerTime}}
		step := HoldStep(object, Intent{Want: tc.want}, terms, now)
		if step.Verb != tc.verb || step.AwaitsAnswers != tc.awaits || !reflect.DeepEqual(step.Holders, tc.next) {
			t.Errorf("%s: %q with holders %+v, awaiting: %t; want %q with %+v, awaiting: %t", name, step.Verb, step.Holders, step.AwaitsAnswers, tc.verb, tc.next, tc.awaits)
		}
	}
}

func TestOurLimitDoesNotEndAHoldThatOnlyOthersWant(t *testing.T) {
	since := time.Now()
	terms := Terms{MaxHold: config.HoldLimit(time.Minute), Holder: Holder{Name: "me"}}
	for holder, want := range map[string]time.Duration{"me": time.Minute, "other": time.Hour} {
		object := Object{Marked: true, HasRecord: true, HeldSince: since, HeldUntil: since.Add(time.Hour), Holders: &Holders{Answered: map[string]int{holder: 0}}}
		if got := terms.End(object).Sub(since); got != want {
			t.Errorf("held by %s, it ends after %s, want %s", holder, got, want)
		}
	}
}
