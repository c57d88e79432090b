package policy

import (
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
)

func TestWhichNamesakeIsTakenForDead(t *testing.T) {
	var (
		closed, open = &webhook.Hook{Configuration: "first"}, &webhook.Hook{Configuration: "first", FailOpen: true}
		bypassed     = &webhook.Hook{Configuration: "first", Bypassed: true}
		dead         = webhook.Status{Hook: closed, Health: webhook.Broken}
		other        = webhook.Status{Hook: &webhook.Hook{Configuration: "second"}, Health: webhook.Alive}
	)
	for name, test := range map[string]struct {
		// surveys are of the first configuration. The second's webhook always answers.
		surveys []webhook.Status
		want    bool
	}{
		"none before a survey":         {},
		"one that is broken":           {[]webhook.Status{dead}, true},
		"not if that may be another":   {[]webhook.Status{{Hook: closed, Health: webhook.Broken, Unsure: true}}, false},
		"nor if nothing needs it":      {[]webhook.Status{{Hook: closed, Health: webhook.Broken, Idle: true}}, false},
		"nor if it fails open":         {[]webhook.Status{{Hook: open, Health: webhook.Broken}}, false},
		"unless it hangs":              {[]webhook.Status{{Hook: open, Health: webhook.Broken, Fault: webhook.Hanging}}, true},
		"it stays so under its bypass": {[]webhook.Status{dead, {Hook: bypassed}}, true},
		"until it answers":             {[]webhook.Status{dead, {Hook: bypassed, Health: webhook.Alive}}, false},
		"a bypass alone shows nothing": {[]webhook.Status{{Hook: bypassed}}, false},
	} {
		n := Namesakes{Configurations: []string{closed.Owner(), other.Hook.Owner()}, AnswersNeeded: 1}
		for _, seen := range test.surveys {
			n.Observe([]webhook.Status{seen, other}, "", epoch)
		}
		getsABypass := func(configuration string) bool {
			s := WebhookSituation{Now: epoch, Listed: true, MaxDuration: time.Hour, Witness: "webhooks"}
			n.Narrow(&s, configuration)
			return s.Decide(Bypass{}, WebhookOutage{}).Entry
		}
		if first, second := getsABypass(closed.Owner()), getsABypass(other.Hook.Owner()); first != test.want || second {
			t.Errorf("%s: the first is bypassed: %t, and the second: %t", name, first, second)
		}
	}
}
