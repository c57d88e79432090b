package admission

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// These bound the search for a request that reaches one webhook.
const (
	maxActions    = 40
	maxNamespaces = 6
)

// A cluster is what one round knows before it sends anything.
type cluster struct {
	webhook.Cluster
	policies    []*webhook.Policy
	definitions map[string]definition
}

// rankActions drops what is not safe to send, and puts first what is likeliest to be permitted and valid.
func (c *cluster) rankActions() {
	// An aggregated API is another server, which might ignore dryRun.
	c.Actions = slices.DeleteFunc(c.Actions, func(a webhook.Action) bool {
		_, custom := c.definitions[a.Resource.Resource.String()]
		return !custom && !model.IsBuiltInGroup(a.Resource.Group)
	})
	rank := func(a webhook.Action) int {
		name := a.Resource.Resource.String()
		if i := slices.Index(webhook.Everyday, name); i >= 0 {
			return i
		}
		if d, custom := c.definitions[name]; custom && d.storage != a.Resource.Version {
			return len(webhook.Everyday) + 1 // it would depend on a conversion
		}
		return len(webhook.Everyday)
	}
	slices.SortStableFunc(c.Actions, func(a, b webhook.Action) int {
		return cmp.Or(cmp.Compare(tierOf(a), tierOf(b)), cmp.Compare(rank(a), rank(b)))
	})
}

// tierOf is lowest for the actions that are tried first.
func tierOf(a webhook.Action) int {
	switch {
	case a.Verb == webhook.List:
		return 2 // it may be served from a cache, so it can show only a failure
	case slices.Contains(webhook.Everyday, a.Resource.Resource.String()):
		return 0
	}
	return 1
}

// isLastResort marks what would alarm the reader of an audit log. It is sent only for a rule that asks for it by name.
func isLastResort(a webhook.Action) bool {
	return a.Verb == webhook.Create && a.Resource.Sub != "" || a.Verb == webhook.Update && a.Resource.Resource == kube.Secrets
}

// routes returns the kinds of request that can reach h. Those that meet the fewest other webhooks come first,
// because a reply names one webhook at most.
func (c *cluster) routes(h *webhook.Hook) []webhook.Attributes {
	type route struct {
		webhook.Attributes
		tier, company, detour int
	}
	var routes []route
	places, actions := c.namespacesFor(h), 0
	for _, a := range c.Actions {
		if h.Covers(a) != webhook.Surely || isLastResort(a) && !h.Names(a.Resource) {
			continue
		}
		if actions++; actions > maxActions {
			break
		}
		attrs := webhook.Attributes{Action: a, Labels: sampleLabels(h, a.Resource)}
		where := places
		switch {
		case a.Resource.ClusterScoped || a.Verb == webhook.List:
			where = []webhook.Namespace{{}}
		case a.Verb == webhook.Update:
			where = places[:min(len(places), 1)] // the object that we find decides
		}
		for i, ns := range where {
			if attrs.Namespace = ns; h.MayReach(attrs) {
				routes = append(routes, route{attrs, tierOf(a), len(c.InTheWayOf(attrs)), i})
			}
		}
	}
	slices.SortStableFunc(routes, func(a, b route) int {
		return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.company, b.company), cmp.Compare(a.detour, b.detour))
	})
	sorted := make([]webhook.Attributes, len(routes))
	for i, r := range routes {
		sorted[i] = r.Attributes
	}
	return sorted
}

func sampleLabels(h *webhook.Hook, r webhook.Resource) labels.Set {
	if r.IsNamespace() {
		return satisfy(labels.Set{sampleMark: "true", corev1.LabelMetadataName: sampleName}, h.Objects, h.Namespaces)
	}
	return satisfy(labels.Set{sampleMark: "true"}, h.Objects)
}

// namespacesFor returns a few namespaces that h selects, preferring ones that differ in who else selects them.
func (c *cluster) namespacesFor(h *webhook.Hook) []webhook.Namespace {
	var distinct, alike []webhook.Namespace
	seen := map[string]bool{}
	for _, ns := range c.Namespaces {
		if h.Selects(ns) == webhook.Never {
			continue
		}
		signature := make([]byte, len(c.Hooks))
		for i, other := range c.Hooks {
			signature[i] = byte(other.Selects(ns))
		}
		if seen[string(signature)] {
			alike = append(alike, ns)
			continue
		}
		seen[string(signature)] = true
		if distinct = append(distinct, ns); len(distinct) == maxNamespaces {
			break
		}
	}
	all := append(distinct, alike...)
	return all[:min(len(all), maxNamespaces)]
}
