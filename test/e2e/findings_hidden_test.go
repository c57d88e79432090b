package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// systemWorkload makes or changes a workload of kube-system. Its pods are labelled with its name and the version.
func systemWorkload(c *harness.Cluster, kind, name, version, spec string) {
	c.Manifest(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s, namespace: kube-system}, spec: {selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s, version: %q}}, spec: {tolerations: [{operator: Exists}], containers: [{name: main, image: none}]}}, %s}}`,
		kind, name, version, spec)
}

// silenceNode marks a node and its pods as the node controller would.
func silenceNode(t *testing.T, r *graphRig, node string) {
	r.run(controlplane.PodUnreported, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
	r.reportReady(t, "Unknown", "Kubelet stopped posting node status.", node)
	client := r.Client.CoreV1().Pods("kube-system")
	pods, err := client.List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	harness.Must(t, err)
	for _, pod := range pods.Items {
		_, err := client.Patch(t.Context(), pod.Name, types.StrategicMergePatchType,
			[]byte(`{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`), metav1.PatchOptions{}, "status")
		harness.Must(t, err)
	}
}

func TestFaultsThatNoStatusAdmits(t *testing.T) {
	t.Parallel()
	r := &graphRig{Cluster: harness.Private(t)}
	r.ControllerManager("--controllers=deployment,replicaset,statefulset,daemonset,serviceaccount,namespace,root-ca-cert-publisher")
	r.Scheduler()
	r.pods = r.StartPodRunner(t.Context())
	kubeconfig := r.Kubeconfig(r.User(controlplane.Everything()), r.URL)
	only := func(probes string) []string { return []string{"--kubeconfig", kubeconfig, "--only", probes} }
	r.check = only("nodes,workloads")
	const dns = "deployment/kube-system/coredns"
	settle := func(t *testing.T) {
		t.Helper()
		r.run(controlplane.PodRunning, podsOf(""))
		checkSays(t, checkWith(r.check...), 0, `(?m)in kube-system are healthy$`)
	}
	step := func(name string, do func(t *testing.T)) {
		if !t.Run(name, do) {
			t.FailNow()
		}
		settle(t)
	}

	checkOutlines(t, only("nodes,workloads,node-leases"), 1, "deleted-nodes", `^Root cause: the cluster has no nodes`)
	t.Run("the last node is deleted", func(t *testing.T) { testLastNodeDeleted(t, r.Cluster, kubeconfig) })
	systemWorkload(r.Cluster, "Deployment", "coredns", "1", "replicas: 2")
	checkOutlines(t, r.check, 1, "deleted-nodes("+dns+")")
	r.kubelets = r.Kubelets(controlplane.KubeletOptions{Count: 3, Group: "worker", Period: 2 * time.Second})
	hosts := r.Kubelets(controlplane.KubeletOptions{Count: 3, Group: "host", Period: 2 * time.Second, Customize: func(_ int, node *corev1.Node) {
		node.Labels[config.ControlPlaneLabel] = "true"
		node.Annotations["k3s.io/node-args"] = `["server","--kube-controller-manager-arg","node-monitor-grace-period=16s"]`
	}})
	settle(t)

	step("the cluster's DNS has no Service, and is scaled to zero", func(t *testing.T) {
		systemWorkload(r.Cluster, "Deployment", "kube-dns", "1", "replicas: 0")
		checkSays(t, checkWith(r.check...), 0, `2 of 2 workloads`)
		systemWorkload(r.Cluster, "Deployment", "coredns", "1", "replicas: 0")
		systemWorkload(r.Cluster, "Deployment", "kube-dns-autoscaler", "1", "replicas: 0")
		checkOutlines(t, r.check, 2, dns, `^Root cause: Deployment kube-system/coredns is scaled to zero`, `cannot resolve`)
		harness.Must(t, r.Client.AppsV1().Deployments("kube-system").Delete(t.Context(), "kube-dns", metav1.DeleteOptions{}))
		systemWorkload(r.Cluster, "Deployment", "coredns", "1", "replicas: 2")
	})
	step("the cluster's DNS is judged by its Service", func(t *testing.T) { testDNSService(t, r, kubeconfig) })
	for kind, spec := range map[string]string{
		"StatefulSet": "replicas: 3, serviceName: none",
		"Deployment":  "replicas: 2",
		"DaemonSet":   "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}",
	} {
		name := strings.ToLower(kind)
		systemWorkload(r.Cluster, kind, name, "1", spec)
		step("the rollout of a "+kind+" is stuck", func(t *testing.T) {
			awaitPods(t, r, "app="+name, 2)
			settle(t)
			isNew := func(pod *corev1.Pod) bool { return podsOf(name)(pod) && pod.Labels["version"] == "2" }
			r.run(controlplane.PodCreating, isNew)
			systemWorkload(r.Cluster, kind, name, "2", spec)
			awaitPods(t, r, "version=2,app="+name, 1)
			pathsQuiet(t, r.check...)
			r.run(controlplane.PodCrashLooping, isNew)
			checkOutlines(t, r.check, 1, name+"/kube-system/"+name, `1 pod in CrashLoopBackOff`)
			harness.Must(t, r.Client.AppsV1().RESTClient().Delete().Namespace("kube-system").Resource(name+"s").Name(name).Do(t.Context()).Error())
		})
	}
	step("a node with a DaemonSet's pod is being removed", func(t *testing.T) {
		node := r.Kubelets(controlplane.KubeletOptions{Count: 1})
		systemWorkload(r.Cluster, "DaemonSet", "logs", "1", "")
		awaitPods(t, r, "app=logs", 7)
		settle(t)
		silenceNode(t, r, node.Names[0])
		checkOutlines(t, r.check, 1, "nodes(daemonset/kube-system/logs)")
		pendingNodes(t, r.Cluster, fmt.Sprintf(`{"taints":[{"key":"ToBeDeletedByClusterAutoscaler","value":"%d","effect":"NoSchedule"}]}`, time.Now().Add(-time.Hour).Unix()), node.Names...)
		checkOutlines(t, r.check, 0, "")
		harness.Must(t, node.Remove(t.Context()))
	})
	step("a static pod of three is dead", func(t *testing.T) {
		for _, host := range hosts.Names {
			for _, component := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
				r.Manifest(`{apiVersion: v1, kind: Pod, metadata: {name: %s-%s, namespace: kube-system, labels: {component: %[1]s},
  annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: %[2]s, containers: [{name: main, image: none}]}}`, component, host)
			}
		}
		settle(t)
		crash := func(pods ...string) {
			r.run(controlplane.PodCrashLooping, func(pod *corev1.Pod) bool { return slices.Contains(pods, pod.Name) })
		}
		crash("kube-scheduler-host-1", "kube-controller-manager-host-2")
		checkOutlines(t, r.check, 1, "controller/kube-controller-manager controller/kube-scheduler",
			`kube-scheduler is down on 1 of 3 control-plane hosts: host-1`, `logs -n kube-system kube-\S+ -c main --previous`)
		crash("etcd-host-0", "kube-apiserver-host-0")
		checkOutlines(t, r.check, 1, "static-pod/etcd(static-pod/kube-apiserver)")
		crash("etcd-host-0", "kube-apiserver-host-1")
		checkOutlines(t, r.check, 1, "static-pod/etcd static-pod/kube-apiserver")
		// The scheduler may have put one of its pods on the host that is about to fall silent.
		harness.Must(t, r.Client.AppsV1().Deployments("kube-system").Delete(t.Context(), "coredns", metav1.DeleteOptions{}))
		settle(t)
		silenceNode(t, r, "host-2")
		checkOutlines(t, r.check, 1, "nodes(controller/kube-controller-manager controller/kube-scheduler daemonset/kube-system/logs static-pod/etcd(static-pod/kube-apiserver))")
		r.reportReady(t, "True", "", "host-2")
	})

	checkSays(t, checkWith(only("node-leases")...), 0)
	r.kubelets.CutOff()
	t.Run("a namespace waits for an API that is down", func(t *testing.T) {
		metrics := newAddon(t, r.Cluster, "metrics")
		metrics.Close()
		metrics.api()
		checkOutlines(t, only("discovery"), 1, "service/metrics/backend")
		harness.Must(t, r.CreateNamespace(t.Context(), "shop"))
		harness.Must(t, r.Client.CoreV1().Namespaces().Delete(t.Context(), "shop", metav1.DeleteOptions{}))
		checkOutlines(t, append(only("discovery,workloads-shop"), "-n", "shop"), 1, "service/metrics/backend(namespace/shop)")
	})
	t.Run("all workers are cut off, under the grace period of k3s", func(t *testing.T) {
		checkSays(t, checkWith(only("node-leases")...), 2, `^Root cause: 3 of 3 nodes with no control-plane role have not renewed their Lease for over 12s`)
	})
}

// testLastNodeDeleted needs a cluster that has controllers and no nodes. Each Lease goes with its Node, as in a real one.
func testLastNodeDeleted(t *testing.T, c *harness.Cluster, kubeconfig string) {
	d := harness.Start(t, harness.Config(`
targets: [{name: c, internal: {kubeconfig: %s}, interval: 200ms, probes: [{name: p, nodes: {}}, {name: kubelets, nodeLeases: {}}]}]`, kubeconfig))
	await := func(health string) {
		t.Helper()
		harness.Eventually(t, func() error { return healthIs(d.Status().Targets[0].Probe("p"), health) })
	}
	deleteLast := func(cordoned, off bool) *controlplane.KubeletServer {
		t.Helper()
		node := c.Kubelets(controlplane.KubeletOptions{Count: 1, Serve: true, Customize: func(_ int, node *corev1.Node) { node.Spec.Unschedulable = cordoned }})
		await("Up EveryNodeReady")
		kubelet := node.Server(node.Names[0])
		if off {
			kubelet.Refuse()
		}
		harness.Must(t, node.Remove(t.Context()))
		return kubelet
	}
	await("Degraded MissingNodes")
	d.WaitProbe("c", "kubelets", "Unknown")

	t.Log("A scale-down pages nobody.")
	deleteLast(true, false)
	await("Degraded MissingNodes")

	t.Log("A machine that dies does, although its Node is deleted.")
	deleteLast(false, true)
	await("Black MissingNodes: deleted while in service")

	t.Log("A Node that is deleted by mistake is told apart by its kubelet.")
	kubelet := deleteLast(false, false)
	await("Black NodesDeleted: still run on machines whose Node is gone")
	kubelet.Refuse()
	await("Black MissingNodes: deleted while in service")
	d.Stop()
}

// awaitPods waits until kube-system has at least so many pods of which a kubelet has reported.
func awaitPods(t *testing.T, r *graphRig, selector string, count int) {
	t.Helper()
	harness.Eventually(t, func() error {
		pods, err := r.Client.CoreV1().Pods("kube-system").List(t.Context(), metav1.ListOptions{LabelSelector: selector})
		harness.Must(t, err)
		if reported := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return len(pod.Status.ContainerStatuses) == 0 }); len(reported) < count {
			return fmt.Errorf("%d pods of %s, want %d", len(reported), selector, count)
		}
		return nil
	})
}

// testLargeDaemonSet needs a cluster with no controller-manager, since it writes the status of a thousand pods.
func testLargeDaemonSet(t *testing.T, c *harness.Cluster) {
	ctx, user := t.Context(), c.User(controlplane.Everything())
	r := &graphRig{Cluster: c, kubelets: c.Kubelets(controlplane.KubeletOptions{Count: 3, Group: "large"})}
	c.Manifest(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: logs}, spec: {selector: {matchLabels: {app: logs}},
  template: {metadata: {labels: {app: logs}}, spec: {containers: [{name: main, image: none}]}}}}`)
	fail := func(node string, available int32) {
		c.Manifest(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: logs}}, spec: {nodeName: %[1]s, containers: [{name: main, image: none}]}}`, node)
		_, err := c.SetPodState(ctx, c.Namespace, node, controlplane.PodCrashLooping)
		harness.Must(t, err)
		_, err = c.Client.AppsV1().DaemonSets(c.Namespace).UpdateStatus(ctx, &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "logs"}, Status: appsv1.DaemonSetStatus{
			ObservedGeneration: 1, DesiredNumberScheduled: 1000, CurrentNumberScheduled: 1000, UpdatedNumberScheduled: 1000, NumberAvailable: available,
		}}, metav1.UpdateOptions{})
		harness.Must(t, err)
	}
	r.reportReady(t, "False", "the runtime is down", "large-0")
	fail("large-0", 999)
	d := harness.Start(t, harness.Config("targets: [{name: c, internal: {kubeconfig: %s}, interval: 200ms, probes: [{name: p, workloads: {namespace: %s}}]}]",
		c.Kubeconfig(user, c.URL), c.Namespace))
	podLists := func(byNode bool) int {
		return len(c.Audit(user, func(r controlplane.Request) bool {
			return r.Resource == "pods" && strings.Contains(r.URI, "spec.nodeName") == byNode
		}))
	}
	wantWholeLists := func(says string, want int) {
		t.Helper()
		harness.Eventually(t, func() error { return healthIs(d.Status().Targets[0].Probe("p"), "Black DaemonSetUnhealthy: "+says) })
		before := podLists(true)
		harness.Eventually(t, func() error {
			if podLists(true) < before+6 {
				return errors.New("it has not looked again")
			}
			return nil
		})
		if got := podLists(false); got != want {
			t.Errorf("with %s, all pods were listed %d times, want %d", says, got, want)
		}
	}
	wantWholeLists("1 pod in CrashLoopBackOff", 0)
	fail("large-1", 998) // nothing else points to this node
	wantWholeLists("2 pods in CrashLoopBackOff", 1)
	harness.Must(t, r.kubelets.Remove(ctx))
}
