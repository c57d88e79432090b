package probe

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

func TestDNSIsJudgedByItsService(t *testing.T) {
	server := func(name string, change func(*workloadHealth)) workloadHealth {
		w := workloadHealth{kind: "Deployment", ObjectMeta: metav1.ObjectMeta{Name: name}}
		change(&w)
		return w
	}
	stop := func(w *workloadHealth) { w.scaledToZero = true }
	stoppedHoursAgo := func(hours int) []workloadHealth {
		return []workloadHealth{server("coredns", func(w *workloadHealth) {
			w.scaledToZero, w.ManagedFields = true, []metav1.ManagedFieldsEntry{{Subresource: "status", Time: new(secondsAgo(hours * 3600))}}
		})}
	}
	var (
		stopped = []workloadHealth{server("kube-dns", stop), server("kube-dns-autoscaler", func(*workloadHealth) {})}
		retired = []workloadHealth{server("kube-dns", stop), server("kube-dns-autoscaler", stop)}
		running = []workloadHealth{server("coredns", func(*workloadHealth) {})}
		failing = []workloadHealth{server("coredns", func(w *workloadHealth) { w.fault = "has no pods" })}
		held    = []workloadHealth{server("coredns", func(w *workloadHealth) { w.scaledToZero, w.Annotations = true, map[string]string{marks.Meltdown: ""} })}
		empty   = dnsService{name: "kube-dns"}
	)
	for name, c := range map[string]struct {
		workloads []workloadHealth
		service   dnsService
		want      string
	}{
		"no DNS at all":              {nil, dnsService{}, "Up []"},
		"served by others":           {stopped, dnsService{name: "kube-dns", ready: 1}, "Up []"},
		"others are starting":        {stopped, dnsService{name: "kube-dns", pods: 1}, "Up []"},
		"stopped":                    {stopped, empty, "Black [Deployment/kube-dns]"},
		"stopped, Service unseen":    {stopped, dnsService{}, "Black [Deployment/kube-dns]"},
		"stopped for 23 hours":       {stopped, dnsService{name: "kube-dns", unchangedFor: 23 * time.Hour}, "Black [Deployment/kube-dns]"},
		"stopped for 25 hours":       {stopped, dnsService{name: "kube-dns", unchangedFor: 25 * time.Hour}, "Degraded [Deployment/kube-dns]"},
		"replaced by Cloud DNS":      {retired, empty, "Up []"},
		"23 hours, Service unseen":   {stoppedHoursAgo(23), dnsService{}, "Black [Deployment/coredns]"},
		"25 hours, Service unseen":   {stoppedHoursAgo(25), dnsService{}, "Degraded [Deployment/coredns]"},
		"its successor has gone":     {stoppedHoursAgo(25), dnsService{name: "kube-dns", unchangedFor: time.Minute}, "Black [Deployment/coredns]"},
		"deleted":                    {nil, empty, "Black [Service/kube-dns]"},
		"not selected":               {running, empty, "Black [Service/kube-dns]"},
		"running, Service unseen":    {running, dnsService{}, "Up []"},
		"its own fault tells":        {failing, empty, "Up []"},
		"held":                       {held, empty, "Up []"},
		"endpoints a moment behind":  {running, dnsService{name: "kube-dns", pods: 2, unnoticedFor: time.Minute}, "Up []"},
		"endpoints out of date":      {running, dnsService{name: "kube-dns", ready: 1, pods: 2, unnoticedFor: time.Hour}, "Degraded [endpointslice-controller]"},
		"endpoints were never added": {running, dnsService{name: "kube-dns", pods: 2, unnoticedFor: time.Hour}, "Black [endpointslice-controller]"},
	} {
		var (
			servers dnsServers
			found   faults
		)
		for _, w := range c.workloads {
			servers.add(w)
		}
		judgeDNS(&found, servers, c.service, pendingNow)
		if result := found.result("", ""); fmt.Sprint(result.State, result.Culprits) != c.want {
			t.Errorf("%s: got %s %v, want %s", name, result.State, result.Culprits, c.want)
		}
	}
}

func TestTheEndpointSliceControllerIsBlamedOnlyForWhatItHasNotSeen(t *testing.T) {
	type world struct {
		service   corev1.Service
		pod       corev1.Pod
		endpoints serviceEndpoints
	}
	written := func(seconds int) []metav1.ManagedFieldsEntry {
		return []metav1.ManagedFieldsEntry{{Time: new(secondsAgo(seconds))}}
	}
	list := func(w *world) { w.endpoints.ready = []types.UID{w.pod.UID} }
	for name, c := range map[string]struct {
		change func(*world)
		want   time.Duration
	}{
		"a ready pod is missing":    {func(*world) {}, 300 * time.Second},
		"it is listed":              {list, 0},
		"it is listed, and unready": {func(w *world) { list(w); w.pod.Status.Conditions = nil }, 300 * time.Second},
		"it is listed, and deleted": {func(w *world) { list(w); w.pod.DeletionTimestamp = new(secondsAgo(5)) }, 5 * time.Second},
		"unready ones are published": {func(w *world) {
			list(w)
			w.pod.Status.Conditions, w.service.Spec.PublishNotReadyAddresses = nil, true
		}, 0},
		"it has no address":      {func(w *world) { w.pod.Status.PodIPs = nil }, 0},
		"it has another family":  {func(w *world) { w.pod.Status.PodIPs[0].IP = "2001:db8::1" }, 0},
		"it was passed over":     {func(w *world) { w.endpoints.written = secondsAgo(100).Time }, 0},
		"the selector is recent": {func(w *world) { w.service.ManagedFields = written(2) }, 2 * time.Second},
		"its change has no date": {func(w *world) { w.pod.ManagedFields = nil }, 0},
	} {
		w := world{
			service: corev1.Service{ObjectMeta: metav1.ObjectMeta{ManagedFields: written(900)}, Spec: corev1.ServiceSpec{IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}}},
			pod: corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "a", ManagedFields: written(300)}, Status: corev1.PodStatus{
				PodIPs: []corev1.PodIP{{IP: "192.0.2.1"}}, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			}},
			endpoints: serviceEndpoints{slices: 1, written: secondsAgo(600).Time},
		}
		c.change(&w)
		if got := compareEndpoints(&w.service, w.endpoints, []corev1.Pod{w.pod}, pendingNow).unnoticedFor; got != c.want {
			t.Errorf("%s: unnoticed for %s, want %s", name, got, c.want)
		}
	}
}
