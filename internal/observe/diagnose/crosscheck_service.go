package diagnose

import (
	"cmp"
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

var (
	listSlices     = kube.Access{Verb: "list", Resource: kube.EndpointSlices, Namespace: metav1.NamespaceDefault}
	listIdentities = kube.Access{Verb: "list", Resource: kube.Leases, Namespace: metav1.NamespaceSystem}
	getService     = kube.Access{Verb: "get", Resource: kube.Services, Namespace: metav1.NamespaceDefault, Name: diagnosis.ServiceName}
	getRootCA      = kube.Access{Verb: "get", Resource: kube.ConfigMaps, Namespace: metav1.NamespaceSystem, Name: diagnosis.RootCA}
)

// readService dials none of the Service's addresses: they need not be reachable from here.
func readService(ctx context.Context, conn *kube.Connection) (service diagnosis.KubernetesService, missing []kube.Access) {
	missing = missingOf(ctx, conn, listSlices, listIdentities, getService, getRootCA)
	if slices.Contains(missing, listSlices) {
		return service, missing
	}
	conn = conn.Fresh()
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, replicaTimeout)
	defer cancel()

	service = readEndpoints(ctx, conn)
	if len(service.Ready) > 0 {
		addServiceAndCA(ctx, conn, missing, &service)
	}
	if len(service.Ready) > 1 && !slices.Contains(missing, listIdentities) {
		service.Renewed = readIdentities(ctx, conn)
	}
	return service, missing
}

func readEndpoints(ctx context.Context, conn *kube.Connection) (service diagnosis.KubernetesService) {
	byFamily := map[discoveryv1.AddressType][]string{}
	query := kube.Query{Resource: kube.EndpointSlices, Namespace: metav1.NamespaceDefault, Labels: diagnosis.SliceSelector}
	_, err := kube.ListBuiltIn(ctx, conn, query, func(slice *discoveryv1.EndpointSlice) {
		service.Slices++
		for _, port := range slice.Ports {
			service.EndpointPorts = evidence.Union(service.EndpointPorts, ptr.Deref(port.Name, ""))
		}
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; len(endpoint.Addresses) > 0 && (ready == nil || *ready) {
				byFamily[slice.AddressType] = evidence.Union(byFamily[slice.AddressType], endpoint.Addresses[0])
			}
		}
	})
	service.Listed, service.Ready = err == nil, byFamily[discoveryv1.AddressTypeIPv4]
	if len(service.Ready) == 0 {
		service.Ready = byFamily[discoveryv1.AddressTypeIPv6]
	}
	return service
}

// addServiceAndCA adds what the Service itself shows, and the CA that pods are given.
func addServiceAndCA(ctx context.Context, conn *kube.Connection, missing []kube.Access, seen *diagnosis.KubernetesService) {
	if !slices.Contains(missing, getService) {
		service, err := kube.Get[corev1.Service](ctx, conn, kube.Services.Path(getService.Namespace, getService.Name))
		seen.Deleted, seen.Trust.ClusterIP = apierrors.IsNotFound(err), service.Spec.ClusterIP
		for _, port := range service.Spec.Ports {
			seen.Ports = append(seen.Ports, port.Name)
		}
	}
	if !slices.Contains(missing, getRootCA) {
		configMap, _ := kube.Get[corev1.ConfigMap](ctx, conn, kube.ConfigMaps.Path(getRootCA.Namespace, getRootCA.Name))
		seen.Trust.Authorities = configMap.Data[corev1.ServiceAccountRootCAKey]
	}
}

// readIdentities returns when an apiserver last renewed its Lease, by host.
func readIdentities(ctx context.Context, conn *kube.Connection) map[string]time.Time {
	renewed := map[string]time.Time{}
	query := kube.Query{Resource: kube.Leases, Namespace: metav1.NamespaceSystem, Labels: identityLabel + "=kube-apiserver"}
	_, _ = kube.ListBuiltIn(ctx, conn, query, func(lease *coordinationv1.Lease) { // with none, nothing is counted
		host, at := cmp.Or(lease.Labels[corev1.LabelHostname], lease.Name), leaseage.StampOf(lease).Renewed
		if at.After(renewed[host]) {
			renewed[host] = at
		}
	})
	return renewed
}
