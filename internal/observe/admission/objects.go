package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/url"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// This file finds the object for a route: a sample, or one that exists.

const (
	// maxObjects bounds the search for one that a webhook selects.
	maxObjects = 100

	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// requests yields the ways to take a route. Each is for when the apiserver found fault with the object before it.
func (r *round) requests(ctx context.Context, h *webhook.Hook, route webhook.Attributes) iter.Seq2[request, *ReadError] {
	return func(yield func(request, *ReadError) bool) {
		switch route.Verb {
		case webhook.List:
			yield(request{Attributes: route}, nil)
		case webhook.Update:
			if req, found, err := r.findUpdate(ctx, h, route); found || err != nil {
				yield(req, err)
			}
		case webhook.Create:
			creating := func(content []byte) bool {
				return yield(request{Attributes: route, body: string(newObject(content, route))}, nil)
			}
			sample, builtIn := samples[route.Resource.String()]
			if d, custom := r.definitions[route.Resource.String()]; custom {
				sample = string(d.samples[route.Resource.Version])
			}
			switch {
			case !creating([]byte(sample)):
			case route.Resource.String() == kube.Pods.Name:
				creating([]byte(mirrorPod))
			case !builtIn && route.Resource.Resource != kube.Secrets:
				// An object that exists is valid, and webhooks are called before its name is found to be taken.
				if items, err := r.page(ctx, pageQuery{resource: route.Resource.Resource, whole: true}); err == nil && len(items) > 0 {
					creating(items[0])
				}
			}
		}
	}
}

// findUpdate looks for an object whose patch would reach h.
func (r *round) findUpdate(ctx context.Context, h *webhook.Hook, route webhook.Attributes) (best request, found bool, failed *ReadError) {
	query := pageQuery{resource: route.Resource.Resource}
	if route.Resource.Sub != "" && route.Resource.Sub != "scale" {
		query.labels = h.Objects.String() // a subresource cannot change labels
	}
	where := []webhook.Namespace{{}}
	if !route.Resource.ClusterScoped {
		where = append(where, r.namespacesFor(h)...)
	}
	for _, ns := range where {
		query.namespace = ns.Name
		items, err := r.page(ctx, query)
		if err != nil {
			if failed = listFailed(query.resource, err); !NotGranted(err) {
				break
			}
			continue
		}
		least := len(r.Hooks) + 1
		for _, item := range items {
			var object metav1.PartialObjectMetadata
			if json.Unmarshal(item, &object) != nil || object.DeletionTimestamp != nil {
				continue
			}
			req := r.patchOf(h, route.Resource, object.ObjectMeta)
			if company := len(r.InTheWayOf(req.Attributes)); h.MayReach(req.Attributes) && company < least {
				best, found, least = req, true, company
			}
		}
		if found || ns.Name == "" && len(items) < maxObjects {
			return best, found, nil
		}
	}
	return request{}, false, failed
}

// patchOf returns a patch that changes nothing, or only the labels that h selects by.
func (c *cluster) patchOf(h *webhook.Hook, r webhook.Resource, object metav1.ObjectMeta) request {
	req := request{name: object.Name, body: "{}", Attributes: webhook.Attributes{
		Action: webhook.Action{Verb: webhook.Update, Resource: r}, Namespace: c.Namespace(object.Namespace), Labels: object.Labels, OldLabels: object.Labels,
	}}
	switch {
	case r.Sub == "scale":
		req.Labels, req.OldLabels = nil, nil // a Scale has none
	case r.Sub == "" && !h.Objects.Matches(req.Labels):
		req.Labels = satisfy(object.Labels, h.Objects)
		changes := map[string]*string{}
		for key := range object.Labels {
			changes[key] = nil
		}
		for key, value := range req.Labels {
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
