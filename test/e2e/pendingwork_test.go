package e2e

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const (
	pendingWorkPatience = 8 * time.Second
	pendingWorkConfig   = `
targets:
- name: prod
  internal: {kubeconfig: %s}
  interval: 1s
  probes:
  - {name: work, pendingWork: {staleAfter: %s}}
  - {name: manager, controllerLease: {name: kube-controller-manager}}
  - {name: scheduler, controllerLease: {name: kube-scheduler}}
  - {name: store, endpoints: {namespace: %s, service: store}}
  dependents:
  - {workload: {kind: Deployment, namespace: %[3]s, name: kube-controller-manager}, dependsOn: [store], scaleDown: {}, scaleUp: {}}
`
	// A scheduler with this config leads, and takes no pod of the default scheduler's.
	idleSchedulerConfig = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %s}
profiles: [{schedulerName: idle}]
`
)

func pendingPod(c *harness.Cluster, name, spec string) {
	c.Manifest("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: a, image: example.invalid/a}], %s}}", name, spec)
}

func pendingJob(c *harness.Cluster, name, spec string) {
	c.Manifest(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: example.invalid/a}]}}, %s}}`, name, spec)
}

func pendingNodes(t *testing.T, c *harness.Cluster, spec string, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := c.Client.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
		harness.Must(t, err)
	}
}

// pendingJoin adds a node that waits for the cloud controller. Its kubelet has set a label that is otherwise the controller's.
func pendingJoin(c *harness.Cluster) string {
	return c.Kubelets(controlplane.KubeletOptions{Count: 1, Period: 5 * time.Second, Customize: func(_ int, node *corev1.Node) {
		node.Labels[corev1.LabelInstanceTypeStable] = "large"
		node.Spec.Taints = []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized", Value: "true", Effect: corev1.TaintEffectNoSchedule}}
	}}).Names[0]
}

