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
	holders := func(challenge int, answered map[string]int) *Holders {
		return &Holders{Challenge: challenge, Answered: answered, AnswerSeconds: 6}
	}
	var (
		mine      = holders(0, map[string]int{"me": 0})
		theirs    = holders(0, map[string]int{"other": 0})
		both      = holders(0, map[string]int{"me": 0, "other": 0})
		theyAreUp = holders(1, map[string]int{"me": 0})
		asked     = holders(1, map[string]int{"other": 0})
		answered  = holders(1, map[string]int{"other": 1})
		slow      = &Holders{Challenge: 1, Answered: map[string]int{"other": 0}, AnswerSeconds: 30}
	)
	for name, tc := range map[string]struct {
		holders  *Holders
		want     Want
		hasAsked bool
		age      time.Duration
		verb     Verb
		next     *Holders
		awaits   bool
	}{
		"our own is released":                {holders: mine, want: WantUp, verb: Release},
		"so is one that names no holder":     {want: WantUp, verb: Release},
		"another's is asked about":           {holders: theirs, want: WantUp, verb: Challenge, next: asked},
		"we leave one that is shared":        {holders: both, want: WantUp, hasAsked: true, verb: Challenge, next: asked},
		"the other has time to answer":       {holders: asked, want: WantUp, hasAsked: true, age: answerTime - 1, awaits: true},
		"and is taken for dead after that":   {holders: asked, want: WantUp, hasAsked: true, age: answerTime, verb: Release},
		"a slow one has the time it asks":    {holders: slow, want: WantUp, hasAsked: true, age: 29 * time.Second, awaits: true},
		"an answer keeps the hold":           {holders: answered, want: WantUp, hasAsked: true, age: challengeInterval - 1},
		"until it is time to ask again":      {holders: answered, want: WantUp, hasAsked: true, age: challengeInterval, verb: Challenge, next: holders(2, map[string]int{"other": 1})},
		"one holder writes nothing more":     {holders: mine, want: WantDown},
		"we join a hold that we want too":    {holders: theirs, want: WantDown, verb: Amend, next: both},
		"we answer in an outage":             {holders: theyAreUp, want: WantDown, verb: Amend, next: holders(1, map[string]int{"me": 1})},
		"and while we cannot see":            {holders: theyAreUp, want: WantNothing, verb: Amend, next: holders(1, map[string]int{"me": 1})},
		"but join nothing that we can't see": {holders: theirs, want: WantNothing},
	} {
		object := Object{Marked: true, Down: true, HasRecord: true, HeldSince: now, Holders: tc.holders, ChallengeAge: tc.age}
		terms := Terms{MaxHold: config.Never, Holder: Holder{Name: "me", HasAsked: tc.hasAsked, AnswerTime: answerTime}}
		step := NextStep(object, Intent{Want: tc.want}, terms, now)
		if step.Verb != tc.verb || step.AwaitsAnswers != tc.awaits || !reflect.DeepEqual(step.Holders, tc.next) {
			t.Errorf("%s: %q with holders %+v, awaiting: %t; want %q with %+v, awaiting: %t", name, step.Verb, step.Holders, step.AwaitsAnswers, tc.verb, tc.next, tc.awaits)
		}
	}
}

func TestASharedHoldLastsAsLongAsItsLongestLimit(t *testing.T) {
	since := time.Now()
	terms := Terms{MaxHold: config.HoldLimit(time.Minute), Holder: Holder{Name: "me", HasAsked: true, AnswerTime: time.Second}}
	for name, tc := range map[string]struct {
		holders Holders
		after   time.Duration
		want    Verb
	}{
		"before our limit":                   {Holders{Answered: map[string]int{"me": 0, "other": 0}}, time.Second, NoWrite},
		"at ours we leave":                   {Holders{Answered: map[string]int{"me": 0, "other": 0}}, time.Minute, Challenge},
		"and do not join again":              {Holders{Challenge: 1, Answered: map[string]int{"other": 1}}, time.Minute, NoWrite},
		"but end it if the other is dead":    {Holders{Challenge: 1, Answered: map[string]int{"other": 0}}, time.Minute, Release},
		"at the other's it ends in any case": {Holders{Challenge: 1, Answered: map[string]int{"other": 1}}, time.Hour, Release},
	} {
		tc.holders.AnswerSeconds = 1
		object := Object{Marked: true, Down: true, HasRecord: true, HeldSince: since, HeldUntil: since.Add(time.Hour), Holders: &tc.holders, ChallengeAge: time.Second}
		for _, want := range []Want{WantDown, WantNothing} {
			if got := NextStep(object, Intent{Want: want}, terms, since.Add(tc.after)).Verb; got != tc.want {
				t.Errorf("%s, wanted %s: %q, want %q", name, want, got, tc.want)
			}
		}
	}
}
