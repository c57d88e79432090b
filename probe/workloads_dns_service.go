package probe

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// dnsServiceInterval is the time between reads of the DNS Service, while it is well and its workloads do not change.
const dnsServiceInterval = 5 * time.Minute

// A dnsService is what the cluster's DNS Service, its EndpointSlices and its pods show. It is zero if none is seen.
type dnsService struct {
	name string
	// ready counts its ready endpoints, and pods those that it selects and that have neither ended nor been deleted.
	ready, pods int
	// unchangedFor is the time since the last write of its EndpointSlices, or zero if that is not known.
	unchangedFor time.Duration
	// unnoticed are the pods that have changed since then, and of which the slices are wrong. The first of those changes
	// has waited for unnoticedFor.
	unnoticed    []string
	unnoticedFor time.Duration
}

// A dnsServiceReader spares a healthy cluster most of the reads.
type dnsServiceReader struct {
	last     dnsService
	versions string
	due      time.Time
}

// read takes the versions of the DNS workloads. If it cannot look, what it saw last stands.
func (r *dnsServiceReader) read(ctx context.Context, cluster *kube.Connection, versions string) dnsService {
	if versions == r.versions && time.Now().Before(r.due) {
		return r.last
	}
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx)/2)
	defer cancel()
	for _, access := range []kube.Access{{Verb: "list", Resource: kube.EndpointSlices}, {Verb: "get", Resource: kube.Services}, {Verb: "list", Resource: kube.Pods}} {
		if access.Namespace = metav1.NamespaceSystem; !worthReading(ctx, cluster, access) {
			return dnsService{}
		}
	}
	service, err := readDNSService(ctx, cluster)
	if err != nil {
		return r.last
	}
	*r = dnsServiceReader{last: service, versions: versions}
	if settled := len(service.unnoticed) == 0 && (service.ready > 0 || service.name == "" && versions == ""); settled {
		r.due = time.Now().Add(dnsServiceInterval)
	}
	return service
}

// readDNSService reads the pods last, so that a change between two reads shows as a recent one.
func readDNSService(ctx context.Context, cluster *kube.Connection) (dnsService, error) {
	byService := map[string]serviceEndpoints{}
	named := discoveryv1.LabelServiceName + " in (" + strings.Join(dnsNames, ",") + ")"
	listed, err := kube.ListBuiltIn(ctx, cluster, kube.Query{Resource: kube.EndpointSlices, Namespace: metav1.NamespaceSystem, Labels: named}, func(slice *discoveryv1.EndpointSlice) {
		name := slice.Labels[discoveryv1.LabelServiceName]
		byService[name] = byService[name].with(slice)
	})
	if err != nil {
		return dnsService{}, err
	}
	// If there are several, any that serves will do.
	name := slices.MaxFunc(dnsNames, func(a, b string) int { return byService[a].rank() - byService[b].rank() })
	service, err := kube.Get[corev1.Service](ctx, cluster, kube.Services.Path(metav1.NamespaceSystem, name))
	if apierrors.IsNotFound(err) {
		return dnsService{}, nil
	} else if err != nil {
		return dnsService{}, err
	}
	var pods []corev1.Pod
	if selector := service.Spec.Selector; len(selector) > 0 {
		query := kube.Query{Resource: kube.Pods, Namespace: metav1.NamespaceSystem, Labels: labels.Set(selector).String()}
		_, err = kube.ListBuiltIn(ctx, cluster, query, func(pod *corev1.Pod) { pods = append(pods, *pod.DeepCopy()) })
	}
	return compareEndpoints(&service, byService[name], pods, listed.At()), err
}

// serviceEndpoints are the EndpointSlices of one Service.
type serviceEndpoints struct {
	slices int
	// ready has the pod of each ready endpoint, or "" for one that names none.
	ready []types.UID
	// written is zero if no write is dated.
	written time.Time
}

func (e serviceEndpoints) with(slice *discoveryv1.EndpointSlice) serviceEndpoints {
	e.slices++
	if written, _ := lastWrite(&slice.ObjectMeta); written.After(e.written) {
		e.written = written
	}
	for _, endpoint := range slice.Endpoints {
		if ptr.Deref(endpoint.Conditions.Ready, true) {
			e.ready = append(e.ready, ptr.Deref(endpoint.TargetRef, corev1.ObjectReference{}).UID)
		}
	}
	return e
}

func (e serviceEndpoints) rank() int { return min(e.slices, 1) + len(e.ready) }

// compareEndpoints takes all its times from the apiserver's clock.
func compareEndpoints(service *corev1.Service, endpoints serviceEndpoints, pods []corev1.Pod, now time.Time) dnsService {
	seen := dnsService{name: service.Name, ready: len(endpoints.ready)}
	if !endpoints.written.IsZero() {
		seen.unchangedFor = now.Sub(endpoints.written)
	}
	serviceChanged, _ := lastWrite(&service.ObjectMeta)
	for _, pod := range pods {
		live := pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded
		if live {
			seen.pods++
		}
		// Such a Service has every pod for a ready endpoint.
		if service.Spec.PublishNotReadyAddresses || slices.Contains(endpoints.ready, pod.UID) == (live && canServe(&pod, service)) {
			continue
		}
		changed, dated := lastWrite(&pod.ObjectMeta)
		changed = slices.MaxFunc([]time.Time{changed, serviceChanged, ptr.Deref(pod.DeletionTimestamp, metav1.Time{}).Time}, time.Time.Compare)
		// A controller that has written since has passed the pod over, as it does one whose Node is gone.
		if dated && !endpoints.written.After(changed) {
			seen.unnoticed, seen.unnoticedFor = append(seen.unnoticed, pod.Name), max(seen.unnoticedFor, now.Sub(changed))
		}
	}
	return seen
}

// canServe reports whether a pod is ready, and has an address of a family that the Service has.
func canServe(pod *corev1.Pod, service *corev1.Service) bool {
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	return slices.ContainsFunc(pod.Status.Conditions, isReady) && slices.ContainsFunc(pod.Status.PodIPs, func(address corev1.PodIP) bool {
		family := corev1.IPv4Protocol
		if strings.Contains(address.IP, ":") {
			family = corev1.IPv6Protocol
		}
		return slices.Contains(service.Spec.IPFamilies, family)
	})
}
