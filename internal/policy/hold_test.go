package policy

import (
	"reflect"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
)

func TestNextStep(t *testing.T) {
	const cause, maxHold = "kubelets is Black", time.Hour
	now := time.Now().UTC().Truncate(time.Second)
	nearlyDue, due := now.Add(time.Nanosecond-maxHold), now.Add(-maxHold)
	heldSince := func(since time.Time) Object {
		return Object{Marked: true, Down: true, HasRecord: true, HeldSince: since, HeldUntil: since.Add(maxHold)}
	}
	held := heldSince(now)
	byHand, expired, untilUp := &Override{By: "release", Until: now.Add(time.Hour)}, &Override{By: "release", Until: now}, &Override{By: "maxHold"}
	var (
		stop    = Step{Verb: Hold, Direction: WantDown, Why: cause, Since: now, Until: now.Add(maxHold)}
		putBack = Step{Verb: Release, Direction: WantUp, Why: "all that it depends on is working"}
		tidy    = Step{Verb: Forget, Why: "it is not held"}
		letGo   = Step{Verb: Release, Direction: WantUp, Overdue: true, Override: untilUp, Why: "it has been held for its maxHold of 1h0m0s"}
	)
	for name, tc := range map[string]struct {
		facts Object
		want  Want
		step  Step
	}{
		"running, in an outage":              {Object{}, WantDown, stop},
		"running, afterwards":                {Object{}, WantUp, Step{}},
		"running and blind":                  {Object{}, WantNothing, Step{}},
		"running and hibernating":            {Object{}, WantDisowned, Step{}},
		"stopped by its owner, in an outage": {Object{Down: true}, WantDown, Step{}},
		"stopped by its owner, afterwards":   {Object{Down: true}, WantUp, Step{}},
		"only our record, and no marker":     {Object{Down: true, HasRecord: true, HeldSince: now}, WantUp, tidy},
		"raised during an outage":            {Object{Marked: true, HasRecord: true, HeldSince: now}, WantDown, stop},
		"raised afterwards":                  {Object{Marked: true, HasRecord: true, HeldSince: now}, WantUp, tidy},

		"held, in an outage":                        {held, WantDown, Step{}},
		"held, afterwards":                          {held, WantUp, putBack},
		"held and blind":                            {held, WantNothing, Step{}},
		"held and hibernating":                      {held, WantDisowned, Step{Verb: Forget, Why: cause}},
		"held by dependency-watchdog, in an outage": {Object{Marked: true, Down: true}, WantDown, Step{Verb: Hold, Why: cause, Since: now, Until: now.Add(maxHold)}},
		"held by dependency-watchdog, afterwards":   {Object{Marked: true, Down: true}, WantUp, putBack},

		"ignored, in an outage": {Object{Ignored: true}, WantDown, Step{}},
		"held and then ignored": {Object{Marked: true, Down: true, Ignored: true}, WantUp, Step{Verb: Forget, Why: "it is annotated ignore-scaling"}},

		"just short of maxHold":        {heldSince(nearlyDue), WantDown, Step{}},
		"at maxHold":                   {heldSince(due), WantDown, letGo},
		"at maxHold, and Up":           {heldSince(due), WantUp, Step{Verb: Release, Direction: WantUp, Overdue: true, Why: putBack.Why}},
		"at maxHold, and blind":        {heldSince(due), WantNothing, letGo},
		"just short of it, and blind":  {heldSince(nearlyDue), WantNothing, Step{}},
		"held under another limit":     {Object{Marked: true, Down: true, HasRecord: true, HeldSince: now}, WantDown, Step{Verb: Amend, Since: now, Until: now.Add(maxHold)}},
		"past maxHold, in that outage": {Object{Override: untilUp}, WantDown, Step{}},
		"past maxHold, after it":       {Object{Override: untilUp}, WantUp, tidy},

		"overridden":                 {Object{Override: byHand}, WantDown, Step{}},
		"overridden, and Up for now": {Object{Override: byHand}, WantUp, Step{}},
		"overridden, but the release crashed": {
			Object{Marked: true, Down: true, Override: byHand}, WantDown,
			Step{Verb: Release, Direction: WantUp, Override: byHand, Why: "the hold was overridden by release"},
		},
		"overridden and raised, but still marked": {Object{Marked: true, Override: byHand}, WantDown, Step{Verb: Release, Override: byHand, Why: "it is running again"}},
		"overridden no longer":                    {Object{Override: expired}, WantDown, stop},
	} {
		if got := NextStep(tc.facts, Intent{Want: tc.want, Cause: cause}, Terms{MaxHold: config.HoldLimit(maxHold)}, now); !reflect.DeepEqual(got, tc.step) {
			t.Errorf("%s: %+v, want %+v", name, got, tc.step)
		}
	}
}

