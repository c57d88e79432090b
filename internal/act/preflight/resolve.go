package preflight

import (
	"context"
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// Resolve returns the need with its Resource filled in. One that is about webhooks becomes one for each configuration.
func (n Need) Resolve(ctx context.Context, conn *kube.Connection) (resolved []Need, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if n.Kind.Kind != "" {
		if n.Resource, err = conn.Resource(ctx, n.Kind.APIVersion, n.Kind.Kind); err != nil {
			return nil, err
		}
	}
	if n.Webhooks == nil {
		return []Need{n}, nil
	}
	type named struct{ Name string }
	for _, n.Resource = range []kube.Resource{kube.MutatingWebhooks, kube.ValidatingWebhooks} {
		if _, err := kube.List(ctx, conn, kube.Query{Resource: n.Resource, PageSize: 100}, func(c *struct {
			Metadata named
			Webhooks []named
		}) {
			if n.Name = c.Metadata.Name; slices.ContainsFunc(c.Webhooks, func(w named) bool { return slices.Contains(n.Webhooks, w.Name) }) {
				resolved = append(resolved, n)
			}
		}); err != nil {
			return nil, err
		}
	}
	return resolved, nil
}
