package diagnose

import (
	"context"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

// denierOf returns the policy or webhook that an error says has denied a request, or nil.
func denierOf(err error) *policy.Denier {
	if name, ok := admission.Denial(err); ok {
		return new(webhookDenier(name, err.Error()))
	}
	if denial, ok := admission.DeniedByPolicy(err); ok && !denial.Ours() {
		return new(policyDenier(denial))
	}
	return nil
}

func policyDenier(denial webhook.PolicyDenial) policy.Denier {
	fault := denial.Fault("")
	fault.Reason = model.ReasonRenewalDenied
	return policy.Denier{Name: denial.Who(), Fault: fault}
}

func webhookDenier(name, message string) policy.Denier {
	fault := evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Webhook, Name: name}, Reason: model.ReasonRenewalDenied,
		Look: evidence.Kubectl("get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-o", "yaml"),
	}
	if message != "" {
		fault.Details = []string{evidence.Cut(message, 300)}
	}
	return policy.Denier{Name: fault.Subject.String(), Fault: fault}
}

// offerRepair reads the binding of a policy that is at fault, since the undo needs what it says now.
func (s *searcher) offerRepair(ctx context.Context, fault *evidence.Fault) {
	if fault.Subject.Kind != evidence.Policy || fault.Degraded || fault.Repair != nil || len(fault.Parts) == 0 ||
		!may(ctx, s.conn, kube.Access{Verb: "list", Resource: kube.PolicyBindings}) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	query := kube.Query{Resource: kube.PolicyBindings, Name: fault.Parts[0].Name}
	_, _ = kube.List(ctx, s.conn, query, func(b *registrationv1.ValidatingAdmissionPolicyBinding) { // or else there is no offer
		fault.Repair, fault.Undo = webhook.PolicyDenial{Binding: b.Name, Actions: b.Spec.ValidationActions}.Repair()
	})
}
