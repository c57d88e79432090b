package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// readServices reads once each Service that could tell more of a webhook.
func (r *round) readServices(ctx context.Context, wanted []*webhook.Hook) map[*webhook.Hook]webhook.Service {
	ctx, cancel := r.optionalRead(ctx)
	defer cancel()
	var backends []evidence.Subject
	for _, h := range wanted {
		if r.inference.NeedsService(h) {
			backends = evidence.Union(backends, h.Backend())
		}
	}
	read := make([]webhook.Service, len(backends))
	loop.Each(backends, r.width(), func(i int, backend evidence.Subject) { read[i] = readService(ctx, r.conn, backend) })

	services := map[*webhook.Hook]webhook.Service{}
	for _, h := range wanted {
		if i := slices.Index(backends, h.Backend()); i >= 0 {
			services[h] = read[i]
		}
	}
	return services
}

func readService(ctx context.Context, conn *kube.Connection, backend evidence.Subject) webhook.Service {
	found, err := kube.Get[corev1.Service](ctx, conn, kube.Services.Path(backend.Namespace, backend.Name))
	if err != nil || found.Spec.Type == corev1.ServiceTypeExternalName {
		return webhook.Service{Missing: apierrors.IsNotFound(err)}
	}
	ready := false
	query := kube.Query{Resource: kube.EndpointSlices, Namespace: backend.Namespace, Labels: discoveryv1.LabelServiceName + "=" + backend.Name}
	_, err = kube.ListBuiltIn(ctx, conn, query, func(slice *discoveryv1.EndpointSlice) {
		ready = ready || slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
	})
	return webhook.Service{NoEndpoints: err == nil && !ready, Selector: found.Spec.Selector}
}
