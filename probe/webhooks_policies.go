package probe

import (
	"fmt"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// blamePolicies adds the ValidatingAdmissionPolicies that block the cluster to what the webhooks gave.
func blamePolicies(result *Result, denials []webhook.PolicyDenial) {
	for _, denial := range denials {
		fault := policyFault(denial)
		if denial.Breadth == webhook.OurSample {
			result.Warnings = append(result.Warnings, fault.Summary+": "+fault.Details[0])
			continue
		}
		result.Evidence.Faults = append(result.Evidence.Faults, fault)
		result.Culprits = append(result.Culprits, denial.Policy)
		switch {
		case !fault.Degraded && result.State != Black:
			result.State, result.Reason, result.Message = Black, fault.Reason, fault.Summary
		case result.State == Up:
			result.State, result.Reason, result.Message = Degraded, fault.Reason, fault.Summary
		}
	}
}

func policyFault(denial webhook.PolicyDenial) evidence.Fault {
	fault := evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Policy, Name: denial.Policy}, Details: []string{briefly(denial.Message)},
		Blocks: denial.Scope.Blocks, Stops: denial.Scope.Stops,
	}
	who := denial.Who()
	switch denial.Breadth {
	case webhook.OurSample:
		fault.Summary = who + " denies our sample pod, and may deny others"
	case webhook.ExistingPods:
		fault.Reason, fault.Degraded, fault.Summary = model.ReasonPolicyDeniesPods, true, who+" denies pods like those that exist"
		fault.Consequence = "they would not be replaced"
	case webhook.Misconfigured:
		fault.Reason, fault.Summary = model.ReasonPolicyMisconfigured, who+" cannot be evaluated, and fails closed"
		fault.Repair, fault.Undo = denial.Repair()
	case webhook.Unconditional:
		fault.Reason, fault.Summary = model.ReasonPolicyDeniesAll, fmt.Sprintf("%s denies %s", who, evidence.List(fault.Blocks, 1))
		fault.Repair, fault.Undo = denial.Repair()
	}
	return fault
}
