package remedy

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var epoch = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func madeBy(owner string, ago time.Duration) record {
	return record{Owner: owner, Since: epoch.Add(-ago), Expires: epoch.Add(time.Hour - ago), Witness: kindWebhooks}
}

func (r record) ended(e ending) record {
	r.Ended = e
	return r
}

func TestDecide(t *testing.T) {
	dead := func(s *situation) { s.witness = kindWebhooks }
	answering := func(d time.Duration) func(*situation) {
		return func(s *situation) { s.answeringSince = epoch.Add(-d) }
	}
	mine, theirs := standing{true, madeBy("me", time.Minute)}, standing{true, madeBy("them", time.Minute)}
	barred := standing{record: madeBy("them", 2*time.Hour).ended(expired)}
	released := standing{record: record{OffUntil: epoch.Add(time.Minute)}}

	for name, c := range map[string]struct {
		have, want standing
		outage     outage
		given      func(*situation)
		refusal    string
	}{
		"a dead webhook is bypassed":       {given: dead, want: standing{true, madeBy("me", 0)}},
		"unless it is not listed":          {given: func(s *situation) { dead(s); s.listed = false }},
		"or it is maintenance":             {given: func(s *situation) { dead(s); s.withheld = "maintenance" }, refusal: "maintenance"},
		"or it was released":               {given: dead, have: released, want: released, refusal: "release"},
		"or a bypass has expired":          {given: dead, have: barred, want: barred, refusal: "maxDuration"},
		"even if that record was erased":   {given: dead, outage: outage{last: barred}, refusal: "maxDuration"},
		"or another's has only just gone":  {given: dead, outage: outage{doubt: true}},
		"a release lapses":                 {given: dead, have: standing{record: record{OffUntil: epoch}}, want: standing{true, madeBy("me", 0)}},
		"a release outlasts a recovery":    {given: answering(0), have: released, want: released},
		"silence is no recovery":           {have: mine, want: mine},
		"ours goes on recovery":            {given: answering(0), have: mine},
		"also during maintenance":          {given: func(s *situation) { answering(0)(s); s.withheld = "maintenance" }, have: mine},
		"but not while blind":              {given: func(s *situation) { answering(0)(s); s.blind = true }, have: mine, want: mine},
		"nor while a probe still names it": {given: func(s *situation) { answering(0)(s); dead(s) }, have: mine, want: mine},
		"another's stays at first":         {given: answering(foreignPatience - time.Second), have: theirs, want: theirs},
		"and goes after five minutes":      {given: answering(foreignPatience), have: theirs},
		"a recovery lifts the bar":         {given: answering(0), have: barred},
		"ours goes once it is not listed":  {given: func(s *situation) { s.listed = false }, have: mine},
		"another's does not":               {given: func(s *situation) { s.listed = false }, have: theirs, want: theirs},
		"an entry with no record is ours":  {given: dead, have: standing{entry: true}, want: standing{true, madeBy("me", 0)}},
		"a revert keeps the first start":   {given: dead, outage: outage{last: standing{record: mine.record}, reverts: 1}, want: mine},
		"an unlisted one is left to its maker at its end": {
			given: func(s *situation) { s.listed = false },
			have:  standing{true, madeBy("them", time.Hour)}, want: standing{true, madeBy("them", time.Hour)},
		},
		"and goes if its maker does not come": {
			given: func(s *situation) { s.listed = false }, have: standing{true, madeBy("them", time.Hour+foreignPatience)},
		},
		"anyone's expires, even when blind": {
			given: func(s *situation) { s.blind = true },
			have:  standing{true, madeBy("them", time.Hour)}, want: standing{record: madeBy("them", time.Hour).ended(expired)},
		},
		"a reload shortens ours": {
			given: func(s *situation) { s.maxDuration = time.Minute },
			have:  mine, want: standing{record: mine.ended(expired)},
		},
		"we give way to an insistent owner": {
			given: dead, outage: outage{last: standing{record: mine.record}, reverts: mostReverts},
			want: standing{record: mine.ended(reverted)}, refusal: "reverting",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := situation{now: epoch, instance: "me", maxDuration: time.Hour, listed: true}
			if c.given != nil {
				c.given(&s)
			}
			got := s.decide(c.have, c.outage)
			if got.standing != c.want {
				t.Errorf("standing = %+v, want %+v", got.standing, c.want)
			}
			if got.refused != (c.refusal != "") || !strings.Contains(got.why, c.refusal) {
				t.Errorf("refused = %t (%q), want a refusal about %q", got.refused, got.why, c.refusal)
			}
		})
	}
}

// Whatever the owner erases, and however the probes waver, a webhook that never answers gets one bounded bypass.
func TestOneOutageGetsOneBoundedBypass(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			s      = situation{now: epoch, instance: "me", maxDuration: time.Hour, listed: true}
			have   standing
			o      outage
			first  time.Time
			placed int
		)
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			s.now = s.now.Add(time.Duration(rapid.IntRange(0, 10).Draw(t, "minutes")) * time.Minute)
			s.witness = rapid.SampledFrom([]string{"", kindWebhooks, kindLeaseRenewal}).Draw(t, "witness")
			s.blind = s.witness == "" && rapid.Bool().Draw(t, "blind")
			s.withheld = rapid.SampledFrom([]string{"", "", "maintenance"}).Draw(t, "withheld")
			switch rapid.IntRange(0, 7).Draw(t, "owner") {
			case 0:
				have.entry = false
			case 1:
				have = standing{}
			}

			o.note(have, s.instance)
			p := s.decide(have, o)
			o.wrote(p, s.instance)
			if p.entry && !have.entry {
				if s.witness == "" || s.withheld != "" {
					t.Fatalf("bypassed in %+v", s)
				}
				if placed++; placed == 1 {
					first = s.now
				}
			}
			have = p.standing
			if placed > mostReverts || have.entry && s.now.Sub(first) >= s.maxDuration {
				t.Fatalf("placed %d times, and still there %s after the first", placed, s.now.Sub(first))
			}
		}
	})
}
