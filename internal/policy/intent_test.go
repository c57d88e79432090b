package policy

import (
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/config"
)

func TestDecide(t *testing.T) {
	var (
		own        = []string{"own"}
		workload   = Dependent{Dependent: config.Dependent{Workload: &config.Workload{}, In: config.InManagement, DependsOn: own}}
		annotation = Dependent{Dependent: config.Dependent{Annotation: &config.Annotation{}, In: config.InManagement, DependsOn: own}}
		staticPod  = Dependent{Dependent: config.Dependent{StaticPod: "kcm.yaml", DependsOn: own}}
		restarted  = Dependent{Dependent: config.Dependent{StaticPod: "kcm.yaml", DependsOn: own, Restart: &config.Restart{}}}
		lease      = &config.Probe{Name: "own", ControllerLease: &config.ControllerLeaseProbe{}}
		renewal    = &config.Probe{Name: "renewal", LeaseRenewal: &config.LeaseRenewalProbe{}}
		asleep     = Lifecycle{Phase: Stopped, Reason: "hibernated"}
	)
	renewals := func(v Verdict) func(*Inputs) {
		return func(in *Inputs) { v.Probe = renewal; in.Verdicts = append(in.Verdicts, v) }
	}
	standby := func(in *Inputs) { in.Leading = false }
	for name, tc := range map[string]struct {
		dependent    Dependent
		state        State
		given        func(*Inputs)
		want         Want
		bar, barsNew string
		reclaim      bool
	}{
		"Black":                       {dependent: workload, state: Black, want: WantDown},
		"Degraded":                    {dependent: workload, state: Degraded, want: WantUp},
		"Unknown":                     {dependent: workload},
		"a standby, in the API":       {dependent: workload, state: Black, given: standby, want: WantDown, bar: StandingBy},
		"a standby, on the host":      {dependent: staticPod, state: Black, given: standby, want: WantDown},
		"a standby's remedies":        {given: standby, want: WantUp},
		"maintenance":                 {dependent: workload, state: Up, given: func(in *Inputs) { in.Maintenance = true }, want: WantUp, barsNew: InMaintenance},
		"waking up":                   {dependent: staticPod, state: Black, given: func(in *Inputs) { in.Lifecycle = Lifecycle{Phase: Waiting, Reason: "waking"} }, want: WantDown, bar: "waking"},
		"hibernated, Gardener's own":  {dependent: workload, state: Up, given: func(in *Inputs) { in.Lifecycle = asleep }, want: WantDisowned},
		"hibernated, any other":       {dependent: annotation, state: Up, given: func(in *Inputs) { in.Lifecycle = asleep }, bar: "hibernated"},
		"an active shoot":             {dependent: workload, state: Up, given: func(in *Inputs) { in.Gardener = true }, want: WantUp, reclaim: true},
		"a wedged controller":         {dependent: restarted, state: Black, given: renewals(Verdict{State: Up}), want: WantDown},
		"one that is held":            {dependent: Dependent{restarted.Dependent, true}, state: Black, want: WantDown, barsNew: "it is held"},
		"renewals are refused":        {dependent: restarted, state: Black, given: renewals(Verdict{State: Black}), want: WantDown, barsNew: "renewal is Black"},
		"renewals have begun to fail": {dependent: restarted, state: Black, given: renewals(Verdict{State: Up, Failure: "slow"}), want: WantDown, barsNew: "renewal is Black: slow"},
		"renewals cannot be tried":    {dependent: restarted, state: Black, given: renewals(Verdict{}), want: WantDown, barsNew: "renewal is Unknown"},
		"others are silent too":       {dependent: restarted, state: Black, given: func(in *Inputs) { in.Verdicts[0].SharedCause = "a policy" }, want: WantDown, barsNew: "own fault, since a policy"},
		"nor the restart of another": {dependent: restarted, state: Black, given: func(in *Inputs) {
			in.Verdicts = append(in.Verdicts, Verdict{Probe: &config.Probe{Name: "other"}, State: Black, SharedCause: "a webhook"})
		}, want: WantDown},
		"which bars no hold":           {dependent: staticPod, state: Black, given: func(in *Inputs) { in.Verdicts[0].SharedCause = "a policy" }, want: WantDown},
		"etcd bars a restart":          {dependent: restarted, state: Black, given: func(in *Inputs) { in.EtcdFails = true }, want: WantDown, barsNew: "etcd"},
		"but not one after a recovery": {dependent: restarted, state: Up, given: func(in *Inputs) { in.EtcdFails = true }, want: WantUp},
		"a shared cause bars no hold":  {dependent: staticPod, state: Black, given: renewals(Verdict{State: Black}), want: WantDown},
		"nor a restart for other cause": {dependent: restarted, state: Black, given: func(in *Inputs) {
			renewals(Verdict{State: Black})(in)
			in.Verdicts[0].Probe = &config.Probe{Name: "own"}
		}, want: WantDown},
	} {
		in := Inputs{Leading: true, Verdicts: []Verdict{{Probe: lease, State: tc.state}}}
		if tc.given != nil {
			tc.given(&in)
		}
		got := Decide(in, tc.dependent)
		if got.Want != tc.want || got.Bar != tc.bar || got.Reclaim != tc.reclaim || !strings.Contains(got.BarsNew, tc.barsNew) || (got.BarsNew == "") != (tc.barsNew == "") {
			t.Errorf("%s: %+v, want %s, barred by %q, and anything new by %q", name, got, tc.want, tc.bar, tc.barsNew)
		}
	}
}

func TestSweep(t *testing.T) {
	for name, tc := range map[string]struct {
		item Item
		want Disposal
	}{
		"claimed":                       {Item{Claimed: true, Complete: true, Departed: true}, Leave},
		"dropped by a reload":           {Item{Complete: true, Departed: true}, Undo},
		"while targets are unknown":     {Item{Departed: true}, Postpone},
		"on a standby":                  {Item{Complete: true, Departed: true, NeedsLeader: true}, Postpone},
		"on the leader":                 {Item{Complete: true, Departed: true, NeedsLeader: true, Leading: true}, Undo},
		"in a dry run":                  {Item{Complete: true, Departed: true, DryRun: true}, Leave},
		"of a sleeping shoot":           {Item{Complete: true, Departed: true, Phase: Stopped}, Leave},
		"found by a search":             {Item{Complete: true}, Report},
		"asked for":                     {Item{Complete: true, Asked: true}, Undo},
		"asked for, of a known target":  {Item{Claimed: true, Asked: true}, Undo},
		"asked for, of an unknown one?": {Item{Asked: true}, Postpone},
	} {
		if got, _ := Sweep(tc.item); got != tc.want {
			t.Errorf("%s: %d, want %d", name, got, tc.want)
		}
	}
}
