package admission

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// This file tells a ValidatingAdmissionPolicy that blocks the cluster from one that does its job. A denial of our
// sample proves nothing by itself: that is what a policy on labels or registries is for.

// mostCopies is how many existing pods must be refused too, if there are as many namespaces with pods.
const mostCopies = 3

var (
	policyDenial  = regexp.MustCompile(`(?s)^(?:\S+ (?:"[^"]*" )?is )?forbidden: ValidatingAdmissionPolicy '([^']+)' (?:with binding '([^']+)' )?denied request: (.*)$`)
	misconfigured = regexp.MustCompile(`^(?:failed to configure (?:policy|binding)|compilation error): `)

	readsObject    = regexp.MustCompile(`\b(?:object|oldObject)\b|\brequest\.name\b`)
	readsRequester = regexp.MustCompile(`\bauthorizer\b|\brequest\.(?:userInfo|dryRun)\b`)
)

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

// DeniedByPolicy reads a policy's denial. Only the message is the policy's own.
func DeniedByPolicy(err error) (PolicyDenial, bool) {
	match := policyDenial.FindStringSubmatch(statusMessage(err))
	if match == nil {
		return PolicyDenial{}, false
	}
	return PolicyDenial{Policy: match[1], Binding: match[2], Message: match[3]}, true
}

// A boundPolicy is a policy with one of its bindings. It matches requests as a webhook does.
type boundPolicy struct {
	*Hook
	// binding is empty in the stand-in for policies that we may not read.
	binding string
	actions []registrationv1.ValidationAction
	// byObject and byRequester say what it may tell requests apart by, and literal that it is written to deny all.
	byObject, byRequester, literal bool
}

// readPolicies returns the policies that are bound to deny or, if they cannot be read, a stand-in that covers pods.
func readPolicies(ctx context.Context, conn *kube.Connection) (bound []*boundPolicy) {
	var denying []registrationv1.ValidatingAdmissionPolicyBinding
	_, err := kube.List(ctx, conn, kube.Query{Resource: kube.PolicyBindings}, func(b *registrationv1.ValidatingAdmissionPolicyBinding) {
		// A binding that only warns still denies when its parameters are missing.
		if slices.Contains(b.Spec.ValidationActions, registrationv1.Deny) || b.Spec.ParamRef != nil {
			denying = append(denying, *b)
		}
	})
	if err == nil && len(denying) > 0 {
		_, err = kube.List(ctx, conn, kube.Query{Resource: kube.Policies}, func(p *registrationv1.ValidatingAdmissionPolicy) {
			// Ours passes every dry run, and is asked about nobody else.
			if len(p.Spec.Validations) == 1 && isOurRefusal(p.Spec.Validations[0].Message) {
				return
			}
			for _, b := range denying {
				if b.Spec.PolicyName == p.Name {
					bound = append(bound, bind(p, b))
				}
			}
		})
	}
	if err != nil {
		return []*boundPolicy{{byObject: true, Hook: newHook(Validating, "", registrationv1.ValidatingWebhook{Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{kube.Pods.Name}},
		}}})}}
	}
	return bound
}

