package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// outlineOf writes findings as "id(effects)", in the order of their IDs.
func outlineOf(found []harness.Finding) string {
	var parts []string
	for _, f := range found {
		if len(f.Effects) > 0 {
			f.ID += "(" + outlineOf(f.Effects) + ")"
		}
		parts = append(parts, f.ID)
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

// A graphRig is a cluster whose symptoms come from a real controller-manager and scheduler, and a daemon that watches it.
type graphRig struct {
	*harness.Cluster
	kubelets *controlplane.Kubelets
	pods     *controlplane.PodRunner
	daemon   *harness.Daemon
	check    []string
}

func outlineIs(s harness.Status, pattern string) error {
	if got := outlineOf(s.Targets[0].Findings); !regexp.MustCompile("^" + strings.NewReplacer("(", `\(`, ")", `\)`).Replace(pattern) + "$").MatchString(got) {
		return fmt.Errorf("findings are %s, want %s\n%s", got, pattern, s)
	}
	return nil
}

// checkOutlines waits until check gives findings whose outline matches, and then until its exit code and text do.
func checkOutlines(t *testing.T, args []string, code int, outline string, patterns ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		status, err := harness.ParseStatus([]byte(checkWith(slices.Concat(args, []string{"-o", "json"})...).Run(t).Stdout))
		harness.Must(t, err)
		return outlineIs(status, outline)
	})
	checkSays(t, checkWith(args...), code, patterns...)
}

// finds waits until the daemon, and then check, give findings whose outline matches.
func (r *graphRig) finds(t *testing.T, code int, outline string, patterns ...string) {
	t.Helper()
	harness.Eventually(t, func() error { return outlineIs(r.daemon.Status(), outline) })
	checkOutlines(t, r.check, code, outline, patterns...)
}

// run has the pods that match fare so, and all others run.
func (r *graphRig) run(state controlplane.PodState, matches func(*corev1.Pod) bool) {
	r.pods.Set(func(pod *corev1.Pod) controlplane.PodState {
		if matches(pod) {
			return state
		}
		return controlplane.PodRunning
	})
}

func podsOf(app string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Labels["app"] == app }
}

func (r *graphRig) reportReady(t *testing.T, status, message string, nodes ...string) {
	patch := fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":%q,"message":%q,"lastTransitionTime":%q}]}}`, status, message, time.Now().Format(time.RFC3339))
	for _, name := range nodes {
		_, err := r.Client.CoreV1().Nodes().PatchStatus(t.Context(), name, []byte(patch))
		harness.Must(t, err)
	}
}

// settles waits until nothing is wrong, and nothing is starting either.
func (r *graphRig) settles(t *testing.T) {
	t.Helper()
	r.run(controlplane.PodRunning, podsOf(""))
	harness.Eventually(t, func() error {
		target := r.daemon.Status().Targets[0]
		if message := target.Probe("workloads").Message; len(target.Findings) > 0 || !strings.HasPrefix(message, "2 of 2") {
			return fmt.Errorf("%s; findings are %s", message, outlineOf(target.Findings))
		}
		return nil
	})
}

func (r *graphRig) replaceDNS(t *testing.T) {
	harness.Must(t, r.Client.CoreV1().Pods("kube-system").DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{LabelSelector: "app=coredns"}))
}

const (
	noNetwork = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:Network plugin returns error: cni plugin not initialized"

	graphWorkloads = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: mesh, namespace: fabric}
