package policy

import (
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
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
	// KeptAlive names the probe whose nodes nodeKeepAlive keeps Ready. It is empty if there is none, or if renewing fails.
	KeptAlive string
	// ValidUntil is when all this must be gathered again; see [ValidUntil].
	ValidUntil time.Time
}

// A Dependent is a config entry, and whether any entry holds its subject now. The zero value stands for the remedies.
type Dependent struct {
	config.Dependent
	Held bool
}

// intentLife is shorter than any standstill that voids a verdict, so no Intent from before one is acted on after it.
const intentLife = time.Second

// ValidUntil returns how long inputs that are gathered now can be relied on. The changes are the times at which the
// clock alone alters one of them, such as the end of a leader's term. A zero time is none.
func ValidUntil(now time.Time, changes ...time.Time) time.Time {
	life := intentLife
	for _, at := range changes {
		if !at.IsZero() {
			life = min(life, at.Sub(now))
		}
	}
	return now.Add(life)
}

// The bars that are reported outside an Intent too.
const (
	StandingBy    = "standing by, since this instance is not the leader"
	InMaintenance = "in a maintenance window"
	IsHeld        = "it is held"
)

// barOfAllWrites returns the first reason to write nothing at all.
func barOfAllWrites(in Inputs, d Dependent) model.Bar {
	// A dead webhook takes our Lease along with everyone's, so host subjects and remedies do not wait for it.
	needsLeader := d.In != ""
	switch {
	case in.Lifecycle.Phase == Waiting:
		return model.Bar{Code: model.BarLifecycle, Why: in.Lifecycle.Reason}
	case needsLeader && !in.Leading:
		return model.Bar{Code: model.BarStandingBy, Why: StandingBy}
	}
	return model.Bar{}
}

// barOfNewActions returns the first reason to begin nothing new.
func barOfNewActions(in Inputs, d Dependent, state model.State) model.Bar {
	switch {
	case in.Lifecycle.Paused:
		return model.Bar{Code: model.BarLifecycle, Why: in.Lifecycle.Reason}
	case in.Maintenance:
		return model.Bar{Code: model.BarMaintenance, Why: InMaintenance}
	case d.IsFallback() && state == model.Black && !needsFallback(in, d):
		return model.Bar{Code: model.BarKeptAlive, Why: "this hold is only the fallback of nodeKeepAlive, whose renewals have not failed"}
	case d.Restart != nil && d.Held:
		return model.Bar{Code: model.BarHeld, Why: IsHeld}
	case d.Restart != nil && state == model.Black:
		return sharedCause(in, d)
	}
	return model.Bar{}
}

// sharedCause says why restarting something that is Black would not help.
func sharedCause(in Inputs, d Dependent) model.Bar {
	if in.EtcdFails {
		return model.Bar{Code: model.BarEtcdFails, Why: "the apiserver blames etcd, which a restart cannot mend"}
	}
	dependsOn := func(v Verdict) bool { return slices.Contains(d.DependsOn, v.Probe.Name) }
	isSilentController := slices.ContainsFunc(in.Verdicts, func(v Verdict) bool {
		return dependsOn(v) && v.Probe.ControllerLease != nil && v.State == model.Black
	})
	for _, v := range in.Verdicts {
		foundAnotherCause := dependsOn(v) && v.SharedCause != ""
		// Roles that are narrower than the default probes must not cost a restart.
		blindByDefault := v.Probe.Default && withoutStreak(v).State == model.Unknown
		renewalsFail := v.Probe.LeaseRenewal != nil && !withoutStreak(v).State.Working() && !blindByDefault
		switch {
		case foundAnotherCause:
			return model.Bar{Code: model.BarSharedCause, Why: notItsFault + v.SharedCause}
		case isSilentController && renewalsFail:
			return model.Bar{Code: model.BarRenewalFails, Why: "a restarted controller could not take its Lease either, since " + withoutStreak(v).String()}
		}
	}
	return model.Bar{}
}

// withoutStreak makes a verdict Black from its first failure. That is too little to act on, but enough to wait for.
func withoutStreak(v Verdict) Verdict {
	if v.Failure != "" {
		v.State, v.Message = model.Black, v.Failure
	}
	return v
}

// Decide returns the Intent for a dependent.
func Decide(in Inputs, d Dependent) model.Intent {
	intent := model.Intent{ValidUntil: in.ValidUntil}
	intent.State, intent.Cause = Combine(in.Verdicts, d.DependsOn)
	gardenersOwn := in.Gardener && d.Workload != nil && d.In == config.InManagement
	switch {
	case in.Lifecycle.Phase == Stopped && gardenersOwn:
		intent = model.Intent{Want: model.WantDisowned, Cause: in.Lifecycle.Reason, ValidUntil: in.ValidUntil}
	case in.Lifecycle.Phase == Stopped && !in.Gardener:
		// Nothing is left to protect, and nobody else would end the hold.
		intent = model.Intent{Want: model.WantUp, Cause: in.Lifecycle.Reason, ValidUntil: in.ValidUntil}
	case in.Lifecycle.Phase == Stopped:
		// Gardener puts back only its own workloads, so any other hold keeps its record until the shoot wakes.
		asleep := model.Bar{Code: model.BarLifecycle, Why: in.Lifecycle.Reason}
		return model.Intent{Cause: in.Lifecycle.Reason, Bar: asleep, ValidUntil: in.ValidUntil}
	case intent.State == model.Black:
		intent.Want = model.WantDown
	case intent.State.Working():
		intent.Want, intent.Reclaim = model.WantUp, gardenersOwn
	}
	if d.Restart != nil {
		intent.Doubt = doubtAbout(in.Verdicts, d.DependsOn)
	}
	intent.Bar, intent.BarsNew = barOfAllWrites(in, d), barOfNewActions(in, d, intent.State)
	return intent
}

// needsFallback reports whether a dependency is Black that nodeKeepAlive does not see to.
func needsFallback(in Inputs, d Dependent) bool {
	return slices.ContainsFunc(in.Verdicts, func(v Verdict) bool {
		return v.State == model.Black && v.Probe.Name != in.KeptAlive && slices.Contains(d.DependsOn, v.Probe.Name)
	})
}