func TestALeaderIsJudgedByItsUndoneWork(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	ctx, user, admin := t.Context(), c.User(controlplane.Everything()), c.Kubeconfig(c.Admin, c.URL)
	workers := c.Kubelets(controlplane.KubeletOptions{Period: 5 * time.Second}).Names
	pendingNodes(t, c, `{"taints":null}`, workers...)
	cloud, err := c.StartHeartbeat(ctx, metav1.NamespaceSystem, "cloud-controller-manager", 2*time.Second)
	harness.Must(t, err)
	t.Cleanup(cloud.Stop)
	c.Endpoints("store", 1, 0)

	leading := func(flag string) []string { return append(controlplane.QuickLeaderElection(), flag) }
	manager := c.ControllerManager(leading("--controllers=deployment")...)
	scheduler := c.Scheduler(leading("--config=" + harness.File(t, "scheduler.yaml", fmt.Sprintf(idleSchedulerConfig, admin)))...)

	t.Log("One look sees a change that has no date, and a Job that was never started.")
	pendingJob(c, "backup", "")
	_, err = c.Client.AppsV1().StatefulSets(c.Namespace).Create(ctx, controlplane.StatefulSet(c.Namespace, "db", 0), metav1.CreateOptions{})
	harness.Must(t, err)
	_, err = c.Client.AppsV1().StatefulSets(c.Namespace).Patch(ctx, "db", types.MergePatchType, []byte(`{"spec":{"replicas":1}}`), metav1.PatchOptions{}, "scale")
	harness.Must(t, err)
	idle := checkFinds(t, []string{"--kubeconfig", admin, "--only", "pending-work"}, 1, "Degraded controller/kube-controller-manager").Findings[0]
	coreWantText(t, "evidence", strings.Join(idle.Evidence, " "), "statefulset "+c.Namespace+"/db", "job "+c.Namespace+"/backup")

	t.Log("All three renew their Leases, and do not work.")
	c.Deployment("kube-controller-manager", 1)
	c.Deployment("web", 3)
	pendingPod(c, "plain", "")
	joined := pendingJoin(c)
	d := harness.Start(t, harness.Config(pendingWorkConfig, c.Kubeconfig(user, c.URL), pendingWorkPatience, c.Namespace))
	d.WaitStatus(func(s harness.Status) error {
		var err error
		for id, seen := range map[string][]string{
			"controller/kube-scheduler":           {c.Namespace + "/plain"},
			"controller/kube-controller-manager":  {"statefulset " + c.Namespace + "/db", "replicaset " + c.Namespace + "/web-"},
			"controller/cloud-controller-manager": {joined},
		} {
			for _, words := range seen {
				if !slices.ContainsFunc(s.Target("prod").Findings, func(f harness.Finding) bool {
					return f.ID == id && f.State == "Black" && strings.Contains(strings.Join(f.Evidence, " "), words)
				}) {
					err = fmt.Errorf("no root cause %s names %s:\n%s", id, words, s.Raw)
				}
			}
		}
		return errors.Join(err, s.ProbeIs("prod", "manager", "Up"), s.ProbeIs("prod", "scheduler", "Up"))
	})

	t.Log("Those that work are not blamed for a rollout, a drain, a new node, or pods that wait for something else.")
	manager.Stop()
	scheduler.Stop()
	manager = c.ControllerManager(leading("--controllers=deployment,replicaset,statefulset,job")...)
	c.Scheduler(controlplane.QuickLeaderElection()...)
	pendingNodes(t, c, `{"taints":null}`, joined)
	d.WaitProbe("prod", "work", "Up")
	recovered := time.Now()
	pendingJob(c, "suspended", "suspend: true")
	pendingPod(c, "foreign", "schedulerName: another")
	pendingPod(c, "gated", "schedulingGates: [{name: example.com/wait}]")
	pendingPod(c, "unschedulable", "nodeSelector: {zone: nowhere}")
	c.Manifest(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none, namespace: default}, spec: {hard: {pods: "0"}}}`)
	_, err = c.Client.AppsV1().Deployments("default").Create(ctx, controlplane.Deployment("default", "refused", 1), metav1.CreateOptions{})
	harness.Must(t, err)
	c.Manifest(`{apiVersion: batch/v1, kind: Job, metadata: {name: refused, namespace: default},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: example.invalid/a}]}}}}`)
	// No kubelet runs the new pods, so this rollout stays half done.
	c.PatchDeployment("web", `{"spec":{"template":{"metadata":{"labels":{"version":"2"}}}}}`)
	pendingNodes(t, c, `{"unschedulable":true}`, workers[0])
	harness.Must(t, c.Client.CoreV1().Pods(c.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "spec.nodeName=" + workers[0]}))
	pendingNodes(t, c, `{"taints":null}`, pendingJoin(c))
	harness.Consistently(t, 2*pendingWorkPatience, func() error {
		if target := d.Status().Target("prod"); len(target.Findings)+len(target.Probe("work").Warnings) > 0 {
			return fmt.Errorf("in a healthy cluster: %+v", target)
		}
		return nil
	})
	if lists := c.Audit(user, func(r controlplane.Request) bool {
		return r.Time.After(recovered) && strings.HasPrefix(r.URI, "/api/v1/pods") && !strings.Contains(r.URI, url.QueryEscape("spec.nodeName=,"))
	}); len(lists) > 0 {
		t.Errorf("want only lists of the pods that have no node: %v", lists)
	}

	t.Log("What a hold leaves undone is the hold's effect.")
	c.Endpoints("store", 0, 1)
	c.WaitReplicas("kube-controller-manager", 0)
	manager.Stop()
	c.Deployment("late", 1)
	d.WaitProbe("prod", "work", "Black")
	if found := d.Status().Target("prod").Findings; len(found) != 1 || strings.HasPrefix(found[0].ID, "controller/") {
		t.Errorf("want only the cause of the hold: %+v", found)
	}
}
