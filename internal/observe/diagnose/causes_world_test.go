package diagnose

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// A world is a cluster as it truly is. Its methods work out what the API would show of that, and know nothing of the graph.
type world struct {
	now   time.Time
	nodes []*worldNode
	apps  []*worldApp
	// pluginMarksNodes is set if a node whose network plugin is down turns NotReady.
	pluginMarksNodes bool
	// routesLost cuts the apiserver off from every pod, with no sign in the API.
	routesLost bool
	silent     []string // controllers
}

type worldNode struct {
	name, zone                                  string
	silent, full, uninitialized, joining, noCNI bool
	// markedAgo is how long ago the cluster autoscaler chose it for removal, if it has.
	markedAgo time.Duration
}

// A worldApp is a Deployment or a DaemonSet, and perhaps the backend of a webhook.
type worldApp struct {
	namespace, name                 string
	daemon, webhook                 bool
	on                              []*worldNode
	crashes, hangs, moving, pending bool
	// rollsOut is set on a DaemonSet that has replaced its first pod, the only one that crashes or moves.
	rollsOut bool
	// unschedulable is what the scheduler says of its pods, if they are pending.
	unschedulable string
	bindFails     bool
}

func (w *world) ago(d time.Duration) metav1.Time { return metav1.NewTime(w.now.Add(-d)) }

func (w *world) node(n *worldNode) corev1.Node {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: map[string]string{corev1.LabelTopologyZone: n.zone}, CreationTimestamp: w.ago(time.Hour)}}
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: w.ago(3 * time.Minute)}
	if n.joining {
		node.CreationTimestamp, ready.LastTransitionTime = w.ago(20*time.Second), w.ago(20*time.Second)
	}
	switch {
	case n.silent:
		ready.Status = corev1.ConditionUnknown
	case n.joining, n.noCNI && w.pluginMarksNodes:
		ready.Status, ready.Message = corev1.ConditionFalse, "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady"
	}
	node.Status.Conditions = []corev1.NodeCondition{ready}
	if n.full {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue})
	}
	if n.uninitialized {
		node.Spec.Taints = []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized", Effect: corev1.TaintEffectNoSchedule}}
	}
	if n.markedAgo > 0 {
		node.Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Value: fmt.Sprint(w.ago(n.markedAgo).Unix()), Effect: corev1.TaintEffectNoSchedule}}
	}
	return node
}

func (w *world) pods(app *worldApp) (pods []corev1.Pod, ready int32) {
	for i, n := range app.on {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(app.name, "-", i), CreationTimestamp: w.ago(time.Hour)}}
		pod.Spec.NodeName, pod.Spec.HostNetwork, pod.Status.Phase = n.name, app.daemon, corev1.PodRunning
		condition := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: w.ago(3 * time.Minute)}
		container := corev1.ContainerStatus{Name: "main", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
		switch {
		case app.rollsOut && i > 0:
			container.Ready, condition.Status = true, corev1.ConditionTrue
			ready++
		case app.pending:
			pod.Spec.NodeName, pod.Status.Phase = "", corev1.PodPending
			if app.unschedulable != "" {
				condition.Type, condition.Message = corev1.PodScheduled, app.unschedulable
			}
			if app.bindFails {
				condition.Reason = corev1.PodReasonSchedulerError
			}
		case app.crashes:
			container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		case n.silent, n.noCNI && w.pluginMarksNodes:
			container.Ready = true // the node controller has marked the pod
		case app.moving || n.joining:
			container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
			pod.Status.Phase, pod.CreationTimestamp, condition.LastTransitionTime = corev1.PodPending, w.ago(10*time.Second), w.ago(10*time.Second)
		case n.noCNI && !app.daemon && !app.webhook: // it fails its readiness probe
		default:
			container.Ready, condition.Status = true, corev1.ConditionTrue
			ready++
		}
		if pod.Status.Conditions = []corev1.PodCondition{condition}; !app.pending {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
		}
		pods = append(pods, pod)
	}
	return pods, ready
}

