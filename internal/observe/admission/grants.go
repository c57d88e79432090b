package admission

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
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
	for _, name := range webhook.Everyday {
		r := schema.ParseGroupResource(name)
		for _, v := range []webhook.Verb{webhook.Create, webhook.Update, webhook.List} {
			d.Accesses = append(d.Accesses, kube.Access{Verb: string(v), Resource: kube.Resource{Group: r.Group, Name: r.Resource}})
		}
	}
	return d
}

// DryRuns returns what a survey may send, however the webhooks fare. It sends none of it.
func (s *Surveyor) DryRuns(ctx context.Context) (d DryRuns, _ *ReadError) {
	r, survey := &round{conn: s.conn, readTimeout: s.readTimeout}, Survey{}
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
		routes, reached := r.routes(h), h.SideEffects
		for i, route := range routes {
			// A route that a dead webhook obstructs is skipped, so more than maxAttempts can be tried.
			if !h.SideEffects && (i < maxAttempts || tierOf(route.Action) == 0) {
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

// add reports whether the route is safe to grant. The reply to a dry run has the object, so none on Secrets is.
func (d *DryRuns) add(route webhook.Attributes) bool {
	r := route.Resource
	if r.Resource == kube.Secrets || isLastResort(route.Action) {
		return false
	}
	d.Accesses = append(d.Accesses, kube.Access{Verb: string(route.Verb), Resource: r.Resource, Subresource: r.Sub})
	// An update needs an object, and so does a creation for which we have no sample, or that a policy refuses.
	if _, sampled := samples[r.String()]; route.Verb == webhook.Update || !sampled || route.CreatesPod() {
		d.Accesses = append(d.Accesses, kube.Access{Verb: string(webhook.List), Resource: r.Resource})
	}
	return true
}

// policyRoute picks the one route on which a policy is tried.
func policyRoute(routes []webhook.Attributes) webhook.Attributes {
	return routes[max(slices.IndexFunc(routes, webhook.Attributes.CreatesPod), 0)]
}
