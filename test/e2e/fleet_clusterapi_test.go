package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const capiInitialized = `status: {conditions: [{type: ControlPlaneInitialized, status: "True"}]}`

// capiInstall stands in for Cluster API's CRDs. The tests in test/clusterapi have the real ones, and its manager.
func capiInstall(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, kind := range []string{"Cluster", "Machine", "MachineHealthCheck"} {
		_, err := c.InstallCRD(t.Context(), controlplane.CRD{Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: kind})
		harness.Must(t, err)
	}
}

// capiCluster applies the Cluster "one" with further fields. It has a finalizer, as a real one does.
func capiCluster(c *harness.Cluster, fields ...string) {
	c.Manifest(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: one, finalizers: [example.com/wait]}, %s}`, strings.Join(fields, ", "))
}

// A capiRig is a namespace with the Cluster "one", its Secret and its health check.
type capiRig struct {
	*harness.Cluster
	target string
	pause  recipeField
}

func newCAPIRig(c *harness.Cluster, kubeconfig []byte, fields ...string) capiRig {
	capiCluster(c, fields...)
	fleetSecret(c, "one-kubeconfig", "cluster.x-k8s.io/cluster-name: one", map[string][]byte{"value": kubeconfig})
	c.Manifest(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineHealthCheck, metadata: {name: workers, labels: {cluster.x-k8s.io/cluster-name: one}}}`)
	return capiRig{c, "clusters/" + c.Namespace + "/one", recipeAnnotation("machinehealthchecks.v1beta2.cluster.x-k8s.io", c.Namespace, "cluster.x-k8s.io/paused", "")}
}

func (r capiRig) paused(t *testing.T, want bool) func() error {
	return recipeFieldsAre(t, r.Cluster, want, r.pause)
}

func (r capiRig) delete(t *testing.T, resource, name string) {
	t.Helper()
	client := r.Dynamic.Resource(schema.GroupVersionResource{Group: "cluster.x-k8s.io", Version: "v1beta2", Resource: resource})
	harness.Must(t, client.Namespace(r.Namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
}

// keeps checks which nodes have the taint of nodeKeepAlive.
func (r capiRig) keeps(t *testing.T, want ...string) func() error {
	return func() error {
		nodes, err := r.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var kept []string
		for _, node := range nodes.Items {
			if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == marks.KeptTaint }) {
				kept = append(kept, node.Name)
			}
		}
		if !slices.Equal(kept, want) {
			return fmt.Errorf("%q are kept Ready, want %q", kept, want)
		}
		return nil
	}
}

