package admission

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// These bound the search for a request that reaches one webhook.
const (
	maxActions    = 40
	maxNamespaces = 6
	maxObjects    = 100

	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// A cluster is what one round knows before it sends anything.
type cluster struct {
	hooks       []*Hook
	policies    []*boundPolicy
	actions     []action // best first
	namespaces  []namespace
	definitions map[string]definition
}

// rankActions drops what is not safe to send, and puts first what is likeliest to be permitted and valid.
func (c *cluster) rankActions() {
	// An aggregated API is another server, which might ignore dryRun.
	c.actions = slices.DeleteFunc(c.actions, func(a action) bool {
		_, custom := c.definitions[a.resource.Resource.String()]
		return !custom && !BuiltIn(a.resource.Group)
	})
	rank := func(a action) int {
		name := a.resource.Resource.String()
		if i := slices.Index(everyday, name); i >= 0 {
			return i
		}
		if d, custom := c.definitions[name]; custom && d.storage != a.resource.Version {
			return len(everyday) + 1 // it would depend on a conversion
		}
		return len(everyday)
	}
	slices.SortStableFunc(c.actions, func(a, b action) int { return cmp.Or(cmp.Compare(a.tier(), b.tier()), cmp.Compare(rank(a), rank(b))) })
}

func (a action) tier() int {
	switch {
	case a.verb == list:
		return 2 // it may be served from a cache, so it can show only a failure
	case slices.Contains(everyday, a.resource.Resource.String()):
		return 0
	}
	return 1
}

// lastResort marks what would alarm the reader of an audit log. It is sent only for a rule that asks for it by name.
func (a action) lastResort() bool {
	return a.verb == create && a.resource.sub != "" || a.verb == update && a.resource.Resource == kube.Secrets
}

// routes returns the kinds of request that can reach h. Those that meet the fewest other webhooks come first,
// because a reply names one webhook at most.
func (c *cluster) routes(h *Hook) []attributes {
	type route struct {
		attributes
		tier, company, detour int
	}
	var routes []route
	places, actions := c.namespacesFor(h), 0
	for _, a := range c.actions {
		if h.covers(a.verb, a.resource) != surely || a.lastResort() && !h.names(a.resource) {
			continue
		}
		if actions++; actions > maxActions {
			break
		}
		attrs := attributes{verb: a.verb, resource: a.resource, labels: sampleLabels(h, a.resource)}
		where := places
		switch {
		case a.resource.ClusterScoped || a.verb == list:
			where = []namespace{{}}
		case a.verb == update:
			where = places[:min(len(places), 1)] // the object that we find decides
		}
		for i, ns := range where {
			if attrs.namespace = ns; h.reach(attrs) != never {
				routes = append(routes, route{attrs, a.tier(), c.company(attrs), i})
			}
		}
	}
	slices.SortStableFunc(routes, func(a, b route) int {
		return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.company, b.company), cmp.Compare(a.detour, b.detour))
	})
	sorted := make([]attributes, len(routes))
	for i, r := range routes {
		sorted[i] = r.attributes
	}
	return sorted
}

func sampleLabels(h *Hook, r resource) labels.Set {
	if r.isNamespace() {
		return satisfy(labels.Set{sampleMark: "true", corev1.LabelMetadataName: sampleName}, h.objects, h.namespaces)
	}
	return satisfy(labels.Set{sampleMark: "true"}, h.objects)
}

// company counts the webhooks that a request may reach.
func (c *cluster) company(a attributes) (n int) {
	for _, h := range c.hooks {
		if h.reach(a) != never {
			n++
		}
	}
	return n
}

