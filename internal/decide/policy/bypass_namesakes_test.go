package policy

import (
	"testing"
	"time"
)

func TestWhichNamesakeIsTakenForDead(t *testing.T) {
	dead := Namesake{Broken: true}
	for name, test := range map[string]struct {
		// surveys are of the first configuration. The second's webhook always answers.
		surveys []Namesake
		want    bool
	}{
		"none before a survey":         {},
		"one that is broken":           {[]Namesake{dead}, true},
		"not if that may be another":   {[]Namesake{{Broken: true, Unsure: true}}, false},
		"nor if nothing needs it":      {[]Namesake{{Broken: true, Idle: true}}, false},
		"nor if it fails open":         {[]Namesake{{Broken: true, FailOpen: true}}, false},
		"unless it hangs":              {[]Namesake{{Broken: true, FailOpen: true, Hangs: true}}, true},
		"it stays so under its bypass": {[]Namesake{dead, {Bypassed: true}}, true},
		"until it answers":             {[]Namesake{dead, {Bypassed: true, Alive: true}}, false},
		"a bypass alone shows nothing": {[]Namesake{{Bypassed: true}}, false},
	} {
		n := Namesakes{Configurations: []string{"first", "second"}, AnswersNeeded: 1}
		for _, seen := range test.surveys {
			seen.Configuration = "first"
			n.Observe([]Namesake{seen, {Configuration: "second", Alive: true}}, "", epoch)
		}
		getsABypass := func(configuration string) bool {
			s := WebhookSituation{Now: epoch, Listed: true, MaxDuration: time.Hour, Witness: "webhooks"}
			n.Narrow(&s, configuration)
			return s.Decide(Bypass{}, WebhookOutage{}).Entry
		}
		if first, second := getsABypass("first"), getsABypass("second"); first != test.want || second {
			t.Errorf("%s: the first is bypassed: %t, and the second: %t", name, first, second)
		}
	}
}
