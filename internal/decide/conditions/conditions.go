// Package conditions rolls a target's probes up into Gardener's four health conditions.
//
// Conditions are for reports. They are slower to fail than verdicts, and no action depends on them.
package conditions

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

const (
	statusTrue        = "True"
	statusFalse       = "False"
	statusUnknown     = "Unknown"
	statusProgressing = "Progressing"

	reasonNotChecked    = "ConditionNotChecked"
	reasonPartlyChecked = "ConditionPartlyChecked"
	reasonAPIServerDown = "APIServerDown"
)

type definition struct {
	name, success string
	threshold     time.Duration
	// partial are the kinds of probe that can show it to be false, but look at too little to make it true.
	partial []string
}

var definitions = [...]definition{
	{config.APIServerAvailable, "HealthzRequestSucceeded", time.Minute, nil},
	{config.ControlPlaneHealthy, "ControlPlaneRunning", time.Minute, []string{"leaseRenewal"}},
	{config.EveryNodeReady, "EveryNodeReady", 5 * time.Minute, []string{"nodeLeases"}},
	{config.SystemComponentsHealthy, "SystemComponentsRunning", time.Minute, []string{"discovery", "webhooks", "tunnel"}},
}

// silentNodes are the reasons for which nothing is held although many nodes have stopped renewing their Leases.
var silentNodes = []string{model.ReasonSomeNodesSilent, model.ReasonNodesRejoining, model.ReasonNodesNotAnswering}

// A Tracker keeps the conditions of one target. It is not safe for concurrent use.
type Tracker struct {
	probes     map[string]config.Probe
	probed     map[string]bool
	thresholds map[string]time.Duration
	states     [len(definitions)]state
}

type state struct {
	shown model.Condition
	// falseAt is when the current failure stops being Progressing. It is zero while nothing fails.
	falseAt time.Time
	// working is set if its probes all worked at the last update.
	working bool
}

// New returns a Tracker whose conditions are all Unknown.
func New(spec config.Target) *Tracker {
	t := &Tracker{probes: map[string]config.Probe{}, probed: map[string]bool{}, thresholds: map[string]time.Duration{}}
	for _, p := range spec.Probes {
		t.probes[p.Name], t.probed[p.Condition] = p, true
	}
	for _, d := range definitions {
		t.thresholds[d.name] = d.threshold
	}
	maps.Copy(t.thresholds, spec.ConditionThresholds)
	return t
}

// Update returns the four conditions. Call it whenever a verdict changes, and before each report.
func (t *Tracker) Update(now time.Time, verdicts []verdict.Verdict, life policy.Lifecycle) []model.Condition {
	conditions := make([]model.Condition, len(definitions))
	for i, d := range definitions {
		s, next := &t.states[i], t.look(d, verdicts, life)
		unproven := next.Reason == reasonPartlyChecked
		switch {
		case next.Status != statusFalse:
			s.falseAt = time.Time{}
		case !s.falseAt.IsZero():
		case s.working:
			s.falseAt = now.Add(t.thresholds[d.name])
		default:
			s.falseAt = now
		}
		if next.Status == statusFalse && (now.Before(s.falseAt) || life.Pardon) {
			next.Status = statusProgressing
		}
		next.Type, next.Since, next.Unprobed = d.name, s.shown.Since, !t.probed[d.name] || unproven
		if next.Status != s.shown.Status {
			next.Since = now
		}
		s.shown, s.working, conditions[i] = next, next.Status == statusTrue || unproven, next
	}
	return conditions
}