// namespacesFor returns a few namespaces that h selects, preferring ones that differ in who else selects them.
func (c *cluster) namespacesFor(h *Hook) []namespace {
	var distinct, alike []namespace
	seen := map[string]bool{}
	for _, ns := range c.namespaces {
		if h.selects(ns) == never {
			continue
		}
		signature := make([]byte, len(c.hooks))
		for i, other := range c.hooks {
			signature[i] = byte(other.selects(ns))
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

func (c *cluster) namespace(name string) namespace {
	if i := slices.IndexFunc(c.namespaces, func(ns namespace) bool { return ns.name == name }); i >= 0 {
		return c.namespaces[i]
	}
	return guessNamespace(name)
}

// requests yields the ways to take a route. Each is for when the apiserver found fault with the object before it.
func (r *round) requests(ctx context.Context, h *Hook, route attributes) iter.Seq2[request, *ReadError] {
	return func(yield func(request, *ReadError) bool) {
		switch route.verb {
		case list:
			yield(request{attributes: route}, nil)
		case update:
			if req, found, err := r.findUpdate(ctx, h, route); found || err != nil {
				yield(req, err)
			}
		case create:
			creating := func(content []byte) bool {
				return yield(request{attributes: route, body: string(newObject(content, route))}, nil)
			}
			sample, builtIn := samples[route.resource.String()]
			if d, custom := r.definitions[route.resource.String()]; custom {
				sample = string(d.samples[route.resource.Version])
			}
			switch {
			case !creating([]byte(sample)):
			case route.resource.String() == kube.Pods.Name:
				creating([]byte(mirrorPod))
			case !builtIn && route.resource.Resource != kube.Secrets:
				// An object that exists is valid, and webhooks are called before its name is found to be taken.
				if items, err := r.page(ctx, pageQuery{resource: route.resource.Resource, whole: true}); err == nil && len(items) > 0 {
					creating(items[0])
				}
			}
		}
	}
}

// findUpdate looks for an object whose patch would reach h.
func (r *round) findUpdate(ctx context.Context, h *Hook, route attributes) (best request, found bool, failed *ReadError) {
	query := pageQuery{resource: route.resource.Resource}
	if route.resource.sub != "" && route.resource.sub != "scale" {
		query.labels = h.objects.String() // a subresource cannot change labels
	}
	where := []namespace{{}}
	if !route.resource.ClusterScoped {
		where = append(where, r.namespacesFor(h)...)
	}
	for _, ns := range where {
		query.namespace = ns.name
		items, err := r.page(ctx, query)
		if err != nil {
			if failed = listFailed(query.resource, err); !NotGranted(err) {
				break
			}
			continue
		}
		least := len(r.hooks) + 1
		for _, item := range items {
			var object metav1.PartialObjectMetadata
			if json.Unmarshal(item, &object) != nil || object.DeletionTimestamp != nil {
				continue
			}
			req := r.patchOf(h, route.resource, object.ObjectMeta)
			if company := r.company(req.attributes); h.reach(req.attributes) != never && company < least {
				best, found, least = req, true, company
			}
		}
		if found || ns.name == "" && len(items) < maxObjects {
			return best, found, nil
		}
	}
	return request{}, false, failed
}

// patchOf returns a patch that changes nothing, or only the labels that h selects by.
func (c *cluster) patchOf(h *Hook, r resource, object metav1.ObjectMeta) request {
	req := request{name: object.Name, body: "{}", attributes: attributes{
		verb: update, resource: r, namespace: c.namespace(object.Namespace), labels: object.Labels, oldLabels: object.Labels,
	}}
	switch {
	case r.sub == "scale":
		req.labels, req.oldLabels = nil, nil // a Scale has none
	case r.sub == "" && !h.objects.Matches(req.labels):
		req.labels = satisfy(object.Labels, h.objects)
		changes := map[string]*string{}
		for key := range object.Labels {
			changes[key] = nil
		}
		for key, value := range req.labels {
			changes[key] = &value
		}
		req.body = fmt.Sprintf(`{"metadata":{"labels":%s}}`, encode(changes))
	}
	return req
}

type pageQuery struct {
	resource          kube.Resource
	namespace, labels string
	whole             bool // one whole object, rather than the metadata of many
}

// page returns the first few objects of a list, which it reads once a round.
func (r *round) page(ctx context.Context, q pageQuery) ([]json.RawMessage, error) {
	return r.pages.get(q, func() ([]json.RawMessage, error) {
		ctx, cancel := context.WithTimeout(ctx, r.readTimeout)
		defer cancel()
		req := kube.Request{Path: q.resource.Path(q.namespace), Query: url.Values{"limit": {"1"}}}
		if !q.whole {
			req.Accept = acceptMetadataList
			req.Query.Set("limit", strconv.Itoa(maxObjects))
		}
		if q.labels != "" {
			req.Query.Set("labelSelector", q.labels)
		}
		reply, err := r.conn.Do(ctx, req)
		if err != nil {
			return nil, err
		}
		var page struct{ Items []json.RawMessage }
		err = json.Unmarshal(reply.Body, &page)
		return page.Items, err
	})
}
