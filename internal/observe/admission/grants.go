package admission

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// DryRuns are the permissions that a survey uses to reach a cluster's webhooks and policies.
type DryRuns struct {
	Accesses []kube.Access
	// Unreached names the webhooks that only an unsafe permission would reach.
	Unreached []string
}

// EverydayDryRuns returns the permissions that reach most webhooks, for a cluster that cannot be asked.
func EverydayDryRuns() (d DryRuns) {
	for _, name := range everyday {
		r := schema.ParseGroupResource(name)
		for _, v := range []verb{create, update, list} {
			d.Accesses = append(d.Accesses, kube.Access{Verb: string(v), Resource: kube.Resource{Group: r.Group, Name: r.Resource}})
		}
	}
	return d
}

// DryRuns returns what a survey may send, however the webhooks fare. It sends none of it.
func (s *Surveyor) DryRuns(ctx context.Context) (d DryRuns, _ *ReadError) {
	r, survey := &round{conn: s.conn, readTimeout: s.readTimeout, known: map[*Hook]*knowledge{}}, Survey{}
	wanted, failed := s.findHooks(ctx, r, &survey)
	if failed == nil {
		failed = survey.NoDefinitions
	}
	if failed == nil {
		failed = r.readCatalog(ctx, &survey)
	}
	if failed != nil {
		return d, failed
	}
	for _, h := range wanted {
		routes, reached := r.routes(h), h.sideEffects
		for i, route := range routes {
			// A route that a dead webhook obstructs is skipped, so more than maxAttempts can be tried.
			if !h.sideEffects && (i < maxAttempts || route.action().tier() == 0) {
				reached = d.add(route) || reached
			}
		}
		if !reached && len(routes) > 0 {
			d.Unreached = append(d.Unreached, h.Name)
		}
	}
	for _, p := range r.policies {
		if routes := r.routes(p.Hook); len(routes) > 0 {
			d.add(policyRoute(routes))
		}
	}
	return d, nil
}

func (a attributes) action() action { return action{a.verb, a.resource} }

// add reports whether the route is safe to grant. The reply to a dry run has the object, so none on Secrets is.
func (d *DryRuns) add(route attributes) bool {
	r := route.resource
	if r.Resource == kube.Secrets || route.action().lastResort() {
		return false
	}
	d.Accesses = append(d.Accesses, kube.Access{Verb: string(route.verb), Resource: r.Resource, Subresource: r.sub})
	// An update needs an object, and so does a creation for which we have no sample, or that a policy refuses.
	if _, sampled := samples[r.String()]; route.verb == update || !sampled || route.createsPod() {
		d.Accesses = append(d.Accesses, kube.Access{Verb: string(list), Resource: r.Resource})
	}
	return true
}

// policyRoute picks the one route on which a policy is tried.
func policyRoute(routes []attributes) attributes {
	return routes[max(slices.IndexFunc(routes, attributes.createsPod), 0)]
}