func (w *world) workloads(namespace string) (deployments []appsv1.Deployment, daemonSets []appsv1.DaemonSet) {
	for _, app := range w.apps {
		if namespace != "" && app.namespace != namespace {
			continue
		}
		_, ready := w.pods(app)
		wanted, labels := int32(len(app.on)), map[string]string{"app": app.name}
		meta := metav1.ObjectMeta{Namespace: app.namespace, Name: app.name, UID: types.UID(app.name)}
		selector, template := &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
		if app.daemon {
			daemonSets = append(daemonSets, appsv1.DaemonSet{
				ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template},
				Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: wanted, CurrentNumberScheduled: wanted, NumberAvailable: ready},
			})
			if app.rollsOut {
				daemonSets[len(daemonSets)-1].Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromInt32(1))}
			}
		} else {
			deployments = append(deployments, appsv1.Deployment{
				ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: &wanted, Selector: selector, Template: template},
				Status: appsv1.DeploymentStatus{AvailableReplicas: ready},
			})
		}
	}
	return deployments, daemonSets
}

func writeList[T any](reply http.ResponseWriter, items []T) {
	_ = json.NewEncoder(reply).Encode(struct {
		Items []T `json:"items"`
	}{append([]T{}, items...)})
}

func (w *world) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	reply.Header().Set("Content-Type", "application/json")
	_, namespaced, _ := strings.Cut(r.URL.Path, "/namespaces/")
	namespace, _, _ := strings.Cut(namespaced, "/")
	deployments, daemonSets := w.workloads(namespace)
	switch last := path.Base(r.URL.Path); {
	case last == "selfsubjectaccessreviews":
		fmt.Fprint(reply, `{"status":{"allowed":true}}`)
	case last == "nodes":
		var nodes []corev1.Node
		for _, n := range w.nodes {
			if fields := r.URL.Query().Get("fieldSelector"); fields == "" || fields == "metadata.name="+n.name {
				nodes = append(nodes, w.node(n))
			}
		}
		writeList(reply, nodes)
	case last == "deployments":
		writeList(reply, deployments)
	case last == "daemonsets":
		writeList(reply, daemonSets)
	case last == "pods" && namespace == "":
		var unscheduled []corev1.Pod
		for _, app := range w.apps {
			if pods, _ := w.pods(app); app.pending {
				unscheduled = append(unscheduled, pods...)
			}
		}
		writeList(reply, unscheduled)
	case last == "pods" && strings.HasPrefix(r.URL.Query().Get("labelSelector"), "app="):
		pods, _ := w.pods(w.app(strings.TrimPrefix(r.URL.Query().Get("labelSelector"), "app=")))
		writeList(reply, pods)
	case strings.Contains(namespaced, "/services/"):
		fmt.Fprintf(reply, `{"metadata":{"name":%q},"spec":{"selector":{"app":%[1]q}}}`, last)
	default:
		fmt.Fprint(reply, `{"items":[]}`)
	}
}

func (w *world) app(name string) *worldApp {
	return w.apps[slices.IndexFunc(w.apps, func(app *worldApp) bool { return app.name == name })]
}

// webhooks returns what dry runs would show.
func (w *world) webhooks() probe.Result {
	result := probe.Result{State: probe.Up}
	for _, app := range w.apps {
		fault := evidence.Fault{Subject: evidence.Subject{Kind: evidence.Service, Namespace: app.namespace, Name: app.name}, Repair: evidence.Command{"bypass"}}
		switch _, ready := w.pods(app); {
		case !app.webhook:
			continue
		case ready == 0:
			fault.Reason, fault.Needs = model.ReasonWebhookNoEndpoints, evidence.LiveNodes
		case app.hangs, w.routesLost, app.on[0].noCNI:
			fault.Reason, fault.Needs = model.ReasonWebhookTimeout, evidence.BackendNetwork
		default:
			result.Evidence.Works = evidence.BackendNetwork
			continue
		}
		result.State, result.Evidence.Faults = probe.Black, append(result.Evidence.Faults, fault)
	}
	return result
}

// nodeLeases returns what the kubelets' Leases would show.
func (w *world) nodeLeases() probe.Result {
	result := probe.Result{State: probe.Up}
	for _, n := range w.nodes {
		if n.silent {
			result.State, result.Evidence.SilentNodes = probe.Degraded, append(result.Evidence.SilentNodes, n.name)
		}
	}
	return result
}
