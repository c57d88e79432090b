package findings

import (
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// ReasonBypassed is that of a finding about a bypass that has not expired.
const ReasonBypassed = "Bypassed"

// FaultOfBypass describes an active bypass.
func FaultOfBypass(b model.Bypass) evidence.Fault {
	f := evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Bypass, Name: b.Webhook}, Reason: ReasonBypassed, Degraded: true, Since: b.Since,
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