// look says what a condition would be with no threshold and no pardon.
func (t *Tracker) look(d definition, verdicts []verdict.Verdict, life policy.Lifecycle) model.Condition {
	switch {
	case life.Hibernated:
		return model.Condition{Status: statusTrue, Reason: reasonNotChecked, Message: "the cluster is hibernated"}
	case life.Phase == policy.Stopped:
		return model.Condition{Status: statusUnknown, Reason: reasonNotChecked, Message: life.Reason}
	}

	byState := map[model.State][]verdict.Verdict{}
	down, fromOutside := t.apiserverDown(verdicts), false
	var vouchedFor bool
	for _, v := range verdicts {
		if v.Reason == model.ReasonWorkloadsHeld {
			// The probe goes easy on a hold so as not to prolong it. A report has no such need.
			v.State, v.Reason = model.Black, model.ReasonControllersScaledDown
		}
		// Nobody has allowed a default probe any nodes that are not ready.
		if p := t.probes[v.Name]; slices.Contains(silentNodes, v.Reason) || p.Default && p.Nodes != nil && v.State == model.Degraded {
			v.State = model.Black
		}
		if p := t.probes[v.Name]; p.Condition == d.name && !policy.HasNoSubject(p, v.Result) {
			vouchedFor = vouchedFor || !slices.Contains(d.partial, v.Kind) && v.Evidence.Unseen == nil && v.Reason != model.ReasonNothingMatched
			if unseen := v.Evidence.Unseen; unseen != nil && unseen.Reason == model.ReasonNothingMatched && v.State == model.Up {
				v.State, v.Message = model.Unknown, unseen.Message
			}
			// What lives in the management cluster is still checked while the target's apiserver is down.
			fromOutside = fromOutside || p.In == config.InManagement && v.State == model.Black
			byState[v.State] = append(byState[v.State], v)
		}
	}
	black, unknown, degraded := byState[model.Black], byState[model.Unknown], byState[model.Degraded]
	blind := down && (d.name == config.EveryNodeReady || d.name == config.SystemComponentsHealthy || len(unknown) > 0 && !fromOutside)
	switch {
	case down && d.name == config.APIServerAvailable && len(black) > 0:
		return model.Condition{Status: statusFalse, Reason: reasonAPIServerDown, Message: describe(black)}
	case blind:
		return model.Condition{Status: statusUnknown, Reason: reasonAPIServerDown, Message: "cannot be checked while the apiserver is down"}
	case len(black) > 0:
		return model.Condition{Status: statusFalse, Reason: failureReason(black[0]), Message: describe(black)}
	case len(unknown) > 0:
		return model.Condition{Status: statusUnknown, Reason: unknownReason(unknown[0]), Message: describe(unknown)}
	case len(byState) > 0 && !vouchedFor:
		return model.Condition{Status: statusUnknown, Reason: reasonPartlyChecked, Message: "no probe looks at all of it; " + describe(slices.Concat(degraded, byState[model.Up]))}
	case len(degraded) > 0:
		return model.Condition{Status: statusTrue, Reason: d.success, Message: describe(degraded)}
	case len(byState[model.Up]) > 0:
		return model.Condition{Status: statusTrue, Reason: d.success, Message: "all its probes are Up"}
	}
	return model.Condition{Status: statusUnknown, Reason: reasonNotChecked, Message: "no probe counts toward it"}
}

func (t *Tracker) apiserverDown(verdicts []verdict.Verdict) bool {
	return slices.ContainsFunc(verdicts, func(v verdict.Verdict) bool {
		spec := t.probes[v.Name].APIServer
		return spec != nil && spec.Via == config.ViaInternal && v.State == model.Black
	})
}

// failureReason uses Gardener's word where the probe has another of its own.
func failureReason(v verdict.Verdict) string {
	switch v.Kind {
	case "apiserver":
		return "HealthzRequestFailed"
	case "nodeLeases":
		return "TooManyExpiredNodeLeases"
	}
	return v.Reason
}

// unknownReason tells a report that has gone stale from a check that could not be made.
func unknownReason(v verdict.Verdict) string {
	if strings.HasSuffix(v.Reason, "OutdatedHealthCheckReport") {
		return v.Reason
	}
	return "ConditionCheckError"
}

func describe(verdicts []verdict.Verdict) string {
	parts := make([]string, len(verdicts))
	for i, v := range verdicts {
		parts[i] = fmt.Sprintf("%s: %s", v.Name, cmp.Or(v.Message, "no result yet"))
	}
	return strings.Join(parts, "; ")
}
