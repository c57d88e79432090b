package report

import (
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/findings"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// Diagnose fills in the target's findings from its probes and dependents. The flags choose its cluster in commands.
// It also makes a probe Unknown that is Up only as far as it may look.
func (t *Target) Diagnose(clusterFlags ...string) {
	in := findings.Input{Paused: t.Paused != "", ClusterFlags: clusterFlags, RepairFlags: t.RepairFlags}
	for i := range t.Probes {
		p := &t.Probes[i]
		if unseen := p.Evidence.Unseen; unseen != nil && p.State == probe.Up {
			p.State, p.Reason, p.Message = probe.Unknown, unseen.Reason, p.Message+": "+unseen.Message
		}
		p.Notes = p.Evidence.Notes
		in.Observations = append(in.Observations, findings.Observation{
			Probe: p.Name, Kind: p.Kind, Management: p.Management, Since: p.Since,
			Result: probe.Result{
				State: p.State, Reason: p.Reason, Message: p.Message, Culprits: p.Culprits, SilentSince: p.SilentSince, Evidence: p.Evidence,
			},
		})
	}
	for _, d := range t.Dependents {
		if d.Held() {
			in.Holds = append(in.Holds, findings.Hold{Name: d.Name, Subject: d.Subject, Message: d.Message, Since: d.HeldSince, DependsOn: d.DependsOn})
		}
	}
	t.Findings = findings.Diagnose(in)
}

// advice returns what a finding blocks, and its commands.
func advice(f findings.Finding) []notice {
	lines := []notice{{Title: "Blocks", Text: Names(f.Blocks)}, {Title: "Look", Text: f.Look}, {Title: "Repair", Text: f.Repair}, {Title: "Undo", Text: f.Undo}}
	return slices.DeleteFunc(lines, func(n notice) bool { return n.Text == "" })
}
