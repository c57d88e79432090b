package policy

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

var epoch = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func madeBy(owner string, ago time.Duration) BypassRecord {
	return BypassRecord{Owner: owner, Since: epoch.Add(-ago), Expires: epoch.Add(time.Hour - ago), Witness: "webhooks"}
}

func (r BypassRecord) ended(e BypassEnding) BypassRecord {
	r.Ended = e
	return r
}

func TestBypassPlan(t *testing.T) {
	dead := func(s *WebhookSituation) { s.Witness = "webhooks" }
	unlisted := func(s *WebhookSituation) { s.Listed = false }
	endless := func(age time.Duration) Bypass {
		return Bypass{true, BypassRecord{Since: epoch.Add(-age), Expires: epoch.AddDate(1000, 0, 0)}}
	}
	longUnrecorded := WebhookOutage{unrecordedSince: epoch.Add(-unrecordedLife - foreignRemovalDelay)}
	answering := func(d time.Duration) func(*WebhookSituation) {
		return func(s *WebhookSituation) { s.AnsweringSince = epoch.Add(-d) }
	}
	mine, theirs := Bypass{true, madeBy("me", time.Minute)}, Bypass{true, madeBy("them", time.Minute)}
	barred := Bypass{BypassRecord: madeBy("them", 2*time.Hour).ended(expired)}
	released := Bypass{BypassRecord: BypassRecord{OffUntil: epoch.Add(time.Minute)}}

	for name, c := range map[string]struct {
		have, want Bypass
		outage     WebhookOutage
		given      func(*WebhookSituation)
		refusal    string
	}{
		"a dead webhook is bypassed":      {given: dead, want: Bypass{true, madeBy("me", 0)}},
		"unless it is not listed":         {given: func(s *WebhookSituation) { dead(s); s.Listed = false }},
		"or it is maintenance":            {given: func(s *WebhookSituation) { dead(s); s.Bar = model.Bar{Code: model.BarMaintenance, Why: "maintenance"} }, refusal: "maintenance"},
		"or it was released":              {given: dead, have: released, want: released, refusal: "release"},
		"or a bypass has expired":         {given: dead, have: barred, want: barred, refusal: "maxDuration"},
		"even if that record was erased":  {given: dead, outage: WebhookOutage{Last: barred}, refusal: "maxDuration"},
		"or another's has only just gone": {given: dead, outage: WebhookOutage{Doubt: true}},
		"or the probe's word is old":      {given: func(s *WebhookSituation) { dead(s); s.WitnessIsOld = true }},
		"an old word removes nothing":     {given: func(s *WebhookSituation) { dead(s); s.WitnessIsOld = true }, have: mine, want: mine},
		"a release lapses":                {given: dead, have: Bypass{BypassRecord: BypassRecord{OffUntil: epoch}}, want: Bypass{true, madeBy("me", 0)}},
		"a release outlasts a recovery":   {given: answering(0), have: released, want: released},
		"silence is no recovery":          {have: mine, want: mine},
		"ours goes on recovery":           {given: answering(0), have: mine},
		"also during maintenance": {given: func(s *WebhookSituation) {
			answering(0)(s)
			s.Bar = model.Bar{Code: model.BarMaintenance, Why: "maintenance"}
		}, have: mine},
		"but not while blind":              {given: func(s *WebhookSituation) { answering(0)(s); s.Blind = true }, have: mine, want: mine},
		"nor while a probe still names it": {given: func(s *WebhookSituation) { answering(0)(s); dead(s) }, have: mine, want: mine},
		"another's stays at first":         {given: answering(ForeignPatience - time.Second), have: theirs, want: theirs},
		"and goes after five minutes":      {given: answering(ForeignPatience), have: theirs},
		"a recovery lifts the bar":         {given: answering(0), have: barred},
		"another target's of ours stays":   {given: unlisted, have: mine, want: mine},
		"and so does another instance's":   {given: unlisted, have: theirs, want: theirs},
		"a namesake may be the dead one":   {given: func(s *WebhookSituation) { dead(s); s.Unproven = "which?" }, refusal: "which?"},
		"doubt removes nothing":            {given: func(s *WebhookSituation) { dead(s); s.Unproven = "which?" }, have: mine, want: mine},
		"a far end counts for a day":       {given: unlisted, have: endless(LongestBypass - time.Second), want: endless(LongestBypass - time.Second)},
		"and no longer":                    {given: unlisted, have: endless(LongestBypass + foreignRemovalDelay)},
		"no record: its maker may mend it": {given: unlisted, have: Bypass{Entry: true}, want: Bypass{Entry: true}},
		"but not for long":                 {given: unlisted, have: Bypass{Entry: true}, outage: longUnrecorded},
		"a far start is no record":         {given: unlisted, have: Bypass{true, madeBy("them", -2*LongestBypass)}, outage: longUnrecorded},
		"an entry with no record is ours":  {given: dead, have: Bypass{Entry: true}, want: Bypass{true, madeBy("me", 0)}},
		"a revert keeps the first start":   {given: dead, outage: WebhookOutage{Last: Bypass{BypassRecord: mine.BypassRecord}, reverts: 1}, want: mine},
		"an unlisted one is left to its maker at its end": {
			given: func(s *WebhookSituation) { s.Listed = false },
			have:  Bypass{true, madeBy("them", time.Hour)}, want: Bypass{true, madeBy("them", time.Hour)},
		},
		"and goes if its maker does not come": {
			given: func(s *WebhookSituation) { s.Listed = false }, have: Bypass{true, madeBy("them", time.Hour+foreignRemovalDelay)},
		},
		"anyone's expires, even when blind": {
			given: func(s *WebhookSituation) { s.Blind = true },
			have:  Bypass{true, madeBy("them", time.Hour)}, want: Bypass{BypassRecord: madeBy("them", time.Hour).ended(expired)},
		},
		"a reload lengthens ours, in its record too": {
			given: func(s *WebhookSituation) { s.MaxDuration = 2 * time.Hour },
			have:  mine, want: Bypass{true, BypassRecord{Owner: "me", Since: mine.Since, Expires: mine.Since.Add(2 * time.Hour), Witness: "webhooks"}},
		},
		"a reload shortens ours": {
			given: func(s *WebhookSituation) { s.MaxDuration = time.Minute },
			have:  mine, want: Bypass{BypassRecord: mine.ended(expired)},
		},
		"we give way to an insistent owner": {
			given: dead, outage: WebhookOutage{Last: Bypass{BypassRecord: mine.BypassRecord}, reverts: mostReverts},
			want: Bypass{BypassRecord: mine.ended(reverted)}, refusal: "reverting",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := WebhookSituation{Now: epoch, Instance: "me", MaxDuration: time.Hour, Listed: true}
			if c.given != nil {
				c.given(&s)
			}
			got := s.Decide(c.have, c.outage)
			if got.Bypass != c.want {
				t.Errorf("standing = %+v, want %+v", got.Bypass, c.want)
			}
			if got.Refused != (c.refusal != "") || !strings.Contains(got.Why, c.refusal) {
				t.Errorf("refused = %t (%q), want a refusal about %q", got.Refused, got.Why, c.refusal)
			}
		})
	}
}

