package e2e

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const dnsSlices = "kubernetes.io/service-name=kube-dns"

// giveAddresses waits until an app of kube-system has just so many pods, and gives each an address, which nothing dials.
func giveAddresses(t *testing.T, r *graphRig, app string, count int) {
	t.Helper()
	client := r.Client.CoreV1().Pods("kube-system")
	harness.Eventually(t, func() error {
		pods, err := client.List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
		harness.Must(t, err)
		if len(pods.Items) != count {
			return fmt.Errorf("%s has %d pods, want %d", app, len(pods.Items), count)
		}
		for i, pod := range pods.Items {
			if len(pod.Status.ContainerStatuses) == 0 {
				return fmt.Errorf("%s has not started", pod.Name)
			}
			patch := fmt.Appendf(nil, `{"status":{"podIP":"192.0.2.%d","podIPs":[{"ip":"192.0.2.%[1]d"}]}}`, i+1)
			if _, err := client.Patch(t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
				return err
			}
		}
		return nil
	})
}

// backdate makes the writes to some objects of kube-system look older.
func backdate(t *testing.T, r *graphRig, resource schema.GroupVersionResource, selector string, by time.Duration) {
	t.Helper()
	client := r.Dynamic.Resource(resource).Namespace("kube-system")
	objects, err := client.List(t.Context(), metav1.ListOptions{LabelSelector: selector})
	harness.Must(t, err)
	for _, object := range objects.Items {
		// The apiserver ignores a change to the times alone.
		entries := object.GetManagedFields()
		for i := range entries {
			entries[i].Manager, entries[i].Time = "earlier-"+entries[i].Manager, new(metav1.NewTime(entries[i].Time.Add(-by)))
		}
		object.SetManagedFields(entries)
		_, err := client.Update(t.Context(), &object, metav1.UpdateOptions{})
		harness.Must(t, err)
	}
}

// testDNSService needs a Deployment coredns of two replicas, and no EndpointSlice controller.
func testDNSService(t *testing.T, r *graphRig, kubeconfig string) {
	controller := r.ControllerManager("--controllers=endpointslice", "--leader-elect=false")
	d := harness.Start(t, harness.Config("targets: [{name: c, internal: {kubeconfig: %s}, interval: 200ms, probes: [{name: p, workloads: {}}]}]", kubeconfig))
	serveFrom := func(app string) {
		r.Manifest(`{apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system, labels: {app: dns}},
  spec: {clusterIP: None, selector: {app: %s}, ports: [{port: 53}]}}`, app)
	}
	awaitEndpoints := func(want int) {
		t.Helper()
		harness.Eventually(t, func() error {
			slices, err := r.Client.DiscoveryV1().EndpointSlices("kube-system").List(t.Context(), metav1.ListOptions{LabelSelector: dnsSlices})
			harness.Must(t, err)
			if len(slices.Items) != 1 || len(slices.Items[0].Endpoints) != want {
				return fmt.Errorf("want %d endpoints: %+v", want, slices.Items)
			}
			return nil
		})
	}

	t.Log("Its Deployment is healthy, and the Service selects something else.")
	giveAddresses(t, r, "coredns", 2)
	serveFrom("resolver")
	checkOutlines(t, r.check, 2, "service/kube-system/kube-dns", `has no ready endpoint, and selects no pod`)

	t.Log("Another server has taken over.")
	systemWorkload(r.Cluster, "Deployment", "resolver", "1", "replicas: 1")
	giveAddresses(t, r, "resolver", 1)
	awaitEndpoints(1)
	systemWorkload(r.Cluster, "Deployment", "coredns", "1", "replicas: 0")
	giveAddresses(t, r, "coredns", 0)
	checkOutlines(t, r.check, 0, "")

	t.Log("None has.")
	serveFrom("coredns")
	checkOutlines(t, r.check, 2, "deployment/kube-system/coredns", `is scaled to zero`)
	systemWorkload(r.Cluster, "Deployment", "coredns", "1", "replicas: 2")
	giveAddresses(t, r, "coredns", 2)
	awaitEndpoints(2)
	d.WaitProbe("c", "p", "Up")

	t.Log("The EndpointSlice controller stops, and the pods are replaced.")
	controller.Stop()
	endpointSlices := schema.GroupVersionResource{Group: "discovery.k8s.io", Version: "v1", Resource: "endpointslices"}
	backdate(t, r, endpointSlices, dnsSlices, time.Hour)
	backdate(t, r, schema.GroupVersionResource{Version: "v1", Resource: "services"}, "app=dns", time.Hour)
	r.replaceDNS(t)
	giveAddresses(t, r, "coredns", 2)
	// Real pods have their addresses before they are ready, so their Deployment changes last.
	systemWorkload(r.Cluster, "Deployment", "coredns", "1", "replicas: 2, revisionHistoryLimit: 1")
	checkOutlines(t, r.check, 0, "")
	backdate(t, r, schema.GroupVersionResource{Version: "v1", Resource: "pods"}, "app=coredns", 10*time.Minute)
	checkOutlines(t, r.check, 1, "controller/endpointslice-controller", `out of date for 1\dm`)
	if got := d.WaitProbe("c", "p", "Degraded"); got.Reason != "EndpointsNotUpdated" {
		t.Errorf("probe = %+v", got)
	}

	d.Stop()
	harness.Must(t, r.Client.CoreV1().Services("kube-system").Delete(t.Context(), "kube-dns", metav1.DeleteOptions{}))
	harness.Must(t, r.Client.AppsV1().Deployments("kube-system").Delete(t.Context(), "resolver", metav1.DeleteOptions{}))
}
