package inquiry

import (
	"context"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/blackwatch-dev/blackwatch/internal/admission"
	"github.com/blackwatch-dev/blackwatch/internal/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// A denier is a policy with its binding, or else a webhook that is alive and says no.
type denier struct{ policy, binding, webhook, message string }

func denierOf(err error) (denier, bool) {
	if webhook, ok := admission.Denial(err); ok {
		return denier{webhook: webhook, message: err.Error()}, true
	}
	denial, ok := admission.DeniedByPolicy(err)
	return denier{policy: denial.Policy, binding: denial.Binding, message: denial.Message}, ok && !denial.Ours()
}

func (d denier) fault(what string) evidence.Fault {
	fault := admission.PolicyDenial{Policy: d.policy, Binding: d.binding, Message: d.message}.Fault(what)
	if d.webhook != "" {
		fault.Subject = evidence.Subject{Kind: evidence.Webhook, Name: d.webhook}
		fault.Summary = fault.Subject.String() + " denies " + what
		fault.Look = evidence.Kubectl("get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-o", "yaml")
	}
	fault.Reason = probe.ReasonRenewalDenied
	return fault
}

// offerRepair reads the binding of a policy that is at fault, since the undo needs what it says now.
func (p *renewals) offerRepair(ctx context.Context, fault *evidence.Fault) {
	if fault.Subject.Kind != evidence.Policy || fault.Degraded || fault.Repair != nil || len(fault.Parts) == 0 ||
		!may(ctx, p.conn, kube.Access{Verb: "list", Resource: kube.PolicyBindings}) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	query := kube.Query{Resource: kube.PolicyBindings, Name: fault.Parts[0].Name}
	_, _ = kube.List(ctx, p.conn, query, func(b *registrationv1.ValidatingAdmissionPolicyBinding) { // or else there is no offer
		fault.Repair, fault.Undo = admission.PolicyDenial{Binding: b.Name, Actions: b.Spec.ValidationActions}.Repair()
	})
}
