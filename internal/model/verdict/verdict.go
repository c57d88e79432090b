// Package verdict has what one look of a probe saw, and where the probe stands after many.
package verdict

import (
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// Result is the outcome of one look.
type Result struct {
	State model.State
	// Reason is a stable code, listed in docs/reference/reason-codes.md.
	Reason string
	// Message is for a person. It may quote the cluster, so escape it for wherever it is shown.
	Message string
	// Culprits names what is broken: webhooks, API groups, health checks, nodes.
	Culprits []string
	// Warnings do not change the state.
	Warnings []string
	// Evidence is the same as data, from which Blackwatch makes its findings.
	Evidence evidence.Evidence

	// SilentSince is when the Lease behind a Black result was last renewed.
	SilentSince time.Time
	// SilentFraction is the share of the nodes that have stopped renewing.
	SilentFraction float64
	// Nodes is set by the probe that nodeKeepAlive names, whenever it could list the Leases.
	Nodes *model.NodeSurvey
	// Zones counts the nodes of a nodeLeases probe, whenever it could judge them.
	Zones []model.ZoneCount
	// Next is when to look again. It is zero unless the probe knows better than a fixed interval.
	Next time.Time
}

// Verdict is where a probe stands after streaks and gates.
type Verdict struct {
	Name, Kind string
	// Result is the latest one that agrees with the verdict.
	Result
	// Since is when the state was entered. Moving between Up and Degraded counts.
	Since time.Time
	// Confirmed is when the latest result that agrees with it came in.
	Confirmed time.Time
	// Seen is false until the probe has first had its say.
	Seen bool
	// Tolerated is set on a Black verdict that people are shown as Degraded.
	Tolerated bool
}

// Named returns the verdict of the probe with that name. If there is none it is zero, and so Unknown.
func Named(verdicts []Verdict, name string) Verdict {
	for _, v := range verdicts {
		if v.Name == name {
			return v
		}
	}
	return Verdict{}
}
