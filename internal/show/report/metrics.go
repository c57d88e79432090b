package report

import (
	"runtime"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/blackwatch-dev/blackwatch/internal/decide/expiry"
	"github.com/blackwatch-dev/blackwatch/internal/show/logging"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// A metric's labels come from the config, from a closed set or from a finding's id, never from a message.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("blackwatch_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{gauge(name, help, labels...).desc, prometheus.CounterValue}
}

var (
	buildInfo    = gauge("build_info", "Always 1.", "version", "goversion")
	leader       = gauge("leader", "Whether this instance may write to API dependents.")
	leaderLease  = gauge("leader_lease", "Whether this instance holds its leader Lease. Absent if it needs none.", "lease")
	dryRun       = gauge("dry_run", "Whether this instance only reports what it would do.")
	targetCount  = gauge("targets", "Targets being watched.")
	watches      = gauge("watches", "Watches held open on the management cluster.")
	problems     = gauge("problems", "Faults that belong to no single target, such as a failing search for targets.")
	orphans      = gauge("orphaned_holds", "Holds that the config does not cover.")
	configOK     = gauge("config_last_reload_successful", "Whether the config file on disk is the one in use.")
	configLoaded = gauge("config_loaded_timestamp_seconds", "When the config in use was loaded.")
	reloads      = counter("config_reloads_total", "Reloads of the config file.", "outcome")
	droppedLines = counter("log_lines_dropped_total", "Lines of the log that standard error did not take.")

	receiverUp = gauge("receiver_up", "Whether the latest call of a receiver, if any, succeeded.", "receiver")

	finding        = gauge("finding", "1 for each root cause, with its id and the probe that saw it.", "target", "finding", "probe", "kind", "state")
	canAct         = gauge("can_act", "Whether every dependent of the target could be acted on now.", "target")
	paused         = gauge("target_paused", "Whether maintenance or the target's lifecycle withholds new actions.", "target")
	muted          = gauge("target_muted", "Whether the target's faults are expected, and so make no finding.", "target")
	conditionState = gauge("condition", "1 for the status that a health condition has, 0 for the others.", "target", "condition", "status")
	actions        = counter("actions_total", "Actions done, failed, withheld or only reported.", "target", "action", "outcome")
	zombies        = gauge("zombie_objects", "Objects that carry a ZombieMode condition.", "target")
	bypassActive   = gauge("webhook_bypass_active", "Whether a webhook is being bypassed.", "target", "webhook")
	bypassExpired  = gauge("webhook_bypass_expired", "Whether a webhook is still bypassed after the end of its bypass.", "target", "webhook")

	protected         = gauge("protected", "Whether an outage of the target now would be acted on in time.", "target")
	unprotected       = gauge("unprotected", "1 for each reason why the target is not protected.", "target", "reason")
	nodesNotAnswering = gauge("nodes_not_answering", "1 while so many nodes are dead that their silence would have made the probe Black.", "target", "probe")

	keptNodes        = gauge("kept_nodes", "Nodes that are Ready because some instance renews their Leases.", "target")
	keptSince        = gauge("kept_nodes_since_timestamp_seconds", "When the first of the kept nodes fell silent. Absent without one.", "target")
	renewals         = counter("keep_alive_renewals_total", "This instance's renewals of nodes' Leases.", "target", "outcome")
	keepAliveFailing = gauge("keep_alive_failing", "Whether nodes that should be kept Ready are not.", "target")

	probeState        = gauge("probe_state", "1 for the state that a probe is in, 0 for the others.", "target", "probe", "kind", "state")
	probeSince        = gauge("probe_state_since_timestamp_seconds", "When the probe entered its state.", "target", "probe", "kind")
	probeDuration     = gauge("probe_duration_seconds", "How long the probe's last run took.", "target", "probe", "kind")
	probeLastRun      = gauge("probe_last_run_timestamp_seconds", "When the probe last ran.", "target", "probe", "kind")
	probeResults      = counter("probe_results_total", "Results of the probe, before any threshold.", "target", "probe", "kind", "state")
	certificateExpiry = gauge("certificate_expiry_timestamp_seconds", "When the first certificate of a role that the probe has met expires.", "target", "probe", "role")
	expiredLeases     = gauge("node_leases_expired_ratio", "The fraction of the eligible nodes that have stopped renewing their leases.", "target", "probe")

	dependentState = gauge("dependent_state", "1, with the state that a dependent is in.", "target", "dependent", "state")
	dependentHeld  = gauge("dependent_held", "Whether a dependent is held.", "target", "dependent")
	holdUndone     = gauge("hold_undone_rounds", "How often something has lately undone a dependent's hold. Absent if never.", "target", "dependent")
	heldSince      = gauge("dependent_held_since_timestamp_seconds", "When the hold began. Absent without one.", "target", "dependent")
	stopped        = gauge("dependent_stopped", "1 while a required workload has no replicas, and not because of a hold. Absent otherwise.", "target", "dependent")
)

var (
	probeStates       = []probe.State{probe.Black, probe.Unknown, probe.Degraded, probe.Up}
	conditionStatuses = []string{"True", "False", "Unknown", "Progressing"}
)

