// Package explain says what a daemon would do to each dependent and remedy, and why. It asks the daemon's own policy,
// and has no rules of its own.
package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/act/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/act/preflight"
	"github.com/blackwatch-dev/blackwatch/internal/decide/installation"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/restarter"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

const lookTimeout = 10 * time.Second

// A Target is the explanation of one control plane.
type Target struct {
	Name     string
	Paused   string
	Verdicts []policy.Verdict
	// Dependents are in the order in which they would be acted on.
	Dependents []Dependent
	Remedies   []Remedy
	// Obstacles would keep an action from working, and Warnings might.
	Obstacles []preflight.Obstacle
	Warnings  []string
}

// A Dependent is what would become of one.
type Dependent struct {
	inventory.Dependent
	// Now has a sentence for each thing that would be done or is barred, or else one for why nothing is.
	Now []string
	// fallback is set if nodeKeepAlive makes its hold needless, for as long as renewing works.
	fallback bool
	// action is the scaler's next write.
	action string
}

// Of explains a target by its probes' verdicts, which it changes as assumed. It reads the cluster, and writes nothing.
func Of(ctx context.Context, t *targets.Target, h *host.Host, verdicts []verdict.Verdict, in policy.Inputs, assumed Assumptions,
	ledgerOf func(inventory.Dependent) restarter.Ledger,
) Target {
	assumed.apply(t.Spec, verdicts, in.Verdicts)
	dependents := inventory.Dependents(t, h)
	out := Target{Name: t.Name, Paused: in.Lifecycle.Reason, Verdicts: in.Verdicts}
	if in.Maintenance {
		out.Paused = cmp.Or(out.Paused, policy.InMaintenance)
	}
	if in.Lifecycle.Phase == policy.Active {
		found := preflight.Once(ctx, t, h)
		out.Obstacles, out.Warnings = found.Obstacles, found.Misplaced
		if found.Unanswered != "" {
			out.Warnings = append(out.Warnings, found.Unanswered)
		}
	}

	// Holds come first, since one bars the restart of its subject.
	held := map[installation.SubjectID]bool{}
	for _, d := range dependents {
		if d.Holdable == nil {
			continue
		}
		intent := policy.Decide(in, policy.Dependent{Dependent: d.Dependent})
		status, next := scaler.Preview(ctx, d.ForScaler(""), intent)
		held[d.ID] = held[d.ID] || status.State == scaler.Held || status.State == scaler.Holding || next.Action == scaler.ActionHold && !next.Withheld
		if status.State == scaler.Normal {
			status.Message = WithReasons(status.Message, in.Verdicts, d.DependsOn)
		}
		now := cmp.Or(next.Message, status.Message)
		keep := t.Spec.NodeKeepAlive
		fallback := keep != nil && d.IsFallback() && slices.Contains(d.DependsOn, keep.Probe)
		out.Dependents = append(out.Dependents, Dependent{Dependent: d, Now: []string{now}, fallback: fallback, action: next.Action})
	}
	slices.SortStableFunc(out.Dependents, func(a, b Dependent) int { return slices.Compare(a.turn(), b.turn()) })

	for _, d := range dependents {
		if d.Restartable != nil {
			intent := policy.Decide(in, policy.Dependent{Dependent: d.Dependent, Held: held[d.ID]})
			recovering := slices.ContainsFunc(d.DependsOn, func(name string) bool { return assumed[name].Working() })
			now := restarts(ctx, d, ledgerOf(d), intent, recovering)
			if len(now) == 0 {
				now = []string{noRestart(intent, in.Verdicts, d.DependsOn)}
			}
			out.Dependents = append(out.Dependents, Dependent{Dependent: d, Now: now})
		}
	}
	if in.Lifecycle.Phase != policy.Stopped {
		out.Remedies = remedies(ctx, t, h.Instance(), verdicts, in)
	}
	return out
}