func TestABypassIsAbandonedOnlyAfterItsMakersHeadStart(t *testing.T) {
	for overdue, want := range map[time.Duration]bool{0: false, foreignRemovalDelay: true} {
		if got := (Bypass{true, madeBy("them", time.Hour+overdue)}).abandoned("me", epoch); got != want {
			t.Errorf("%s after its end, abandoned = %t", overdue, got)
		}
	}
}

// Whatever the owner erases, and however the probes waver, a webhook that never answers gets one bounded bypass.
func TestOneOutageGetsOneBoundedBypass(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			s      = WebhookSituation{Now: epoch, Instance: "me", MaxDuration: time.Hour, Listed: true}
			have   Bypass
			o      WebhookOutage
			first  time.Time
			placed int
		)
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			s.Now = s.Now.Add(time.Duration(rapid.IntRange(0, 10).Draw(t, "minutes")) * time.Minute)
			s.Witness = rapid.SampledFrom([]string{"", "webhooks", "leaseRenewal"}).Draw(t, "witness")
			s.Blind = s.Witness == "" && rapid.Bool().Draw(t, "blind")
			s.Bar = model.Bar{Why: rapid.SampledFrom([]string{"", "", "maintenance"}).Draw(t, "withheld")}
			switch rapid.IntRange(0, 7).Draw(t, "owner") {
			case 0:
				have.Entry = false
			case 1:
				have = Bypass{}
			}

			o.Note(have, s.Instance, s.Now)
			p := s.Decide(have, o)
			o.Wrote(p, s.Instance, s.Now)
			if p.Entry && !have.Entry {
				if s.Witness == "" || s.Bar.Applies() {
					t.Fatalf("bypassed in %+v", s)
				}
				if placed++; placed == 1 {
					first = s.Now
				}
			}
			have = p.Bypass
			if placed > mostReverts || have.Entry && s.Now.Sub(first) >= s.MaxDuration {
				t.Fatalf("placed %d times, and still there %s after the first", placed, s.Now.Sub(first))
			}
		}
	})
}

func TestABlamedWebhookIsAskedOnlyUntilADoubtIsSettled(t *testing.T) {
	o, answers := WebhookOutage{Last: Bypass{Entry: true}, Doubt: true}, &AnswerStreak{}
	for _, answered := range []bool{true, false} {
		answers.Add(answered, 2, epoch)
		if settled := o.SettleDoubt(answers); settled == answered || o.MayBeOver("webhooks") != answered || !o.MayBeOver("") {
			t.Errorf("after a dry run that was answered (%t): settled = %t, outage = %+v", answered, settled, o)
		}
	}
	if new(WebhookOutage).MayBeOver("") {
		t.Error("a webhook with no outage is asked")
	}
}
