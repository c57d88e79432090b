package policy

import (
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

func TestWhenASilentControllerIsRestarted(t *testing.T) {
	now := time.Now()
	ago := func(minutes ...int) (times []time.Time) {
		for _, m := range minutes {
			times = append(times, now.Add(-time.Duration(m)*time.Minute))
		}
		return times
	}
	runs := func(hostname string, minutes int) RestartFacts {
		return RestartFacts{Processes: map[string]time.Time{hostname: ago(minutes)[0]}}
	}
	refusals := evidence.Doubt{Why: "refusals"}
	elsewhere := evidence.Doubt{Why: "three apiservers", OnlyOtherAPIServers: true, Holder: "a_1234", Renewed: ago(5)[0]}
	for name, test := range map[string]struct {
		doubt     evidence.Doubt
		cause     string
		candidate RestartFacts
		bar       string
	}{
		"no doubt":                           {},
		"a doubt":                            {doubt: refusals, bar: "refusals"},
		"which a process that hangs settles": {doubt: refusals, candidate: RestartFacts{HealthTimeouts: 3}},
		"but not one that is slow twice":     {doubt: refusals, candidate: RestartFacts{HealthTimeouts: 2}, bar: "refusals"},
		"but not a cause":                    {cause: "etcd", candidate: RestartFacts{HealthTimeouts: 3}, bar: "etcd"},
		"nor one that merely runs on":        {doubt: refusals, candidate: runs("a", 9), bar: "refusals"},
		"other apiservers":                   {doubt: elsewhere, bar: "three apiservers"},
		"and a holder that has not exited":   {doubt: elsewhere, candidate: runs("a", 9)},
		"or one that has":                    {doubt: elsewhere, candidate: runs("a", 3), bar: "three apiservers"},
		"or a standby":                       {doubt: elsewhere, candidate: runs("b", 9), bar: "three apiservers"},
		"or a pod that does not run":         {doubt: elsewhere, candidate: RestartFacts{Processes: map[string]time.Time{"a": {}}}, bar: "three apiservers"},
		"pods that we cannot see":            {candidate: RestartFacts{ProcessesUnseen: "no grant"}, bar: "no grant"},

		"a pod that is backing off":         {candidate: RestartFacts{BackingOff: true}, bar: "backing off"},
		"a static pod that may be":          {candidate: RestartFacts{NoProcessSince: ago(5)[0]}, bar: "backing off"},
		"but not for longer than a kubelet": {candidate: RestartFacts{NoProcessSince: ago(6)[0]}},

		"a budget that other instances spent":    {candidate: RestartFacts{Restarts: ago(30, 20)}, bar: "budget"},
		"or we, though the subject has lost it":  {candidate: RestartFacts{Charges: ago(30, 20)}, bar: "budget"},
		"one restart that both have":             {candidate: RestartFacts{Charges: ago(20), Restarts: ago(20)}},
		"restarts long ago, or by a wrong clock": {candidate: RestartFacts{Restarts: ago(90, 20, -600)}},
	} {
		t.Run(name, func(t *testing.T) {
			rules := Restarts{Spec: config.Restart{When: config.WhenBlack, Cooldown: time.Minute, Budget: 2, BudgetPeriod: time.Hour}, Startup: time.Minute}
			intent := model.Intent{State: model.Black, BarsNew: model.Bar{Why: test.cause}, Doubt: test.doubt}
			rules.Observe(intent, now)
			occasion, _ := rules.Occasion(intent, now)
			if got := rules.Judge(occasion, test.candidate, intent, now); got.Restart != (test.bar == "") || !strings.Contains(got.Bar.Why, test.bar) {
				t.Errorf("ruling = %+v, want the bar %q", got, test.bar)
			}
		})
	}
}

func TestWhichProcessHasOutlivedItsLease(t *testing.T) {
	renewed := time.Now()
	before, after := renewed.Add(-time.Hour), renewed.Add(time.Minute)
	candidate := RestartFacts{Processes: map[string]time.Time{"cp-1": before, "cp-1-new": after}}
	for holder, want := range map[string]bool{
		"cp-1": true, "cp-1_3f2a": true, "cp-1-external-controller": true,
		"cp-10": false, "cp-1-b_3f2a": false, "cp-1-new-external-controller": false, "": false,
	} {
		if got := candidate.outlivedItsLease(evidence.Doubt{Holder: holder, Renewed: renewed}); got != want {
			t.Errorf("with the holder %q: %t, want %t", holder, got, want)
		}
	}
}

func TestThePodThatHasRunLongestSpeaksForAll(t *testing.T) {
	var c RestartFacts
	for _, pod := range []struct {
		name                       string
		started, wantStarted       time.Time
		backingOff, wantBackingOff bool
	}{
		{name: "crashing", backingOff: true, wantBackingOff: true},
		{name: "pending", wantBackingOff: true},
		{name: "new", started: epoch.Add(time.Hour), wantStarted: epoch.Add(time.Hour)},
		{name: "old", started: epoch, wantStarted: epoch},
		{name: "newer", started: epoch.Add(2 * time.Hour), wantStarted: epoch},
		{name: "crashing too", backingOff: true, wantStarted: epoch},
	} {
		c.AddProcess(pod.name, pod.started, pod.backingOff)
		if !c.Started.Equal(pod.wantStarted) || c.BackingOff != pod.wantBackingOff || !c.Processes[pod.name].Equal(pod.started) {
			t.Errorf("after the pod %q: %+v", pod.name, c)
		}
	}
}

func TestAProcessIsProbedOnlyWhileThatCouldSettleADoubt(t *testing.T) {
	for timeouts, want := range []bool{true, true, true, false} {
		c := RestartFacts{HealthTimeouts: timeouts}
		if got := c.NeedsHealthProbe(model.Doubt{Why: "refusals"}); got != want || c.NeedsHealthProbe(model.Doubt{}) {
			t.Errorf("after %d timeouts: %t with a doubt, want %t, and never without one", timeouts, got, want)
		}
	}
}
