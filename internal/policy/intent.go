package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// Inputs is all that is known of a target at one moment. Evidence that is out of date has become Unknown by then.
type Inputs struct {
	Verdicts []Verdict
	// EtcdFails is set while the apiserver or any probe blames etcd.
	EtcdFails bool
	Lifecycle Lifecycle
	// Gardener is set for a shoot, whose workloads gardenlet writes too.
	Gardener    bool
	Leading     bool
	Maintenance bool
}

// A Dependent is a config entry, and whether any entry holds its subject now. The zero value stands for the remedies.
type Dependent struct {
	config.Dependent
	Held bool
}

// An Intent is what is wanted of a dependent, why, and what bars it. It holds for the moment of its Inputs only,
// so an actor has it decided again just before each write.
type Intent struct {
	Want model.Want
	// State is that of the dependencies together, and Cause says why.
	State model.State
	Cause string
	// Bar says why nothing may be written, and BarsNew why nothing new may be begun while releases go on.
	Bar, BarsNew string
	// Doubt is about the silent controller that a restart is for. Whether it bars one depends on the subject's process.
	Doubt evidence.Doubt
	// Reclaim is set where a zero that closely follows our release is an echo of the hold.
	Reclaim bool
	// DryRun reports each write in place of making it. It is reported after every other bar.
	DryRun bool
}

// The bars that are reported outside an Intent too.
const (
	StandingBy    = "standing by, since this instance is not the leader"
	InMaintenance = "in a maintenance window"
)

// gates lists what can bar a write, in the order in which they are reported.
var gates = []struct {
	newOnly bool
	bar     func(Inputs, Dependent, model.State) string
}{
	{bar: func(in Inputs, _ Dependent, _ model.State) string {
		return when(in.Lifecycle.Phase == Waiting, in.Lifecycle.Reason)
	}},
	// A dead webhook takes our Lease along with everyone's, so host subjects and remedies do not wait for it.
	{bar: func(in Inputs, d Dependent, _ model.State) string { return when(d.In != "" && !in.Leading, StandingBy) }},
	{newOnly: true, bar: func(in Inputs, _ Dependent, _ model.State) string { return when(in.Maintenance, InMaintenance) }},
	{newOnly: true, bar: func(_ Inputs, d Dependent, _ model.State) string {
		return when(d.Restart != nil && d.Held, "it is held")
	}},
	{newOnly: true, bar: sharedCause},
}

func when(condition bool, bar string) string {
	if condition {
		return bar
	}
	return ""
}

// sharedCause says why restarting something that is Black would not help.
func sharedCause(in Inputs, d Dependent, state model.State) string {
	if d.Restart == nil || state != model.Black {
		return ""
	}
	if in.EtcdFails {
		return "the apiserver blames etcd, which a restart cannot mend"
	}
	silentController := slices.ContainsFunc(in.Verdicts, func(v Verdict) bool {
		return v.Probe.ControllerLease != nil && v.State == model.Black && slices.Contains(d.DependsOn, v.Probe.Name)
	})
	for _, v := range in.Verdicts {
		if v.SharedCause != "" && slices.Contains(d.DependsOn, v.Probe.Name) {
			return notItsFault + v.SharedCause
		}
		if v.Failure != "" {
			v.State, v.Message = model.Black, v.Failure
		}
		if silentController && v.Probe.LeaseRenewal != nil && !v.State.Working() {
			return "a restarted controller could not take its Lease either, since " + v.String()
		}
	}
	return ""
}

// Decide returns the Intent for a dependent.
func Decide(in Inputs, d Dependent) Intent {
	var intent Intent
	intent.State, intent.Cause = Combine(in.Verdicts, d.DependsOn)
	gardenersOwn := d.Workload != nil && d.In == config.InManagement
	switch {
	case in.Lifecycle.Phase == Stopped && gardenersOwn:
		intent = Intent{Want: model.WantDisowned, Cause: in.Lifecycle.Reason}
	case in.Lifecycle.Phase == Stopped:
		// Gardener puts back only its own workloads, so any other hold keeps its record until the shoot wakes.
		return Intent{Cause: in.Lifecycle.Reason, Bar: in.Lifecycle.Reason}
	case intent.State == model.Black:
		intent.Want = model.WantDown
	case intent.State.Working():
		intent.Want, intent.Reclaim = model.WantUp, in.Gardener && gardenersOwn
	}
	if d.Restart != nil {
		intent.Doubt = doubtAbout(in.Verdicts, d.DependsOn)
	}
	for _, gate := range gates {
		if bar := gate.bar(in, d, intent.State); gate.newOnly {
			intent.BarsNew = cmp.Or(intent.BarsNew, bar)
		} else {
			intent.Bar = cmp.Or(intent.Bar, bar)
		}
	}
	return intent
}

// AnyBar says why nothing new may be begun, or returns "".
func (i Intent) AnyBar() string { return cmp.Or(i.Bar, i.BarsNew) }

// Gist leaves out what follows a colon in a bar. That quotes a probe, whose counts and ages change from round to round.
func Gist(bar string) string {
	head, _, _ := strings.Cut(bar, ": ")
	return head
}
