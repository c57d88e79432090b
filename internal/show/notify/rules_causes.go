package notify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// gatherFor is how long a page waits for a probe that has begun to fail, and may turn out to be the cause.
const gatherFor = 20 * time.Second

// causes finds a target's root causes that are in a state. A hold has alerts of its own.
func causes(state probe.State) func(report.Target) []match {
	return func(t report.Target) (all []match) {
		for _, f := range t.Findings {
			if f.State != state || f.Probe == "" {
				continue
			}
			m := about(t, fmt.Sprintf("%s is %s: %s", f.Probe, probeOf(t, f.Probe).State, f.Story()), describeFinding("", f), "probe", f.Probe, "kind", f.Kind, "finding", f.ID)
			if f.Kind == findings.KindHosts {
				// A second host that is lost has the same effects as the first.
				m.summary, m.isNews = t.Name+": "+f.Story(), true
			}
			m.past = f.Summary
			if state == probe.Black && failsToKeep(t) && silencesKubelets(f) {
				m.description = describeFinding("Nodes that are cut off are not being kept Ready: "+evidence.Cut(t.KeepAlive.Message, 200)+". ", f)
				// A peer may send this page in our place, and a standby does not know that renewing fails.
				if len(t.ShownPeers()) == 0 {
					m.mentions = keepAliveFails
				}
			}
			for part := range f.All() {
				if part.Probe != "" {
					m.covers = append(m.covers, part.ID)
				}
			}
			if slices.ContainsFunc(t.Probes, shortOfStreak) {
				m.patience = gatherFor
			}
			all = append(all, m)
		}
		return all
	}
}

func shortOfStreak(p report.Probe) bool {
	return p.State != probe.Black && len(p.History) > 0 && p.History[len(p.History)-1] == probe.Black
}

// describeFinding gives the command whole or not at all. One that is cut short may lack the flags that name its cluster.
func describeFinding(preface string, f findings.Finding) string {
	sentences := []string{preface + f.Reason}
	if len(f.Evidence) > 0 {
		sentences[0] += ": " + strings.TrimSuffix(evidence.Cut(f.Evidence[0], 200), ".")
	}
	if len(f.Blocks) > 0 {
		sentences = append(sentences, "It blocks "+evidence.List(f.Blocks, 3))
	}
	text := strings.Join(sentences, ". ")
	if whole := text + ". Look: `" + f.Look + "`"; report.Brief(whole) == report.Text(whole) {
		return whole
	}
	return text + ". `blackwatch status` says where to look"
}

func probeOf(t report.Target, name string) report.Probe {
	if i := slices.IndexFunc(t.Probes, func(p report.Probe) bool { return p.Name == name }); i >= 0 {
		return t.Probes[i]
	}
	return report.Probe{State: probe.Up}
}

// cannotLook leaves out a probe that sees all that it may: that one still acts, and sees a recovery.
func cannotLook(p report.Probe) bool { return p.State == probe.Unknown && p.Evidence.Unseen == nil }

// outOfSight reports whether the probe behind an alert cannot look, or is muted before it has seen a recovery.
// Losing sight of an outage is not its end.
func outOfSight(t report.Target, a alert) bool {
	p := probeOf(t, a.Labels["probe"])
	if t.Muted {
		// Dead nodes make a probe Degraded, and no worse.
		return p.State != probe.Up && (p.State != probe.Degraded || a.Labels["alertname"] == nodesDead)
	}
	return t.Paused == "" && cannotLook(p)
}