// The recipe covers all of a cluster's workers, so the cases share a control plane of their own and take turns.
func TestClusterAPI(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	capiInstall(t, c)
	// The workers are under 60% of all nodes. Each zone and each MachineSet has two of them, and no two share both.
	c.Kubelets(controlplane.KubeletOptions{Count: 5, Period: time.Second, Customize: func(_ int, node *corev1.Node) {
		node.Labels["node-role.kubernetes.io/control-plane"] = ""
	}})
	workers := c.Kubelets(controlplane.KubeletOptions{Count: 6, Period: time.Second, Serve: true, Customize: func(i int, node *corev1.Node) {
		node.Labels[corev1.LabelTopologyZone] = fmt.Sprint("zone-", i%3)
		node.Annotations["cluster.x-k8s.io/owner-name"] = fmt.Sprint("set-", i/2)
	}})
	zone, machineSet := []string{workers.Names[0], workers.Names[3]}, workers.Names[:2]

	// An apiserver does not proxy to loopback, so the kubelets' answers are forged.
	var unreachable sync.Map
	endpoint := c.Interceptor(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		node, asked := strings.CutSuffix(r.URL.Path, "/proxy/alive")
		if !asked {
			apiserver.ServeHTTP(w, r)
			return
		}
		if _, hangs := unreachable.Load(path.Base(node)); hangs {
			<-r.Context().Done()
		}
		http.NotFound(w, r)
	})
	unplug := func(names ...string) {
		for _, name := range names {
			unreachable.Store(name, true)
		}
		workers.CutOff(names...)
	}

	admin := c.User(controlplane.Everything())
	r := newCAPIRig(c, admin.Kubeconfig(endpoint.URL), capiInitialized)
	pager := newNotifyReceiver(t, nil)
	d := harness.Start(t, recipe(t, "cluster-api.yaml", "  probes:", "  interval: 1s\n  probes:")+
		fmt.Sprintf("management: {kubeconfig: %s}\nnotify: [{webhook: %q}]\n", c.Kubeconfig(admin, c.URL), pager.URL))
	step := func(name string, run func(t *testing.T)) {
		unreachable.Clear()
		workers.Reconnect()
		d.WaitProbe(r.target, "kubelets", "Up")
		d.WaitProbe(r.target, "pools", "Up")
		harness.Eventually(t, r.paused(t, false))
		harness.Eventually(t, r.keeps(t))
		t.Run(name, run)
	}
	waitReason := func(target, want string) {
		d.WaitStatus(func(s harness.Status) error { return fleetMentions("status of "+target, []string{string(s.Raw)}, want) })
	}

	step("a Cluster that is being created, deleted or paused", func(t *testing.T) {
		down := admin.Kubeconfig("https://" + harness.FreeAddress(t))
		created, paused := newCAPIRig(c.Sub(t), down), newCAPIRig(c.Sub(t), down, "spec: {paused: true}", capiInitialized)
		lastPath := c.Proxy()
		deleted := newCAPIRig(c.Sub(t), admin.Kubeconfig(lastPath.URL), capiInitialized)
		d.WaitProbe(deleted.target, "endpoint", "Up")
		deleted.delete(t, "clusters", "one")
		waitReason(deleted.target, "the Cluster is being deleted")
		lastPath.Set(controlplane.Refuse)
		waitReason(created.target, "the Cluster is being created")
		d.WaitProbe(paused.target, "endpoint", "Black")

		harness.Consistently(t, 5*time.Second, func() error {
			return errors.Join(created.paused(t, false)(), paused.paused(t, false)(), deleted.paused(t, false)())
		})
		if _, metrics := d.Get("/metrics"); strings.Contains(metrics, "\nblackwatch_finding{") || strings.Contains(strings.Join(pager.all(), ""), "critical") {
			t.Errorf("somebody is paged: %q\n%s", pager.all(), d.Status())
		}

		// The same fault counts as soon as they are in service.
		for _, other := range []capiRig{created, paused} {
			capiCluster(other.Cluster, capiInitialized)
			harness.Eventually(t, other.paused(t, true))
			pager.wait("BlackwatchProbeBlack", other.target)
			other.delete(t, "clusters", "one")
			harness.Eventually(t, other.paused(t, false))
			d.WaitLog("released", other.target, "because the Cluster is being deleted")
			pager.wait("RESOLVED " + other.target + ": not known to have recovered")
		}
	})

	step("every worker is cut off, and then the Cluster is paused", func(t *testing.T) {
		workers.CutOff()
		d.WaitProbe(r.target, "kubelets", "Black")
		harness.Eventually(t, r.paused(t, true))
		harness.Eventually(t, r.keeps(t, workers.Names...))
		if found := d.Status().Target(r.target).Findings; len(found) != 1 {
			t.Errorf("two probes see one outage, and the findings are %+v", found)
		}

		pager.wait("FIRING "+r.target, "BlackwatchProbeBlack")
		capiCluster(c, "spec: {paused: true}", capiInitialized)
		waitReason(r.target, "the Cluster is paused")
		harness.Consistently(t, 9*time.Second, r.keeps(t, workers.Names...)) // longer than a renewal lasts
		over := "RESOLVED " + r.target + ": over after"
		if calls := strings.Join(pager.all(), "\n"); strings.Contains(calls, over) {
			t.Errorf("the pause passes for a recovery:\n%s", calls)
		}
		workers.Reconnect()
		pager.wait(over)
		harness.Eventually(t, r.keeps(t))
		harness.Eventually(t, r.paused(t, false))
		capiCluster(c, capiInitialized)
	})

	step("a zone is cut off", func(t *testing.T) {
		workers.CutOff(zone...)
		harness.Must(t, fleetMentions("message", []string{d.WaitProbe(r.target, "pools", "Black").Message}, "with topology.kubernetes.io/zone=zone-0"))
		harness.Eventually(t, r.paused(t, true))
		harness.Eventually(t, r.keeps(t, zone...))
	})

	step("a MachineDeployment does not answer", func(t *testing.T) {
		unplug(machineSet...)
		harness.Must(t, fleetMentions("message", []string{d.WaitProbe(r.target, "pools", "Black").Message}, "with cluster.x-k8s.io/owner-name=set-0"))
		harness.Eventually(t, r.paused(t, true))
		harness.Consistently(t, coreQuiet, r.keeps(t))
	})

	step("one worker is dead, and a MachineDeployment is scaled to zero", func(t *testing.T) {
		for _, name := range machineSet {
			c.Manifest(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {name: %[1]s, finalizers: [example.com/wait]},
  spec: {clusterName: one}, status: {nodeRef: {name: %[1]s}}}`, name)
			r.delete(t, "machines", name)
		}
		dead := workers.Names[2]
		unplug(machineSet[0], machineSet[1], dead)
		d.WaitProbe(r.target, "pools", "Degraded")
		harness.Must(t, fleetMentions("message", []string{d.WaitProbe(r.target, "kubelets", "Degraded").Message}, "dead, or gone for everyone: "+dead))
		harness.Consistently(t, coreQuiet, func() error { return errors.Join(r.paused(t, false)(), r.keeps(t)()) })
	})

	if n := workers.Connections(); n > 0 {
		t.Errorf("the addresses that a tenant chose were dialled %d times", n)
	}
}
