package report

import (
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// Diagnose fills in the target's findings from its probes and dependents. The flags choose its cluster in commands.
// It also changes the probes to what [findings.AsReported] makes of them.
func (t *Target) Diagnose(clusterFlags ...string) {
	in := findings.Input{Paused: t.Paused != "", Access: t.Access, Hosts: t.Hosts}
	in.Access.Flags = slices.Concat(clusterFlags, t.Access.Flags)
	for i := range t.Probes {
		p := &t.Probes[i]
		result := findings.AsReported(probe.Result{
			State: p.State, Reason: p.Reason, Message: p.Message, Culprits: p.Culprits, SilentSince: p.SilentSince, Evidence: p.Evidence,
		})
		p.State, p.Reason, p.Message, p.Notes = result.State, result.Reason, result.Message, p.Evidence.Notes
		in.Observations = append(in.Observations, findings.Observation{
			Probe: p.Name, Kind: p.Kind, Management: p.Management, Access: p.Access, Since: p.Since, Result: result,
		})
	}
	if t.Muted {
		in.Observations = nil
	}
	for _, d := range t.Dependents {
		hold := findings.Hold{Name: d.Name, Subject: d.Subject, Message: d.Message, Since: d.HeldSince, DependsOn: d.DependsOn, Controller: d.Controller}
		if d.Held() {
			in.Holds = append(in.Holds, hold)
		} else if len(d.HeldOn) > 0 {
			hold.Subject, hold.Message = d.Name+" on "+Names(d.HeldOn), "it is not held on this host"
			in.Holds = append(in.Holds, hold)
		}
	}
	for _, b := range t.Bypasses {
		if b.Active {
			in.Bypasses = append(in.Bypasses, findings.FaultOfBypass(b))
		}
	}
	t.Findings = findings.Diagnose(in)
}

// HeldAnywhere reports whether a dependent is held, by this instance or on another host.
func (t Target) HeldAnywhere() bool {
	return slices.ContainsFunc(t.Dependents, func(d Dependent) bool { return d.Held() || len(d.HeldOn) > 0 })
}
