package report

import (
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// Diagnose fills in the target's findings from its probes and dependents. The flags choose its cluster in commands.
// It also makes a probe Unknown that is Up only as far as it may look.
func (t *Target) Diagnose(clusterFlags ...string) {
	in := findings.Input{Paused: t.Paused != "", Access: t.Access, Hosts: t.Hosts}
	in.Access.Flags = slices.Concat(clusterFlags, t.Access.Flags)
	for i := range t.Probes {
		p := &t.Probes[i]
		if unseen := p.Evidence.Unseen; unseen != nil && p.State == probe.Up {
			p.State, p.Reason, p.Message = probe.Unknown, unseen.Reason, p.Message+": "+unseen.Message
		}
		p.Notes = p.Evidence.Notes
		in.Observations = append(in.Observations, findings.Observation{
			Probe: p.Name, Kind: p.Kind, Management: p.Management, Access: p.Access, Since: p.Since,
			Result: probe.Result{
				State: p.State, Reason: p.Reason, Message: p.Message, Culprits: p.Culprits, SilentSince: p.SilentSince, Evidence: p.Evidence,
			},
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
			in.Bypasses = append(in.Bypasses, faultOfBypass(b))
		}
	}
	t.Findings = findings.Diagnose(in)
}

// HeldAnywhere reports whether a dependent is held, by this instance or on another host.
func (t Target) HeldAnywhere() bool {
	return slices.ContainsFunc(t.Dependents, func(d Dependent) bool { return d.Held() || len(d.HeldOn) > 0 })
}

const reasonBypassed = "Bypassed"

// faultOfBypass describes an active bypass.
func faultOfBypass(b model.Bypass) evidence.Fault {
	f := evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Bypass, Name: b.Webhook}, Reason: reasonBypassed, Degraded: true, Since: b.Since,
		Summary: "a bypass of webhook " + b.Webhook + " is in force", Details: []string{b.Message},
		Consequence: "it neither checks nor changes what controllers and kubelets write",
		Look:        evidence.Kubectl("get", b.Configuration, "-o", "yaml"),
		Undo:        evidence.Command{"blackwatch", "bypass", b.Webhook, "--undo"},
	}
	if b.Expired {
		f.Reason, f.Summary = "BypassExpired", "the bypass of webhook "+b.Webhook+" has expired, and is still in force"
	}
	return f
}
