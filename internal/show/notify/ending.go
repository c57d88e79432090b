package notify

import (
	"maps"
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// quietWhilePaused are the alerts that a pause ends, whether or not their fault has.
var quietWhilePaused = []string{"BlackwatchBlind", "BlackwatchCannotAct", "BlackwatchUnprotected"}

// endedAt returns an alert as it is to be told once it no longer fires. Only a recovery may read as one.
func (a alert) endedAt(d report.Document) alert {
	a.EndsAt = d.Time
	if why := a.whyUnwatched(d); why != "" {
		a.ended = "not known to have recovered, since " + why + ": " + a.past
		a.Annotations = maps.Clone(a.Annotations)
		a.Annotations["summary"] = report.Brief(a.Labels["target"] + ": " + a.ended)
	}
	return a
}

// whyUnwatched says why the end of an alert tells nothing of its fault. It is empty if the fault was seen to end.
func (a alert) whyUnwatched(d report.Document) string {
	name := a.Labels["probe"]
	if name == "" && !slices.Contains(quietWhilePaused, a.Labels["alertname"]) {
		return ""
	}
	i := slices.IndexFunc(d.Targets, func(t report.Target) bool { return t.Name == a.Labels["target"] })
	if i < 0 {
		return "the target is no longer watched"
	}
	switch t, state := d.Targets[i], probeOf(d.Targets[i], name).State; {
	case name == "":
		return pauseOf(t)
	case name != findings.KindHosts && !slices.ContainsFunc(t.Probes, func(p report.Probe) bool { return p.Name == name }):
		return "its probe has left the config, or finds nothing to check"
	case hasLostItsSubject(probeOf(t, name)):
		return "its probe finds nothing left to check"
	case state == probe.Unknown, t.Muted && state != probe.Up:
		return pauseOf(t)
	}
	return ""
}

// hasLostItsSubject reports whether all that a probe watches is gone, as when a cloud controller deletes the Nodes of dead machines.
func hasLostItsSubject(p report.Probe) bool {
	matchesNothing := p.State == probe.Unknown && p.Reason == model.ReasonNothingMatched
	hasNoNodes := p.State == probe.Degraded && (p.Reason == model.ReasonMissingNodes || p.Reason == model.ReasonNoNodesSelected)
	return matchesNothing || hasNoNodes
}

func pauseOf(t report.Target) string {
	if t.Paused == "" {
		return ""
	}
	return "the target is paused (" + t.Paused + ")"
}