func bind(p *registrationv1.ValidatingAdmissionPolicy, b registrationv1.ValidatingAdmissionPolicyBinding) *boundPolicy {
	h := &Hook{Name: p.Name, Phase: Validating, anyVersion: true, namespaces: labels.Everything(), objects: labels.Everything()}
	narrow := func(s labels.Selector, by *metav1.LabelSelector) labels.Selector {
		requirements, _ := selector(by).Requirements()
		return s.Add(requirements...)
	}
	for _, match := range []*registrationv1.MatchResources{p.Spec.MatchConstraints, b.Spec.MatchResources} {
		if match == nil {
			continue
		}
		h.namespaces, h.objects = narrow(h.namespaces, match.NamespaceSelector), narrow(h.objects, match.ObjectSelector)
		h.excluded = append(h.excluded, unnamedRules(match.ExcludeResourceRules)...)
		// A binding's rules narrow the policy's. If they are wider, our dry run passes, and nothing is claimed.
		if len(match.ResourceRules) > 0 {
			h.rules = unnamedRules(match.ResourceRules)
		}
	}

	var expressions []string
	for _, condition := range p.Spec.MatchConditions {
		expressions = append(expressions, condition.Expression)
	}
	deniesAll := slices.ContainsFunc(p.Spec.Validations, func(v registrationv1.Validation) bool { return strings.TrimSpace(v.Expression) == "false" })
	if !deniesAll {
		for _, variable := range p.Spec.Variables {
			expressions = append(expressions, variable.Expression)
		}
		for _, validation := range p.Spec.Validations {
			expressions = append(expressions, validation.Expression)
		}
	}
	return &boundPolicy{
		Hook: h, binding: b.Name, actions: b.Spec.ValidationActions,
		byObject:    slices.ContainsFunc(expressions, readsObject.MatchString) || !h.objects.Empty(),
		byRequester: slices.ContainsFunc(expressions, readsRequester.MatchString),
		literal: deniesAll && len(expressions) == 0 && h.objects.Empty() && b.Spec.ParamRef == nil &&
			(b.Spec.MatchResources == nil || len(b.Spec.MatchResources.ResourceRules) == 0),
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

// tryPolicy sends one dry run that p covers, of a pod if it can, and returns the denial if that is worth reporting.
func (r *round) tryPolicy(ctx context.Context, p *boundPolicy) (denial PolicyDenial, report bool) {
	routes := r.routes(p.Hook)
	if len(routes) == 0 {
		return denial, false
	}
	route := policyRoute(routes)
	var err error
	for req, failed := range r.requests(ctx, p.Hook, route) {
		if failed != nil {
			break
		}
		e := r.once(ctx, req)
		if denial, report = DeniedByPolicy(e.err); report || !e.objected() {
			err = e.err
			break
		}
	}
	switch {
	case !report && p.literal && NotGranted(err):
		denial = PolicyDenial{Policy: p.Name, Binding: p.binding, Message: "its expression is false"}
	case !report, p.binding != "" && (denial.Policy != p.Name || denial.Binding != "" && denial.Binding != p.binding):
		return denial, false // another's denial is judged in its own turn
	}
	denial.Actions, denial.Scope = p.actions, r.scopeOf(p.Hook)
	switch {
	case misconfigured.MatchString(denial.Message):
		denial.Breadth = Misconfigured
	case !p.byObject && !p.byRequester:
		// A ban on some other kind is somebody's choice.
		denial.Breadth = Unconditional
		return denial, denial.Scope.Stops&(evidence.SomePods|evidence.LeaderLeases|evidence.NodeLeases) != 0
	case !route.createsPod() || !p.objects.Empty():
		return denial, false
	case !p.byRequester:
		tried, denied := r.tryCopies(ctx, p, denial.Policy)
		if tried > 0 {
			denial.Breadth, denial.Scope = ExistingPods, Scope{Blocks: []string{kube.Pods.Name}, Stops: evidence.SomePods}
		}
		return denial, denied == tried
	}
	return denial, true
}

func (a attributes) createsPod() bool {
	return a.verb == create && a.resource.String() == kube.Pods.Name
}

// tryCopies sends again a pod from each of a few namespaces, until the policy lets one through.
func (r *round) tryCopies(ctx context.Context, p *boundPolicy, policy string) (tried, denied int) {
	listed, _ := r.page(ctx, pageQuery{resource: kube.Pods}) // with none, nothing is tried
	seen := map[string]bool{}
	for _, item := range listed {
		var pod metav1.PartialObjectMetadata
		if json.Unmarshal(item, &pod) != nil || seen[pod.Namespace] || tried == mostCopies || denied < tried {
			continue
		}
		seen[pod.Namespace] = true
		route := attributes{verb: create, resource: resource{Resource: kube.Pods, kind: "Pod"}, namespace: r.namespace(pod.Namespace), labels: pod.Labels}
		if p.reach(route) == never {
			continue
		}
		whole, _ := r.page(ctx, pageQuery{resource: kube.Pods, namespace: pod.Namespace, whole: true})
		if len(whole) == 0 {
			continue
		}
		tried++
		if again, _ := DeniedByPolicy(r.once(ctx, request{attributes: route, body: string(newObject(whole[0], route))}).err); again.Policy == policy {
			denied++
		}
	}
	return tried, denied
}
