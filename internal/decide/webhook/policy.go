package webhook

import (
	"regexp"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// This file tells a ValidatingAdmissionPolicy that blocks the cluster from one that does its job. A denial of our
// sample proves nothing by itself: that is what a policy on labels or registries is for.

var (
	readsObject    = regexp.MustCompile(`\b(?:object|oldObject)\b|\brequest\.name\b`)
	readsRequester = regexp.MustCompile(`\bauthorizer\b|\brequest\.(?:userInfo|dryRun)\b`)
)

// A Policy is a ValidatingAdmissionPolicy with one of its bindings.
type Policy struct {
	*Hook
	// binding is empty in the stand-in for policies that we may not read.
	binding string
	actions []registrationv1.ValidationAction
	// byObject and byRequester say what it may tell requests apart by, and literal that it is written to deny all.
	byObject, byRequester, literal bool
}

// UnreadPolicies stands in for those that cannot be read. It covers pods.
func UnreadPolicies() *Policy {
	return &Policy{byObject: true, Hook: New(Validating, "", registrationv1.ValidatingWebhook{Rules: []registrationv1.RuleWithOperations{{
		Operations: []registrationv1.OperationType{registrationv1.Create},
		Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{pods.Name}},
	}}})}
}

// Bind returns a policy as one binding applies it.
func Bind(p *registrationv1.ValidatingAdmissionPolicy, b registrationv1.ValidatingAdmissionPolicyBinding) *Policy {
	h := &Hook{Name: p.Name, Phase: Validating, anyVersion: true, Namespaces: labels.Everything(), Objects: labels.Everything()}
	h.narrow(p.Spec.MatchConstraints)
	h.narrow(b.Spec.MatchResources)

	expressions, deniesAll := decidingExpressions(p.Spec)
	bindingHasRules := b.Spec.MatchResources != nil && len(b.Spec.MatchResources.ResourceRules) > 0
	return &Policy{
		Hook: h, binding: b.Name, actions: b.Spec.ValidationActions,
		byObject:    slices.ContainsFunc(expressions, readsObject.MatchString) || !h.Objects.Empty(),
		byRequester: slices.ContainsFunc(expressions, readsRequester.MatchString),
		literal:     deniesAll && len(expressions) == 0 && h.Objects.Empty() && b.Spec.ParamRef == nil && !bindingHasRules,
	}
}

func (h *Hook) narrow(match *registrationv1.MatchResources) {
	if match == nil {
		return
	}
	and := func(s labels.Selector, other *metav1.LabelSelector) labels.Selector {
		requirements, _ := selector(other).Requirements()
		return s.Add(requirements...)
	}
	h.Namespaces, h.Objects = and(h.Namespaces, match.NamespaceSelector), and(h.Objects, match.ObjectSelector)
	h.excluded = append(h.excluded, unnamedRules(match.ExcludeResourceRules)...)
	// A binding's rules narrow the policy's. If they are wider, our dry run passes, and nothing is claimed.
	if len(match.ResourceRules) > 0 {
		h.rules = unnamedRules(match.ResourceRules)
	}
}

// unnamedRules leaves out the rules that are about a few objects only.
func unnamedRules(named []registrationv1.NamedRuleWithOperations) (rules []registrationv1.RuleWithOperations) {
	for _, rule := range named {
		if len(rule.ResourceNames) == 0 {
			rules = append(rules, rule.RuleWithOperations)
		}
	}
	return rules
}

// decidingExpressions are only the matchConditions if some validation is plain false.
func decidingExpressions(spec registrationv1.ValidatingAdmissionPolicySpec) (expressions []string, deniesAll bool) {
	for _, condition := range spec.MatchConditions {
		expressions = append(expressions, condition.Expression)
	}
	if slices.ContainsFunc(spec.Validations, func(v registrationv1.Validation) bool { return strings.TrimSpace(v.Expression) == "false" }) {
		return expressions, true
	}
	for _, variable := range spec.Variables {
		expressions = append(expressions, variable.Expression)
	}
	for _, validation := range spec.Validations {
		expressions = append(expressions, validation.Expression)
	}
	return expressions, false
}

// A PolicyTrial is the one dry run on which a policy is tried.
type PolicyTrial struct {
	Action Action
	// Denial is by any policy, and zero if none denied it. NotGranted is set if we may not send it.
	Denial     PolicyDenial
	NotGranted bool
}

// A PolicyRuling is what to do about a trial.
type PolicyRuling int

// The rulings.
const (
	Ignore PolicyRuling = iota
	Report
	TryExistingPods // and let [PolicyDenial.AfterCopies] decide
)

// JudgePolicy says whether a policy denies more than policies are meant to.
func (c *Cluster) JudgePolicy(p *Policy, trial PolicyTrial) (PolicyDenial, PolicyRuling) {
	denial := trial.Denial
	if trial.NotGranted && p.literal {
		denial = PolicyDenial{Policy: p.Name, Binding: p.binding, Message: "its expression is false"}
	}
	if !p.mayHaveMade(denial) {
		return denial, Ignore // another's denial is judged in its own turn
	}
	denial.Actions, denial.Scope = p.actions, c.scopeOf(p.Hook)
	switch {
	case denial.isMisconfigured():
		denial.Breadth = Misconfigured
	case !p.byObject && !p.byRequester:
		denial.Breadth = Unconditional
		if denial.Scope.Stops&(evidence.SomePods|evidence.LeaderLeases|evidence.NodeLeases) == 0 {
			return denial, Ignore // a ban on some other kind is somebody's choice
		}
	case !trial.Action.CreatesPod() || !p.Objects.Empty():
		return denial, Ignore
	case !p.byRequester:
		return denial, TryExistingPods
	}
	return denial, Report
}

func (p *Policy) mayHaveMade(denial PolicyDenial) bool {
	if isStandIn := p.binding == ""; isStandIn {
		return denial.Policy != ""
	}
	return denial.Policy == p.Name && (denial.Binding == "" || denial.Binding == p.binding)
}

// AfterCopies rules on a denial, given how many copies of existing pods were tried and how many the policy denied.
func (d PolicyDenial) AfterCopies(tried, denied int) (PolicyDenial, PolicyRuling) {
	if denied < tried {
		return d, Ignore
	}
	if tried > 0 {
		d.Breadth, d.Scope = ExistingPods, Scope{Blocks: []string{pods.Name}, Stops: evidence.SomePods}
	}
	return d, Report
}
