package webhook

import (
	"encoding/json"
	"regexp"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

var misconfigured = regexp.MustCompile(`^(?:failed to configure (?:policy|binding)|compilation error): `)

// A Breadth is how much a policy is known to deny.
type Breadth int

// The breadths.
const (
	OurSample     Breadth = iota // and there is nothing to compare it with
	ExistingPods                 // those that were tried could not be made again
	Unconditional                // it looks at neither the object nor who asks
	Misconfigured                // it cannot be evaluated, and fails closed
)

// A PolicyDenial is a policy that denies more than policies are meant to, or may.
type PolicyDenial struct {
	// Binding is empty if the policy fails before any binding is looked at.
	Policy, Binding string
	// Actions are the binding's validationActions, if we may read them.
	Actions []registrationv1.ValidationAction
	Message string
	Breadth Breadth
	Scope   Scope
}

func (d PolicyDenial) isMisconfigured() bool { return misconfigured.MatchString(d.Message) }

// Ours reports whether the policy is the one that ships with our roles, which asks for a grant as RBAC would.
func (d PolicyDenial) Ours() bool { return IsOurRefusal(d.Message) }

// IsOurRefusal reports whether a message comes from the policy that ships with our roles.
func IsOurRefusal(message string) bool {
	return strings.Contains(message, `grants it the verb "write"`)
}

// Fault names the policy and its binding as what denies something, such as "node Leases".
func (d PolicyDenial) Fault(what string) evidence.Fault {
	fault := evidence.Fault{Subject: evidence.Subject{Kind: evidence.Policy, Name: d.Policy}}
	fault.Summary = d.Who() + " denies " + what
	if d.Binding != "" {
		fault.Parts = []evidence.Subject{{Kind: evidence.Policy + "Binding", Name: d.Binding}}
	}
	if d.Message != "" {
		fault.Details = []string{evidence.Cut(d.Message, 300)}
	}
	fault.Repair, fault.Undo = d.Repair()
	return fault
}

// Who names the policy, and its binding if that is known.
func (d PolicyDenial) Who() string {
	who := evidence.Subject{Kind: evidence.Policy, Name: d.Policy}.String()
	if d.Binding != "" {
		who += " (binding " + d.Binding + ")"
	}
	return who
}

// Repair returns the command that stops the denials, and its undo. No policy is asked about either.
// There are none without the binding's actions, which the undo must put back.
func (d PolicyDenial) Repair() (repair, undo evidence.Command) {
	patch := func(kind, name, spec string) evidence.Command {
		return evidence.Kubectl("patch", kind, name, "--type=merge", "-p", `{"spec":{`+spec+`}}`)
	}
	switch {
	case d.isMisconfigured():
		// The binding's actions do not apply to such an error.
		return patch("validatingadmissionpolicy", d.Policy, `"failurePolicy":"Ignore"`), patch("validatingadmissionpolicy", d.Policy, `"failurePolicy":"Fail"`)
	case len(d.Actions) == 0:
		return nil, nil
	}
	actions, _ := json.Marshal(d.Actions) // they are strings
	return patch("validatingadmissionpolicybinding", d.Binding, `"validationActions":["Warn"]`),
		patch("validatingadmissionpolicybinding", d.Binding, `"validationActions":`+string(actions))
}