spec:
  selector: {matchLabels: {app: mesh}}
  template:
    metadata: {labels: {app: mesh}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers: [{name: main, image: none}]
      volumes: [{name: config, hostPath: {path: /etc/cni/net.d}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec: {tolerations: [{operator: Exists}], containers: [{name: main, image: none}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {app: coredns}}
  template:
    metadata: {labels: {app: coredns}}
    spec:
      containers: [{name: main, image: none}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: coredns}}}]`
)

func TestCausesComeBeforeSymptomsThatAriseByThemselves(t *testing.T) {
	t.Parallel()
	r := &graphRig{Cluster: harness.Private(t)}
	r.ControllerManager("--controllers=deployment,replicaset,daemonset,serviceaccount,nodelifecycle", "--node-monitor-grace-period=8s", "--node-monitor-period=1s")
	r.Scheduler()
	r.kubelets = r.Kubelets(controlplane.KubeletOptions{Count: 4, Group: "n", Period: time.Second, Customize: func(i int, node *corev1.Node) {
		node.Labels[corev1.LabelTopologyZone] = []string{"a", "a", "a", "b"}[i]
	}})
	r.pods = r.StartPodRunner(t.Context())
	cloud, err := r.StartHeartbeat(t.Context(), "kube-system", "cloud-controller-manager", time.Second)
	harness.Must(t, err)
	harness.Must(t, r.CreateNamespace(t.Context(), "fabric"))
	r.Manifest("%s", graphWorkloads)
	config := harness.Config(`
targets:
- name: c
  internal: {kubeconfig: %s}
  interval: 1s
  failureThreshold: 1
  probes:
  - {name: kubelets, nodeLeases: {gracePeriod: 8s, askNodes: never}}
  - {name: nodes, nodes: {}}
  - {name: workloads, workloads: {}}
  - {name: work, pendingWork: {controllers: [cloud-controller-manager], staleAfter: 5s}}
  - {name: webhooks, webhooks: {}}
  - {name: discovery, discovery: {}}`, r.Kubeconfig(r.User(controlplane.Everything()), r.URL))
	r.daemon, r.check = harness.Start(t, config), []string{"--config", harness.File(t, "config.yaml", config)}
	const dns, logs, plugin = "deployment/kube-system/coredns", "daemonset/kube-system/logs", "daemonset/fabric/mesh"
	step := func(name string, do func(t *testing.T)) {
		if r.settles(t); !t.Run(name, do) {
			t.FailNow()
		}
	}

	step("a workload that crashes on healthy nodes is a cause", func(t *testing.T) {
		r.run(controlplane.PodCrashLooping, podsOf("coredns"))
		r.finds(t, 2, dns, `^Root cause: Deployment kube-system/coredns has 0 of 2 replicas available: 2 pods in CrashLoopBackOff`, `logs -n kube-system coredns-\S+ -c main --previous`)
	})
	step("the network plugin crashes, and the nodes say so", func(t *testing.T) {
		r.run(controlplane.PodCrashLooping, podsOf("mesh"))
		r.reportReady(t, "False", noNetwork, r.kubelets.Names...)
		r.replaceDNS(t)
		r.finds(t, 2, plugin+"(pod-network(.*"+dns+"))", `^Root cause: DaemonSet fabric/mesh .* → the network plugin is not ready on 4 of 4 nodes`)
		r.reportReady(t, "True", "", r.kubelets.Names...)
	})
	step("the plugin runs, and gives pods no address", func(t *testing.T) {
		r.run(controlplane.PodCreating, podsOf("coredns"))
		harness.Eventually(t, func() error {
			return healthIs(r.daemon.Status().Targets[0].Probe("workloads"), "Up WorkloadsHealthy: starting or stopping")
		})
		pods, err := r.Client.CoreV1().Pods("kube-system").List(t.Context(), metav1.ListOptions{LabelSelector: "app=coredns"})
		harness.Must(t, err)
		for _, pod := range pods.Items {
			r.Manifest(`{apiVersion: v1, kind: Event, metadata: {name: %s, namespace: kube-system}, type: Warning, reason: FailedCreatePodSandBox, count: 9,
  involvedObject: {kind: Pod, namespace: kube-system, name: %[1]s, uid: %s}, message: "failed to setup network for sandbox: no address is left"}`, pod.Name, pod.UID)
		}
		r.finds(t, 2, "pod-network("+dns+")", `^Root cause: the network plugin fails to set up pods`, `seen: .*no address is left`)
	})
	step("the cloud controller is dead, and nodes keep its taint", func(t *testing.T) {
		taint := func(taints string) {
			for _, name := range r.kubelets.Names {
				_, err := r.Client.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec":{"taints":`+taints+`}}`), metav1.PatchOptions{})
				harness.Must(t, err)
			}
		}
		cloud.Pause()
		taint(`[{"key":"node.cloudprovider.kubernetes.io/uninitialized","value":"true","effect":"NoSchedule"}]`)
		// The scheduler may place a pod before it has heard of the taints.
		harness.Eventually(t, func() error {
			placed := metav1.ListOptions{LabelSelector: "app=coredns", FieldSelector: "spec.nodeName!="}
			harness.Must(t, r.Client.CoreV1().Pods("kube-system").DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), placed))
			return healthIs(r.daemon.Status().Targets[0].Probe("workloads"), "Black DeploymentUnhealthy: 2 pods unschedulable")
		})
		r.finds(t, 2, "controller/cloud-controller-manager(uninitialized-nodes("+dns+"))", `^Root cause: cloud-controller-manager .* → 4 of 4 nodes keep the cloud controller's taint`)
		cloud.Resume()
		taint("null")
	})
	step("a zone is silent", func(t *testing.T) {
		inZone := func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "n-3" }
		r.run(controlplane.PodUnreported, inZone)
		r.kubelets.CutOff("n-3")
		r.finds(t, 2, "kubelets/kubelets(nodes("+logs+" "+dns+"))", `^Root cause: all of zone b is silent`)

		r.pods.Set(func(pod *corev1.Pod) controlplane.PodState {
			switch {
			case inZone(pod):
				return controlplane.PodUnreported
			case podsOf("coredns")(pod):
				return controlplane.PodCrashLooping
			}
			return controlplane.PodRunning
		})
		r.finds(t, 2, dns+" kubelets/kubelets(nodes("+logs+"))")
		r.kubelets.Reconnect()
	})
	step("an API's access reviews meet a dead webhook", func(t *testing.T) {
		c := r.Sub(t)
		policy := c.Webhook()
		harness.Must(t, c.CreateNamespace(t.Context(), "metrics"))
		harness.Must(t, c.CreateLocalService(t.Context(), "metrics", "backend"))
		api := c.Server(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "someone", NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: request.URL.Path},
			}}
			if _, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(request.Context(), review, metav1.CreateOptions{}); err != nil {
				http.Error(w, fmt.Sprintf("Internal Server Error: %q: %v", request.RequestURI, err), http.StatusInternalServerError)
				return
			}
			serveAddon(w, request)
		}), "backend.metrics.svc")
		addon{api, c, "metrics"}.api()
		entry := policy.Validating("policy.example.com", controlplane.WebhookRule("CREATE", "authorization.k8s.io", "subjectaccessreviews"), controlplane.WebhookRule("CREATE", "", "configmaps"))
		c.Register(entry)
		policy.Set(controlplane.WebhookRefuse)
		r.finds(t, 2, `host/\S+(service/metrics/backend)`)
		harness.Must(t, c.Client.Discovery().RESTClient().Delete().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices/v1.metrics.metrics.example.com").Do(t.Context()).Error())
	})
	step("three unrelated webhooks time out", func(t *testing.T) {
		hooks := map[string]*controlplane.Webhook{}
		resources := map[string]string{"a": "configmaps", "b": "secrets", "c": "serviceaccounts"}
		for name := range resources {
			hooks[name] = r.Webhook("backend." + name + ".svc")
			harness.Must(t, r.CreateNamespace(t.Context(), name))
			harness.Must(t, r.CreateLocalService(t.Context(), name, "backend"))
		}
		for name, resource := range resources {
			addon{&controlplane.Server{Port: hooks[name].Port}, r.Cluster, name}.webhook("Validating", "validate", resource, "timeoutSeconds: 1")
		}
		const all = "service/a/backend service/b/backend service/c/backend"
		hooks["a"].Set(controlplane.WebhookHang)
		r.finds(t, 2, "service/a/backend", `repair: .*bypass validate.a.example.com`)
		hooks["b"].Set(controlplane.WebhookHang)
		hooks["c"].Set(controlplane.WebhookHang)
		r.finds(t, 2, "network("+all+")", `^Root cause: the pod network is down`)
		r.run(controlplane.PodCrashLooping, podsOf("mesh"))
		r.finds(t, 2, plugin+"("+all+")", `^Root cause: DaemonSet fabric/mesh`)
		if _, status := r.daemon.Get("/status"); strings.Contains(status, `"repair"`) {
			t.Errorf("a bypass is offered:\n%s", status)
		}
		for name := range hooks {
			harness.Must(t, r.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), "validate."+name, metav1.DeleteOptions{}))
		}
	})
	step("a node joins while pods are replaced", func(t *testing.T) {
		old, err := r.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
		harness.Must(t, err)
		r.run(controlplane.PodCreating, func(pod *corev1.Pod) bool {
			return !slices.ContainsFunc(old.Items, func(known corev1.Pod) bool { return known.UID == pod.UID })
		})
		r.Kubelets(controlplane.KubeletOptions{Count: 1, Customize: func(_ int, node *corev1.Node) {
			node.Status.Conditions[0].Status, node.Status.Conditions[0].Message = corev1.ConditionFalse, noNetwork
		}})
		r.replaceDNS(t)
		r.finds(t, 0, "", `Up +nodes +4 of 5 nodes are ready, and the rest are joining`, `Up +workloads +0 of 2 .* starting or stopping`)
	})
}