func TestWhatBarsAStep(t *testing.T) {
	running, held := Object{}, Object{Marked: true, Down: true}
	dueAgo := func(ago time.Duration) Object {
		return Object{Marked: true, Down: true, HasRecord: true, HeldSince: time.Now().Add(-ago - time.Hour), HeldUntil: time.Now().Add(-ago)}
	}
	for name, tc := range map[string]struct {
		object Object
		intent Intent
		want   string
	}{
		"a standby holds nothing":                     {running, Intent{Want: WantDown, Bar: StandingBy, BarsNew: InMaintenance}, StandingBy},
		"and releases nothing":                        {held, Intent{Want: WantUp, Bar: StandingBy}, StandingBy},
		"not even at maxHold":                         {dueAgo(0), Intent{Bar: StandingBy}, StandingBy},
		"unless no leader has by now":                 {dueAgo(takeoverDelay), Intent{Bar: StandingBy}, ""},
		"a shoot that sleeps is not woken by maxHold": {dueAgo(time.Hour), Intent{Bar: "asleep"}, "asleep"},
		"a lock that is taken bars a hold":            {Object{Refusal: "taken"}, Intent{Want: WantDown}, "taken"},
		"maintenance bars a hold":                     {running, Intent{Want: WantDown, BarsNew: InMaintenance, DryRun: true}, InMaintenance},
		"but no release":                              {held, Intent{Want: WantUp, BarsNew: InMaintenance}, ""},
		"a dry run bars both":                         {held, Intent{Want: WantUp, DryRun: true}, "dry run"},
		"nothing to do is not refused":                {running, Intent{Want: WantUp, Bar: StandingBy}, ""},
	} {
		if got := NextStep(tc.object, tc.intent, Terms{MaxHold: config.HoldLimit(time.Hour)}, time.Now()).Bar; got != tc.want {
			t.Errorf("%s: barred by %q, want %q", name, got, tc.want)
		}
	}
}

func TestOnlyAZeroThatCloselyFollowsOurReleaseIsReclaimed(t *testing.T) {
	now := time.Now()
	echo, shoot := Object{Down: true, ReleasedAt: now.Add(time.Second - reclaimWindow)}, Intent{Want: WantUp, Reclaim: true}
	for name, tc := range map[string]struct {
		object Object
		intent Intent
		want   Verb
	}{
		"in a shoot":     {echo, shoot, Reclaim},
		"elsewhere":      {echo, Intent{Want: WantUp}, NoWrite},
		"later":          {Object{Down: true, ReleasedAt: now.Add(-reclaimWindow)}, shoot, NoWrite},
		"never released": {Object{Down: true}, shoot, NoWrite},
		"running":        {Object{ReleasedAt: now}, shoot, NoWrite},
		"ignored":        {Object{Down: true, Ignored: true, ReleasedAt: now}, shoot, NoWrite},
	} {
		if got := NextStep(tc.object, tc.intent, Terms{MaxHold: config.Never}, now).Verb; got != tc.want {
			t.Errorf("%s: %q, want %q", name, got, tc.want)
		}
	}
}
