package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/installation"
	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/internal/act/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/protection"
	"github.com/blackwatch-dev/blackwatch/internal/engine/probing"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/internal/show/explain"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// Report returns all that the daemon knows, without I/O.
func (d *Daemon) Report() report.Document {
	lead := d.election.Load().State()
	doc := report.Document{Version: d.opts.Version, Instance: d.opts.Host.Instance(), DryRun: d.opts.DryRun, Leader: lead.Leading, Targets: []report.Target{}}
	doc.Receivers = d.receivers.Receivers()
	doc.History, doc.CommandsRun = d.opts.History, d.opts.Invocation.where()
	if lead.Trouble != nil {
		doc.Problems = append(doc.Problems, lead.Trouble.Error())
	}

	d.mu.Lock()
	doc.Config, doc.Orphans, doc.Warnings = d.loading, d.orphans, slices.Clone(d.config.Warnings)
	if !d.opts.DryRun {
		doc.Lease = installation.LeaseName(d.config)
	}
	entries, runners, management := d.entries, d.runners, d.config.Management
	if d.management != nil {
		doc.Watches = d.management.Watches()
	}
	d.mu.Unlock()

	if err := d.opts.History.Err(); err != nil {
		doc.Warnings = append(doc.Warnings, err.Error())
	}
	for _, e := range entries {
		snapshot := e.source.Snapshot()
		if snapshot.Err != nil {
			doc.Problems = append(doc.Problems, fmt.Sprintf("%s: %v", e.spec.Name, snapshot.Err))
		}
		doc.Warnings = append(doc.Warnings, snapshot.Warnings...)
		for _, t := range snapshot.Targets {
			if r := runners[t]; r != nil {
				target, warnings := r.report(lead.Trouble, management)
				if doc.Config.Error != "" {
					d.opts.Invocation.releaseWithoutConfig(&target, t, management)
				}
				doc.Targets, doc.Warnings = append(doc.Targets, target), append(doc.Warnings, warnings...)
				for _, warning := range r.preflight.Result().Misplaced {
					doc.Warnings = append(doc.Warnings, t.Name+": "+warning)
				}
			}
		}
	}
	return doc
}

// Alive returns an error if a loop has stopped making progress. A cluster that is down is no such error.
func (d *Daemon) Alive() error {
	now := time.Now()
	if beat := d.beat.Load(); beat != nil && now.Sub(*beat) > heartbeat+probing.StallMargin {
		return errors.New("the main loop has stalled")
	}
	for _, r := range d.currentRunners() {
		if err := r.probes.Stalled(now); err != nil {
			return fmt.Errorf("target %s: %w", r.target.Name, err)
		}
	}
	return nil
}

// Ready returns nil once the config is in use, on a standby too and whatever the state of the clusters.
func (d *Daemon) Ready() error {
	if d.beat.Load() == nil {
		return errors.New("starting")
	}
	return d.Alive()
}

func (r *runner) report(electionTrouble error, management *config.Connection) (_ report.Target, warnings []string) {
	t, in := r.gather(electionTrouble)
	t.Protection = protection.Judge(in)
	r.daemon.opts.Invocation.addCommands(&t, r.target, management)
	warnings = t.LeaveOutRefused(r.target.Spec)
	t.Diagnose()
	return t, warnings
}

// gather returns the target's report before anything is concluded from it.
func (r *runner) gather(electionTrouble error) (report.Target, protection.Input) {
	r.mu.Lock()
	defer r.mu.Unlock()
	verdicts, in := r.inputs()
	life := r.target.Lifecycle()
	t := report.Target{
		Name: r.target.Name, Namespace: r.target.Namespace, Probes: r.probes.Report(),
		Dependents: make([]report.Dependent, 0, len(r.dependents)), Remedies: r.remedies.Status(),
	}
	t.Actions, t.ActionCounts = r.journal.Actions()
	t.Onset = r.journal.Onset()
	for i, shown := range t.Probes {
		t.Probes[i].Zones = r.zones.Split(verdict.Named(verdicts, shown.Name).Zones)
	}
	if r.phase == policy.Stopped {
		for i := range t.Probes {
			t.Probes[i].Reason, t.Probes[i].Message = "Paused", "not probed, since "+life.Reason
		}
	}

	t.Conditions = append([]model.Condition{}, r.conditions.Update(time.Now(), verdicts, life)...)
	t.Paused, t.CannotAct = life.Reason, r.preflight.Result().CannotAct()
	t.Muted = life.Paused
	if in.Maintenance {
		t.Paused = cmp.Or(t.Paused, policy.InMaintenance)
	}
	for _, d := range r.dependents {
		status := r.dependentStatus(d)
		if status.State == string(scaler.Normal) && r.phase != policy.Stopped {
			status.Message = explain.WithReasons(status.Message, in.Verdicts, d.DependsOn)
		}
		t.Dependents = append(t.Dependents, status)
		unable := status.Is(scaler.Failed) || status.Is(scaler.Missing) && !d.Optional
		if unable && r.phase == policy.Active {
			t.CannotAct = append(t.CannotAct, d.Name+": "+status.Message)
		}
	}
	if electionTrouble != nil && slices.ContainsFunc(r.dependents, func(d inventory.Dependent) bool { return d.Conn != nil }) {
		t.CannotAct = append(t.CannotAct, electionTrouble.Error())
	}
	t.CanAct = len(t.CannotAct) == 0
	t.Installation = r.roster.View()
	known := protectionInput(r.target.Spec, t, r.preflight.Result())
	known.DryRun, known.Leading = r.daemon.opts.DryRun, in.Leading
	return t, known
}

func (r *runner) dependentStatus(d inventory.Dependent) report.Dependent {
	out := report.Dependent{Name: d.Name, Subject: d.Subject(), Optional: d.Optional, DependsOn: d.DependsOn, OnHost: d.OnHost != nil, Controller: d.Controller}
	out.Fallback, out.HeldOn = d.IsFallback(), r.roster.View().OtherHolders(d.Name)
	switch {
	case d.Holdable != nil:
		status := r.scaler.Status(d.Name)
		out.State, out.Message, out.HeldSince = string(status.State), status.Message, status.HeldSince
		out.HeldUntil, out.Undone = status.HeldUntil, status.Undone
		out.Stopped = status.StoppedByOwner && !d.Optional && d.Workload != nil && r.phase == policy.Active
	case slices.Contains(r.preflight.Result().Missing, d.Name):
		out.State, out.Message = string(scaler.Missing), out.Subject+" does not exist"
	default:
		status := r.restarters[d.Name].Status()
		out.State, out.Message = status.State, status.Message
	}
	return out
}