// collector derives every series from the document at each scrape, so none outlives its target.
type collector struct{ src Source }

// Describe says nothing, which makes the collector an unchecked one: many of its metrics come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	d, s := c.src.Report(), scrape(ch)
	s.value(buildInfo, 1, d.Version, runtime.Version())
	s.flag(leader, d.Leader)
	if d.Lease != "" {
		s.flag(leaderLease, d.Leader, d.Lease)
	}
	s.flag(dryRun, d.DryRun)
	s.value(targetCount, float64(len(d.Targets)))
	s.value(watches, float64(d.Watches))
	s.value(problems, float64(len(d.Problems)))
	s.value(orphans, float64(len(d.Orphans)))
	s.flag(configOK, d.Config.Error == "")
	s.timestamp(configLoaded, d.Config.LoadedAt)
	s.value(reloads, float64(d.Config.Reloads), string(model.Done))
	s.value(reloads, float64(d.Config.FailedReloads), string(model.Failed))
	s.value(droppedLines, float64(logging.Dropped()))
	for _, r := range d.Receivers {
		s.flag(receiverUp, r.Error == "", r.Name)
	}
	for _, t := range d.Targets {
		s.target(t)
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) target(t Target) {
	s.flag(canAct, t.CanAct, t.Name)
	s.protection(t)
	s.flag(paused, t.Paused != "", t.Name)
	s.flag(muted, t.Muted, t.Name)
	for _, f := range t.Findings {
		s.value(finding, 1, t.Name, f.ID, f.Probe, f.Kind, f.State.String())
	}
	for _, p := range t.Probes {
		s.probe(t.Name, p)
	}
	for _, d := range t.Dependents {
		s.value(dependentState, 1, t.Name, d.Name, d.State)
		s.flag(dependentHeld, d.Held(), t.Name, d.Name)
		if d.Undone > 0 {
			s.value(holdUndone, float64(d.Undone), t.Name, d.Name)
		}
		s.timestamp(heldSince, d.HeldSince, t.Name, d.Name)
		if d.Stopped {
			s.flag(stopped, true, t.Name, d.Name)
		}
	}
	for _, c := range t.Conditions {
		for _, status := range conditionStatuses {
			s.flag(conditionState, c.Status == status, t.Name, c.Type, status)
		}
	}
	for _, a := range t.ActionCounts {
		s.value(actions, float64(a.Count), t.Name, a.Action, string(a.Outcome))
	}
	if keep := t.KeepAlive; keep != nil {
		s.value(keptNodes, float64(keep.Kept), t.Name)
		s.timestamp(keptSince, keep.Since, t.Name)
		s.value(renewals, float64(keep.Renewals-keep.FailedRenewals), t.Name, string(model.Done))
		s.value(renewals, float64(keep.FailedRenewals), t.Name, string(model.Failed))
		s.flag(keepAliveFailing, keep.Failing, t.Name)
	}
	if t.Zombies != nil {
		s.value(zombies, float64(t.Zombies.Marked), t.Name)
	}
	for _, b := range t.Bypasses {
		s.flag(bypassActive, b.Active, t.Name, b.Webhook)
		s.flag(bypassExpired, b.Expired, t.Name, b.Webhook)
	}
}

func (s scrape) protection(t Target) {
	s.flag(protected, t.Protected, t.Name)
	said := map[model.GapReason]bool{}
	for _, gap := range t.Gaps {
		if !said[gap.Reason] {
			s.value(unprotected, 1, t.Name, string(gap.Reason))
		}
		said[gap.Reason] = true
	}
	for _, p := range t.DeadNodes() {
		s.value(nodesNotAnswering, 1, t.Name, p.Name)
	}
}

func (s scrape) probe(target string, p Probe) {
	for _, state := range probeStates {
		s.flag(probeState, p.State == state, target, p.Name, p.Kind, state.String())
		s.value(probeResults, float64(*p.Results.of(state)), target, p.Name, p.Kind, state.String())
	}
	s.timestamp(probeSince, p.Since, target, p.Name, p.Kind)
	s.timestamp(probeLastRun, p.LastRun, target, p.Name, p.Kind)
	if !p.LastRun.IsZero() {
		s.value(probeDuration, p.DurationSeconds, target, p.Name, p.Kind)
	}
	for _, c := range expiry.FirstOfEachRole(p.Evidence.Certificates) {
		s.timestamp(certificateExpiry, c.NotAfter, target, p.Name, c.Role)
	}
	// Zero would claim that all is well, when we could not look.
	if p.Kind == "nodeLeases" && p.State != probe.Unknown {
		s.value(expiredLeases, p.SilentFraction, target, p.Name)
	}
}

func (s scrape) value(m metric, value float64, labels ...string) {
	for i, label := range labels {
		labels[i] = strings.ToValidUTF8(label, "\ufffd")
	}
	s <- prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
}

func (s scrape) flag(m metric, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.value(m, value, labels...)
}

func (s scrape) timestamp(m metric, t time.Time, labels ...string) {
	if !t.IsZero() {
		s.value(m, float64(t.Unix()), labels...)
	}
}
