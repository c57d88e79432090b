package policy

import (
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

func TestWhatBecomesOfAMark(t *testing.T) {
	lasting := func(state model.State, d time.Duration) MarkSituation {
		return MarkSituation{State: state, since: epoch.Add(-d)}
	}
	black, withCause := MarkSituation{State: model.Black}, MarkSituation{State: model.Black, cause: "a webhook"}
	mine, theirs, foreign := Markable{Marked: true, Owner: "me"}, Markable{Marked: true, Owner: "them"}, Markable{Marked: true}
	for name, test := range map[string]struct {
		situation MarkSituation
		object    Markable
		keptOff   bool
		want      Edit
	}{
		"Black marks":                   {situation: black, want: Write},
		"once":                          {situation: black, object: mine},
		"and again for a cause":         {situation: withCause, object: mine, want: Write},
		"but not another's mark":        {situation: withCause, object: theirs},
		"nor under a bar":               {situation: MarkSituation{State: model.Black, Bar: model.Bar{Code: model.BarMaintenance, Why: InMaintenance}}},
		"nor after a release":           {situation: black, keptOff: true},
		"which takes ours off":          {situation: black, object: mine, keptOff: true, want: Remove},
		"as Up does":                    {situation: lasting(model.Up, 0), object: mine, want: Remove},
		"another's stays at first":      {situation: lasting(model.Up, 4*time.Minute), object: theirs},
		"and goes after five minutes":   {situation: lasting(model.Up, 5*time.Minute), object: theirs, want: Remove},
		"unless it is not Blackwatch's": {situation: lasting(model.Up, time.Hour), object: foreign},
		"Unknown marks nothing":         {situation: lasting(model.Unknown, time.Hour)},
		"removes nothing at first":      {situation: lasting(model.Unknown, 59*time.Minute), object: mine, keptOff: true},
		"and any instance's in an hour": {situation: lasting(model.Unknown, time.Hour), object: theirs, want: Remove},
	} {
		if got := test.situation.Step(test.object, "me", test.keptOff, epoch); got.Mark != test.want || got.KeepOff != NoEdit {
			t.Errorf("%s: %+v, want the edit %d", name, got, test.want)
		}
	}
}

func TestHowMarksAreUndone(t *testing.T) {
	until := epoch.Add(time.Hour)
	theirs, keptOff := Markable{Marked: true, Owner: "them"}, Markable{OffUntil: until}
	for name, test := range map[string]struct{ got, want MarkStep }{
		"a release takes anyone's mark":   {theirs.Released(until, false), MarkStep{Mark: Remove, KeepOff: Write, OffUntil: until}},
		"but not a stranger's":            {Markable{Marked: true}.Released(until, false), MarkStep{}},
		"it can be recorded beforehand":   {Markable{}.Released(until, true), MarkStep{KeepOff: Write, OffUntil: until}},
		"is recorded once":                {keptOff.Released(until, true), MarkStep{}},
		"can be shortened":                {keptOff.Released(epoch, false), MarkStep{KeepOff: Write, OffUntil: epoch}},
		"and ended":                       {keptOff.Released(time.Time{}, false), MarkStep{KeepOff: Remove}},
		"its record goes when it is over": {MarkSituation{State: model.Up}.Step(keptOff, "me", false, until), MarkStep{KeepOff: Remove}},
		"a reload takes our own mark":     {theirs.Unclaimed("them"), MarkStep{Mark: Remove}},
		"and no other":                    {theirs.Unclaimed("me"), MarkStep{}},
	} {
		if test.got != test.want {
			t.Errorf("%s: %+v, want %+v", name, test.got, test.want)
		}
	}
}

func TestWhenTheMarksAreLookedAtAgain(t *testing.T) {
	for name, test := range map[string]struct {
		state        model.State
		last         MarkPass
		lasted, want time.Duration
	}{
		"with work left":              {state: model.Black, last: MarkPass{Unfinished: true}, want: time.Second},
		"in an outage":                {state: model.Black, lasted: time.Hour, want: time.Minute},
		"when blind":                  {state: model.Unknown, lasted: time.Hour, want: time.Hour},
		"after a removal failed":      {state: model.Up, last: MarkPass{Failed: true, MarksRemain: true}, want: 10 * time.Second},
		"just after an outage":        {state: model.Up, want: time.Minute},
		"when the marks of others go": {state: model.Up, lasted: 2 * time.Minute, want: 3 * time.Minute},
		"in a healthy cluster":        {state: model.Up, lasted: time.Hour, want: 30 * time.Minute},
	} {
		test.last.Began = epoch
		if got := (MarkSituation{State: test.state, since: epoch.Add(-test.lasted)}).NextPass(test.last, 10*time.Second, epoch); got != test.want {
			t.Errorf("%s: after %s, want %s", name, got, test.want)
		}
	}
}
