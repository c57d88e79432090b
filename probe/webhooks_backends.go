package probe

import (
	"fmt"
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

// briefly shortens a detail, which a webhook's reply can make as long as it likes.
func briefly(detail string) string { return evidence.Cut(detail, 300) }

// blocking reports whether a webhook's fault refuses somebody's requests.
func blocking(f admission.Finding) bool {
	return f.Health == webhook.Broken && !f.Hook.FailOpen && !f.Idle
}

// backendFaults returns one fault for each backend, however many webhooks it serves.
func backendFaults(findings []admission.Finding) (faults []evidence.Fault) {
	var order []evidence.Subject
	broken := map[evidence.Subject][]admission.Finding{}
	for _, f := range findings {
		subject := f.Hook.Backend()
		switch {
		case f.Health == webhook.Suspect:
			subject, f.Fault = evidence.Subject{Kind: evidence.Webhook}, webhook.Hanging
		case f.Health != webhook.Broken:
			continue
		}
		if broken[subject] == nil {
			order = append(order, subject)
		}
		broken[subject] = append(broken[subject], f)
	}
	for _, subject := range order {
		fault := backendFault(subject, broken[subject])
		faults = append(append(faults, fault), tunnelBehind(fault, broken[subject][0].Detail)...)
	}
	return faults
}

func backendFault(backend evidence.Subject, hooks []admission.Finding) evidence.Fault {
	// The one that speaks for all blocks something, and knows how it is broken.
	weight := func(f admission.Finding) int {
		return slices.Index([]bool{blocking(f) && f.Fault != webhook.Failing, blocking(f), f.Fault != webhook.Failing, true}, true)
	}
	slices.SortStableFunc(hooks, func(a, b admission.Finding) int { return weight(a) - weight(b) })
	lead := hooks[0]

	fault := describeBackend(backend, hooks)
	fault.Degraded = !blocking(lead)
	var (
		scope    webhook.Scope
		bypassed []string
		// deadlocked are those that block the control plane, or the pods that would mend them.
		deadlocked []admission.Finding
	)
	for _, f := range hooks {
		fault.Parts = append(fault.Parts, f.Hook.Subject())
		switch {
		case f.Hook.Bypassed:
			bypassed = append(bypassed, f.Hook.Name)
			f.Scope.Stops &^= evidence.LeaderLeases | evidence.NodeLeases
			scope.Add(f.Scope)
		case blocking(f):
			scope.Add(f.Scope)
			if f.Risk != "" {
				deadlocked = append(deadlocked, f)
			}
		case f.Fault == webhook.Hanging:
			// Controllers give up on a renewal before the apiserver gives up on the webhook.
			scope.Stops |= f.Scope.Stops & (evidence.LeaderLeases | evidence.NodeLeases | evidence.AccessReviews)
		}
	}
	fault.Blocks, fault.Stops = scope.Blocks, fault.Stops|scope.Stops
	if lead.Detail != "" {
		fault.Details = append(fault.Details, briefly(lead.Detail))
	}
	if len(deadlocked) > 0 {
		fault.Repair = append(evidence.Command{"blackwatch", "bypass"}, hookNames(deadlocked)...)
		fault.Undo = append(slices.Clone(fault.Repair), "--undo")
	}
	if len(bypassed) > 0 {
		fault.Summary += ", and is bypassed"
		fault.Details = append(fault.Details, "a bypass of Blackwatch's lets the control plane past "+firstFew(bypassed))
	}
	return fault
}

// describeBackend says what is broken and what that means, going by the first of its webhooks.
func describeBackend(backend evidence.Subject, hooks []admission.Finding) evidence.Fault {
	lead := hooks[0]
	how := webhookFaults[lead.Fault]
	fault := evidence.Fault{Subject: backend, Reason: how.Reason}
	switch {
	case lead.Health == webhook.Suspect:
		fault.Summary = "one of these webhooks hangs and fails open: " + firstFew(hookNames(hooks))
	case len(hooks) == 1 && lead.Fault == webhook.Refused:
		fault.Summary = lead.Hook.String() + " is unreachable"
	case len(hooks) == 1:
		fault.Summary = lead.Hook.String() + " " + how.Message
	case lead.Fault == webhook.NoService:
		fault.Summary = fmt.Sprintf("%s is missing, and %d webhooks call it", backend, len(hooks))
	case backend.Kind == evidence.Host:
		fault.Summary = fmt.Sprintf("%s, the backend of webhooks %s, %s", backend.Name, evidence.List(hookNames(hooks), 2), how.Message)
	default:
		fault.Summary = fmt.Sprintf("%s, the backend of %d webhooks, %s", backend, len(hooks), how.Message)
	}
	if len(hooks) == 1 && backend.Kind == evidence.Service {
		fault.Summary += " (" + backend.String() + ")"
	}

	switch {
	case lead.Idle && !lead.Hook.FailOpen:
		fault.Consequence = "nothing is known to need it yet, but whatever does will be refused"
	case !blocking(lead) && lead.Fault == webhook.Hanging:
		fault.Consequence = "its policy is not enforced, and every write that it covers waits for its timeout"
	case !blocking(lead):
		fault.Consequence = "its policy is not enforced"
	case lead.Hook.Phase == webhook.Conversion:
		fault.Consequence = "these objects cannot be read or written in other versions, and garbage collection may stall"
	default:
		fault.Consequence = "every write that it covers is refused"
	}

	if backend.Kind != evidence.Service || lead.Fault == webhook.BadTLS || lead.Fault == webhook.NoService {
		fault.Look = evidence.Kubectl("get", lead.Hook.Owner(), "-o", "yaml")
	}
	unanswered := slices.Contains([]webhook.Fault{webhook.Hanging, webhook.Unreachable, webhook.Failing}, lead.Fault)
	switch {
	case lead.Fault == webhook.NoEndpoints:
		fault.Needs = evidence.LiveNodes
	case lead.Fault == webhook.NoTunnel:
		fault.Needs = evidence.ClusterNetwork
	case unanswered && backend.Kind == evidence.Service:
		fault.Needs = evidence.BackendNetwork
	case unanswered && backend.Kind == evidence.Host:
		fault.Needs = evidence.Egress
	}
	return fault
}

// pathsProven returns the ways out of the apiserver on which a webhook has answered.
func pathsProven(findings []admission.Finding) (works evidence.Capability) {
	for _, f := range findings {
		switch {
		case f.Health != webhook.Alive:
		case f.Hook.Backend().Kind == evidence.Service:
			works |= evidence.BackendNetwork
		default:
			works |= evidence.Egress
		}
	}
	return works
}

func hookNames(findings []admission.Finding) (names []string) {
	for _, f := range findings {
		names = evidence.Union(names, f.Hook.Name)
	}
	return names
}