func TestWhatNoControllerSeesTo(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	ctx, args := t.Context(), []string{"--kubeconfig", c.Kubeconfig(c.User(controlplane.Everything()), c.URL)}
	check := func(more ...string) harness.Command { return checkWith(slices.Concat(args, more)...) }

	checkSays(t, check("--only", "workloads-shop", "-n", "shop"), 3, `namespace shop does not exist`)
	harness.Must(t, c.CreateNamespace(ctx, "shop"))
	checkSays(t, check("--only", "workloads-shop", "-n", "shop"), 3, `namespace shop has no workloads`)
	harness.Must(t, c.Client.CoreV1().Namespaces().Delete(ctx, "shop", metav1.DeleteOptions{}))
	checkSays(t, check("--only", "workloads-shop", "-n", "shop"), 1, `^Root cause: Namespace shop is Terminating`)

	t.Run("a large DaemonSet's pods are read by node", func(t *testing.T) { testLargeDaemonSet(t, c.Sub(t)) })

	kubelets := c.Kubelets(controlplane.KubeletOptions{Count: 5, Group: "n"})
	checkSays(t, check("--only", "nodes"), 0, `5 of 5 nodes are ready`)
	kubelets.CutOff("n-0")
	leases, longAgo := c.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease), time.Now().Add(-30*time.Minute)
	lease, err := leases.Get(ctx, "n-0", metav1.GetOptions{})
	harness.Must(t, err)
	lease.Spec.RenewTime.Time = longAgo
	lease, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	harness.Must(t, err)
	// So far only its kubelet's clock is behind.
	checkSays(t, check("--only", "nodes"), 0, `5 of 5 nodes are ready`)
	// The apiserver ignores a change to these times alone.
	for i := range lease.ManagedFields {
		lease.ManagedFields[i].Manager, lease.ManagedFields[i].Time.Time = fmt.Sprint("earlier-", i), longAgo
	}
	_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	harness.Must(t, err)
	checkSays(t, check("--only", "nodes"), 1, `^Root cause: the node controller leaves 1 node Ready after 3\dm of silence: n-0`)

	harness.Must(t, c.Client.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	checkSays(t, check("--only", "nodes"), 2, `^Root cause: 4 of 4 Nodes have been deleted while their kubelets run`)
}
