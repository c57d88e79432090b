// Package report shows what the daemon knows: as JSON, metrics, a page and a table.
package report

import (
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/history"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// Document is the reply of /status and the output of `check -o json`.
type Document struct {
	// Time is the daemon's clock when it served the document, so that a reader need not trust its own.
	Time time.Time `json:"time,omitzero"`
	// Stalled says which of the daemon's loops has stopped making progress. The rest may then be out of date.
	Stalled string `json:"stalled,omitempty"`
	// CommandsRun says where the document's commands work, such as "on cp-1, as root".
	CommandsRun string `json:"commandsRun,omitempty"`

	Version  string `json:"version,omitempty"`
	Instance string `json:"instance,omitempty"`
	DryRun   bool   `json:"dryRun,omitempty"`
	// Leader is whether this instance may write to API dependents. It is true with no leader election.
	Leader bool `json:"leader"`
	// Lease is the leader Lease that this instance holds or stands by for, as namespace/name.
	Lease string `json:"lease,omitempty"`
	// Watches counts the watches held open on the management cluster.
	Watches int    `json:"watches,omitempty"`
	Config  Config `json:"config,omitzero"`
	// Problems keep the daemon from finding targets or from acting, and belong to no single target.
	Problems []string `json:"problems,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Orphans are holds of ours that the config does not cover.
	Orphans   []Orphan   `json:"orphans,omitempty"`
	Receivers []Receiver `json:"receivers,omitempty"`
	Targets   []Target   `json:"targets"`
	// HoldSearch is set only by a check.
	HoldSearch HoldSearch `json:"holdSearch,omitzero"`
	// History is nil except in a daemon's own report.
	History *history.Log `json:"-"`
}

// Receiver is an entry of notify.
type Receiver struct {
	Name string `json:"name"`
	// Error is why its latest call failed.
	Error string `json:"error,omitempty"`
}

// Config says how loading the config file has gone.
type Config struct {
	LoadedAt time.Time `json:"loadedAt,omitzero"`
	// Error is why the file on disk is not the one in use.
	Error         string `json:"error,omitempty"`
	Reloads       int    `json:"reloads"`
	FailedReloads int    `json:"failedReloads"`
}

// Orphan is a hold that no dependent covers.
type Orphan struct {
	Subject string    `json:"subject"`
	Since   time.Time `json:"since,omitzero"`
	Message string    `json:"message"`
}

// Target is one control plane.
type Target struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	// Access points the commands of its findings at the target's cluster.
	Access findings.Access `json:"-"`
	// Release is the command that undoes what the daemon is doing to it, and Resume the one that ends a release. Each is
	// quoted for a POSIX shell, and empty while it would have nothing to do.
	Release string `json:"release,omitempty"`
	Resume  string `json:"resume,omitempty"`
	// ReleasesOthers is set if Release cannot be narrowed to this target.
	ReleasesOthers bool `json:"releasesOthers,omitempty"`
	// Paused says why nothing new is done: maintenance, or the cluster's lifecycle.
	Paused string `json:"paused,omitempty"`
	// Muted is set while faults are expected. The probes still show them, but they make no finding, and so page nobody.
	Muted bool `json:"-"`
	// CanAct is whether every dependent could be acted on now. CannotAct says why not.
	CanAct    bool     `json:"canAct"`
	CannotAct []string `json:"cannotAct,omitempty"`
	model.Protection
	model.Installation

	// Findings has one entry for each root cause, worst first. [Target.Diagnose] fills it in.
	Findings []findings.Finding `json:"findings"`
	// Onset is how its open incident began, which may be before this process did.
	Onset model.Onset `json:"onset,omitzero"`

	Probes     []Probe           `json:"probes"`
	Dependents []Dependent       `json:"dependents"`
	Conditions []model.Condition `json:"conditions"`
	model.Remedies

	// Actions are the latest few, newest first. ActionCounts covers all since the target was started.
	Actions      []model.Action `json:"actions,omitempty"`
	ActionCounts []ActionCount  `json:"actionCounts,omitempty"`
}

// Probe is a probe's verdict.
type Probe struct {
	Name     string      `json:"name"`
	Kind     string      `json:"kind"`
	State    probe.State `json:"state"`
	Reason   string      `json:"reason"`
	Message  string      `json:"message"`
	Culprits []string    `json:"culprits,omitempty"`
	Warnings []string    `json:"warnings,omitempty"`
	Since    time.Time   `json:"since"`
	// Management is set if it looks at the management cluster.
	Management bool `json:"management,omitempty"`
	// Access replaces the target's in commands, for a probe that takes another way.
	Access findings.Access `json:"-"`

	// Evidence reaches readers as the target's findings, and as Notes.
	Evidence evidence.Evidence `json:"-"`
	Notes    []string          `json:"notes,omitempty"`

	SilentSince    time.Time `json:"silentSince,omitzero"`
	SilentFraction float64   `json:"silentFraction,omitempty"`
	// Zones counts the nodes of a nodeLeases probe.
	Zones []model.ZoneCount `json:"zones,omitempty"`

	LastRun         time.Time `json:"lastRun,omitzero"`
	DurationSeconds float64   `json:"durationSeconds"`
	// History is the latest results before streaks, oldest first.
	History []probe.State `json:"history,omitempty"`
	Results Results       `json:"results,omitzero"`
}

// Results counts a probe's results, before streaks, since its target was started.
type Results struct {
	Up       int `json:"up"`
	Degraded int `json:"degraded"`
	Black    int `json:"black"`
	Unknown  int `json:"unknown"`
}

// Count adds one result.
func (r *Results) Count(state probe.State) { *r.of(state)++ }

func (r *Results) of(state probe.State) *int {
	switch state {
	case probe.Up:
		return &r.Up
	case probe.Degraded:
		return &r.Degraded
	case probe.Black:
		return &r.Black
	}
	return &r.Unknown
}

// Dependent is where a dependent stands.
type Dependent struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	// State is Normal, Holding, Held, Releasing, Overridden, Ignored, Missing or Failed.
	State     string    `json:"state"`
	Message   string    `json:"message"`
	Optional  bool      `json:"optional,omitempty"`
	HeldSince time.Time `json:"heldSince,omitzero"`
	// HeldUntil is when maxHold ends the hold. It is zero for a hold with no limit.
	HeldUntil time.Time `json:"heldUntil,omitzero"`
	// HeldOn names the other hosts whose daemons hold their own copy of a unit or a static pod.
	HeldOn []string `json:"heldOn,omitempty"`
	// Undone counts how often something has lately undone the hold.
	Undone int `json:"undone,omitempty"`
	// Stopped is set on a required workload of an active target that has no replicas, and not because we hold it.
	Stopped   bool     `json:"stopped,omitempty"`
	DependsOn []string `json:"dependsOn,omitempty"`
	// OnHost is set on a unit or a static pod.
	OnHost bool `json:"onHost,omitempty"`
	// Controller names the leader Lease that it renews, if that is known.
	Controller string `json:"-"`
	// Fallback is set if holding it keeps the pods of silent nodes.
	Fallback bool `json:"-"`
}

// ActionCount is how often an action had an outcome.
type ActionCount struct {
	Action  string        `json:"action"`
	Outcome model.Outcome `json:"outcome"`
	Count   int           `json:"count"`
}

// WithProbedConditions leaves out the conditions that no probe counts toward, which tell a person nothing.
func (d Document) WithProbedConditions() Document {
	d.Targets = slices.Clone(d.Targets)
	for i, t := range d.Targets {
		d.Targets[i].Conditions = slices.DeleteFunc(slices.Clone(t.Conditions), func(c model.Condition) bool { return c.Unprobed })
	}
	return d
}