// turn ranks releases, then holds, then the rest as an outage would take them.
func (d Dependent) turn() []int {
	switch d.action {
	case scaler.ActionRelease:
		return []int{0, d.ScaleUp.Level, int(d.ScaleUp.Delay)}
	case scaler.ActionHold:
		return []int{1, d.ScaleDown.Level, int(d.ScaleDown.Delay)}
	}
	return []int{2, d.ScaleDown.Level, int(d.ScaleDown.Delay)}
}

// restarts rules on each failing candidate. With recovering, dependencies that work are taken to have been Black.
func restarts(ctx context.Context, d inventory.Dependent, ledger restarter.Ledger, intent model.Intent, recovering bool) (rulings []string) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	candidates, err := d.Restartable.Candidates(ctx)
	if errors.Is(err, restarter.ErrMissing) {
		return []string{d.Subject() + " does not exist"}
	} else if err != nil {
		return []string{fmt.Sprintf("cannot read %s: %v", d.Subject(), err)}
	}

	now := time.Now()
	rules := policy.Restarts{Spec: *d.Restart, Startup: policy.StartupTime(d.Dependent, d.Target.Spec.Probes)}
	if recovering && intent.State.Working() {
		rules.Observe(model.Intent{State: model.Black}, now)
	}
	rules.Observe(intent, now)
	occasion, _ := rules.Occasion(intent, now)
	for _, c := range candidates {
		if occasion == nil || c.Healthy {
			continue
		}
		if d.StaticPod != "" {
			c.Started = time.Time{} // it counts from our first sight of the process, which is now
		}
		ruling := rules.Judge(occasion, c.Gather(ctx, ledger, intent.Doubt), intent, now)
		if ruling.Restart {
			rulings = append(rulings, fmt.Sprintf("would restart %s because %s", c.Name, occasion.Why))
		} else {
			rulings = append(rulings, fmt.Sprintf("not restarting %s: %s", c.Name, ruling.Bar.Why))
		}
	}
	return rulings
}

func noRestart(intent model.Intent, verdicts []policy.Verdict, dependsOn []string) string {
	if intent.Cause != "" {
		return "no restart is due while " + intent.Cause
	}
	return WithReasons("no restart is due", verdicts, dependsOn)
}

// WithReasons adds to a dependent's status why its probes call for nothing, if they all work.
func WithReasons(status string, verdicts []policy.Verdict, dependsOn []string) string {
	if state, _ := policy.Combine(verdicts, dependsOn); !state.Working() {
		return status
	}
	parts := []string{status}
	for _, v := range verdicts {
		if !slices.Contains(dependsOn, v.Probe.Name) {
			continue
		}
		// Other messages have timings in them, which would make the status differ at each look.
		reason := fmt.Sprintf("%s is %s", v.Probe.Name, v.State)
		switch {
		case v.Failure != "":
			reason += fmt.Sprintf(": failing, but not yet %d times in a row", v.Probe.FailureThreshold)
		case v.Margin != "":
			reason += ": " + v.Margin
		case v.State == model.Degraded || v.Probe.NodeLeases != nil:
			reason += ": " + v.Message
		}
		parts = append(parts, reason)
	}
	return strings.Join(parts, "; ")
}

// blackWhen says how long a probe takes to turn Black.
func blackWhen(p config.Probe) string {
	streak := policy.StreakOf(p)
	switch leases := p.NodeLeases; {
	case leases != nil:
		quorum, nodes := policy.Quorum{GracePeriod: leases.GracePeriod}, "the nodes"
		if leases.GroupBy != "" {
			nodes += ", or of those with one value of " + strings.Join(leases.GroupKeys(), " or ") + ","
		}
		return fmt.Sprintf("%.4g%% of %s have been silent for %s, of a grace period of %s", 100*leases.FailureFraction, nodes, short(quorum.Threshold()), short(leases.GracePeriod))
	case p.ControllerLease != nil:
		return "its Lease has not been renewed for " + short(p.ControllerLease.StaleAfter)
	case streak.Failures <= 1:
		return "it fails once"
	}
	return fmt.Sprintf("it fails %d times in a row, %s apart", streak.Failures, short(p.Interval))
}
