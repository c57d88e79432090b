package admission

import (
	"context"
	"encoding/json"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// mostCopies is how many existing pods must be refused too, if there are as many namespaces with pods.
const mostCopies = 3

// readPolicies returns the policies that are bound to deny or, if they cannot be read, a stand-in that covers pods.
func readPolicies(ctx context.Context, conn *kube.Connection) (bound []*webhook.Policy) {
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
			if len(p.Spec.Validations) == 1 && webhook.IsOurRefusal(p.Spec.Validations[0].Message) {
				return
			}
			for _, b := range denying {
				if b.Spec.PolicyName == p.Name {
					bound = append(bound, webhook.Bind(p, b))
				}
			}
		})
	}
	if err != nil {
		return []*webhook.Policy{webhook.UnreadPolicies()}
	}
	return bound
}

// tryPolicy sends one dry run that p covers, of a pod if it can, and returns the denial if that is worth reporting.
func (r *round) tryPolicy(ctx context.Context, p *webhook.Policy) (_ webhook.PolicyDenial, report bool) {
	routes := r.routes(p.Hook)
	if len(routes) == 0 {
		return webhook.PolicyDenial{}, false
	}
	denial, ruling := r.JudgePolicy(p, r.trial(ctx, p, policyRoute(routes)))
	if ruling == webhook.TryExistingPods {
		denial, ruling = denial.AfterCopies(r.tryCopies(ctx, p, denial.Policy))
	}
	return denial, ruling == webhook.Report
}

// trial takes the next object only if the apiserver itself has found fault with the last.
func (r *round) trial(ctx context.Context, p *webhook.Policy, route webhook.Attributes) webhook.PolicyTrial {
	for req, failed := range r.requests(ctx, p.Hook, route) {
		if failed != nil {
			break
		}
		e := r.once(ctx, req)
		if denial, denied := DeniedByPolicy(e.err); denied || !e.objected() {
			return webhook.PolicyTrial{Action: route.Action, Denial: denial, NotGranted: e.Outcome == webhook.NotGranted}
		}
	}
	return webhook.PolicyTrial{Action: route.Action}
}

// tryCopies sends again a pod from each of a few namespaces, until the policy lets one through.
func (r *round) tryCopies(ctx context.Context, p *webhook.Policy, policy string) (tried, denied int) {
	listed, _ := r.page(ctx, pageQuery{resource: kube.Pods}) // with none, nothing is tried
	createPod := webhook.Action{Verb: webhook.Create, Resource: webhook.Resource{Resource: kube.Pods, Kind: "Pod"}}
	seen := map[string]bool{}
	for _, item := range listed {
		var pod metav1.PartialObjectMetadata
		if json.Unmarshal(item, &pod) != nil || seen[pod.Namespace] || tried == mostCopies || denied < tried {
			continue
		}
		seen[pod.Namespace] = true
		route := webhook.Attributes{Action: createPod, Namespace: r.Namespace(pod.Namespace), Labels: pod.Labels}
		if !p.MayReach(route) {
			continue
		}
		whole, _ := r.page(ctx, pageQuery{resource: kube.Pods, namespace: pod.Namespace, whole: true})
		if len(whole) == 0 {
			continue
		}
		tried++
		if again, _ := DeniedByPolicy(r.once(ctx, request{Attributes: route, body: string(newObject(whole[0], route))}).err); again.Policy == policy {
			denied++
		}
	}
	return tried, denied
}
