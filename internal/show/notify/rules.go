package notify

import (
	"fmt"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/expiry"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// A rule is one alert of deploy/monitoring/alerts.yaml, asked of the document instead of the metrics.
// A test runs both over the same history and compares.
type rule struct {
	name, severity string
	// wait is how long a match must last before it fires.
	wait time.Duration
	find func(report.Document) []match
}

// A match is one thing that a rule has found.
type match struct {
	labels               map[string]string
	summary, description string
	wording
	// covers are the findings that it tells of, and patience puts off its first firing.
	covers   []string
	patience time.Duration
	// isNews is set if it never continues the alert of one of its effects.
	isNews bool
	// mentions names another alert of the target, whose news this one's description has. That one then does not begin.
	mentions string
	// isHandled is set if it is no reason to wake anybody. An alert that fires already goes on.
	isHandled bool
}

const (
	critical = "critical"
	warning  = "warning"
	info     = "info"

	probeBlack     = "BlackwatchProbeBlack"
	nodesDead      = "BlackwatchNodesDead"
	keepAliveFails = "BlackwatchKeepAliveFailing"

	degradedAfter = 15 * time.Minute
	blindAfter    = 10 * time.Minute
	heldAfter     = 30 * time.Minute
	// holdingAfter is as short as lets every host stop its controller, and the leader Lease be seen to stand still.
	holdingAfter = 15 * time.Second
	// expiredAfter gives whoever may remove a bypass the time to do so.
	expiredAfter = 15 * time.Second
	// settle outlasts a rollout of new permissions or a config file caught half written.
	settle = 5 * time.Minute
)

var rules = []rule{
	{probeBlack, critical, 0, eachTarget(causes(probe.Black))},
	{nodesDead, critical, 0, eachTarget(deadNodes)},
	{"BlackwatchDegraded", warning, degradedAfter, eachTarget(causes(probe.Degraded))},
	{"BlackwatchHeld", info, 0, eachTarget(held)},
	{"BlackwatchBlind", warning, blindAfter, eachTarget(blind)},
	{"BlackwatchCannotAct", critical, settle, eachTarget(cannotAct)},
	{"BlackwatchUnprotected", warning, settle, eachTarget(unprotected)},
	{"BlackwatchActionFailing", critical, time.Minute, eachTarget(dependentIs(scaler.Failed, "acting on %s fails"))},
	{"BlackwatchHoldNotInEffect", critical, holdingAfter, eachTarget(dependentIs(scaler.Holding, "%s was told to stop, and has not"))},
	{"BlackwatchHoldUndone", critical, 0, eachTarget(undone)},
	{"BlackwatchHeldTooLong", critical, 0, heldTooLong},
	{"BlackwatchNodesKept", warning, 0, eachTarget(nodesKept)},
	{"BlackwatchKeptTooLong", warning, 0, keptTooLong},
	{keepAliveFails, critical, 0, eachTarget(keepAliveFailing)},
	{"BlackwatchWebhookBypassed", warning, 0, eachTarget(bypassed)},
	{"BlackwatchBypassExpired", critical, expiredAfter, eachTarget(bypassExpired)},
	{"BlackwatchCertificateExpiring", warning, 0, expiring},
	{"BlackwatchConfigRefused", warning, settle, configRefused},
	{"BlackwatchProblem", critical, settle, problems},
	{"BlackwatchOrphanedHold", warning, settle, orphans},
}

func eachTarget(find func(report.Target) []match) func(report.Document) []match {
	return func(d report.Document) (all []match) {
		for _, t := range d.Targets {
			all = append(all, find(t)...)
		}
		return all
	}
}

// about returns a match on a target, with further labels given as name, value.
func about(t report.Target, summary, description string, labels ...string) match {
	f := match{labels: map[string]string{"target": t.Name}, summary: t.Name + ": " + summary, description: description}
	f.past = summary
	for i := 0; i < len(labels); i += 2 {
		f.labels[labels[i]] = labels[i+1]
	}
	return f
}

func blind(t report.Target) []match {
	var why []string
	for _, p := range t.Probes {
		if cannotLook(p) {
			why = append(why, p.Name+": "+p.Message)
		}
	}
	if len(why) == 0 || t.Paused != "" {
		return nil
	}
	return []match{about(t, "Blackwatch cannot look, so it will not act", strings.Join(why, "; "))}
}

func cannotAct(t report.Target) []match {
	if t.CanAct || t.Paused != "" {
		return nil
	}
	return []match{about(t, "Blackwatch could not act in an outage", strings.Join(t.CannotAct, "; "))}
}

// dependentIs finds the dependents in a state. The summary is a format for the name.
func dependentIs(state scaler.State, summary string) func(report.Target) []match {
	return func(t report.Target) (all []match) {
		for _, d := range t.Dependents {
			if d.Is(state) {
				all = append(all, about(t, fmt.Sprintf(summary, d.Name), d.Message, "dependent", d.Name))
			}
		}
		return all
	}
}

// undone lets an operator's slip or two pass.
func undone(t report.Target) (all []match) {
	for _, d := range t.Dependents {
		if d.Undone >= 3 {
			all = append(all, about(t, "something keeps undoing the hold of "+d.Name, d.Message, "dependent", d.Name))
		}
	}
	return all
}

func held(t report.Target) (all []match) {
	for _, d := range t.Dependents {
		if d.Held() {
			m := about(t, d.Name+" is held", d.Message, "dependent", d.Name)
			m.ended = d.Name + " is released"
			all = append(all, m)
		}
	}
	return all
}

// heldTooLong goes by the time on the hold's record, so restarting the daemon does not put it off.
func heldTooLong(d report.Document) (all []match) {
	for _, t := range d.Targets {
		for _, dep := range t.Dependents {
			if !dep.HeldSince.IsZero() && d.Time.Sub(dep.HeldSince) > heldAfter {
				summary := fmt.Sprintf("%s has been held for over %.0f minutes", dep.Name, heldAfter.Minutes())
				all = append(all, about(t, summary, dep.Message, "dependent", dep.Name))
			}
		}
	}
	return all
}

func bypassed(t report.Target) (all []match) {
	for _, b := range t.Bypasses {
		if b.Active {
			all = append(all, about(t, "webhook "+b.Webhook+" is being bypassed", b.Message, "webhook", b.Webhook))
		}
	}
	return all
}

func bypassExpired(t report.Target) (all []match) {
	for _, b := range t.Bypasses {
		if b.Expired {
			description := "`blackwatch bypass " + b.Webhook + " --undo` removes it: " + b.Message
			all = append(all, about(t, "the bypass of webhook "+b.Webhook+" has expired, and is still in force", description, "webhook", b.Webhook))
		}
	}
	return all
}

func expiring(d report.Document) (all []match) {
	for _, t := range d.Targets {
		for _, p := range t.Probes {
			for _, c := range expiry.FirstOfEachRole(p.Evidence.Certificates) {
				if c.NotAfter.Sub(d.Time) < expiry.Urgent {
					summary := "a certificate (" + c.Role + ") has under a week left"
					description := c.Name + " " + expiry.Describe(c.NotAfter, d.Time)
					if c.Role == expiry.OtherClient { // its NotAfter is only when we saw it refused
						description = "a client keeps showing the apiserver a certificate that has expired"
					}
					all = append(all, about(t, summary, description, "probe", p.Name, "role", c.Role))
				}
			}
		}
	}
	return all
}

func configRefused(d report.Document) []match {
	if d.Config.Error == "" {
		return nil
	}
	// The error may quote the file, which is not for a chat room.
	return []match{{summary: "Blackwatch refused its config file", description: "The last good config stays in use, but a restart would fail. `blackwatch status` shows the errors."}}
}

func problems(d report.Document) []match {
	if len(d.Problems) == 0 {
		return nil
	}
	return []match{{summary: "Blackwatch cannot find its targets or cannot act on any", description: strings.Join(d.Problems, "; ")}}
}

func orphans(d report.Document) []match {
	var subjects []string
	for _, o := range d.Orphans {
		subjects = append(subjects, o.Subject)
	}
	if len(subjects) == 0 {
		return nil
	}
	return []match{{summary: "Blackwatch holds something that its config does not cover", description: "`blackwatch release` puts back: " + report.Names(subjects)}}
}
