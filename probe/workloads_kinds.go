package probe

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/internal/decide/podstatus"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// workloadHealth is what the three kinds have in common.
type workloadHealth struct {
	metav1.ObjectMeta
	kind                   string
	unobservedFor          time.Duration
	observed               int64
	required, scaledToZero bool
	// fault says what is wrong, and refusal why pods cannot be created if the status tells.
	fault, refusal string
	lacksPods      bool
	// needs is what its kind of workload cannot be healthy without.
	needs evidence.Capability
	// onFewNodes is set if its fault leaves most nodes with a pod.
	onFewNodes bool
	// stops is what the cluster loses where it has no ready pod.
	stops           evidence.Capability
	selector        *metav1.LabelSelector
	podLabels       map[string]string
	minReadySeconds int32
	// shortSince is since when a Deployment has said that it lacks pods. Pods that are replaced over and over are always new.
	shortSince time.Time
	stuck      bool
	// withinLimits is set if its strategy allows for the pods that it lacks. Only they can show that it has gone wrong.
	withinLimits, rollingOut bool
	// A DaemonSet has a pod on each of scheduled nodes, and unavailable of those are not.
	scheduled, unavailable int32
	// pods is nil unless they were read.
	pods *podstatus.Report
}

var workloadKinds = []struct {
	name     string
	resource kube.Resource
	list     func(context.Context, *kube.Connection, kube.Query, func(workloadHealth)) (kube.Listed, error)
}{
	{"Deployment", kube.Deployments, func(ctx context.Context, c *kube.Connection, q kube.Query, each func(workloadHealth)) (kube.Listed, error) {
		return kube.ListBuiltIn(ctx, c, q, func(d *appsv1.Deployment) { each(deploymentHealth(d)) })
	}},
	{"StatefulSet", kube.StatefulSets, func(ctx context.Context, c *kube.Connection, q kube.Query, each func(workloadHealth)) (kube.Listed, error) {
		return kube.ListBuiltIn(ctx, c, q, func(s *appsv1.StatefulSet) { each(statefulSetHealth(s)) })
	}},
	{"DaemonSet", kube.DaemonSets, func(ctx context.Context, c *kube.Connection, q kube.Query, each func(workloadHealth)) (kube.Listed, error) {
		return kube.ListBuiltIn(ctx, c, q, func(d *appsv1.DaemonSet) { each(daemonSetHealth(d)) })
	}},
}

func deploymentHealth(d *appsv1.Deployment) workloadHealth {
	wanted := ptr.Deref(d.Spec.Replicas, 1)
	w := workloadHealth{ObjectMeta: d.ObjectMeta, observed: d.Status.ObservedGeneration, scaledToZero: wanted == 0}
	w.selector, w.podLabels, w.minReadySeconds = d.Spec.Selector, d.Spec.Template.Labels, d.Spec.MinReadySeconds
	if w.scaledToZero {
		return w
	}
	available := d.Status.AvailableReplicas >= wanted
	for _, c := range d.Status.Conditions {
		switch {
		case c.Type == appsv1.DeploymentAvailable:
			// A single replica that may be unavailable for a rollout counts as Available with no pod at all.
			available = c.Status == corev1.ConditionTrue && d.Status.AvailableReplicas > 0
			if c.Status == corev1.ConditionFalse {
				w.shortSince = c.LastTransitionTime.Time
			}
		case c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue:
			w.refusal = reasonAndMessage(c.Reason, c.Message)
		case c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse:
			w.fault, w.stuck = "is stuck: "+reasonAndMessage(c.Reason, c.Message), true
		}
	}
	w.rollingOut = d.Status.UpdatedReplicas < max(wanted, d.Status.Replicas)
	shortfall := fmt.Sprintf("has %d of %d replicas available", d.Status.AvailableReplicas, wanted)
	switch {
	case !available:
		w.fault = shortfall
	case w.stuck || d.Status.UnavailableReplicas == 0:
	case w.rollingOut:
		w.fault, w.withinLimits = "is stuck in a rollout, and "+shortfall, true
	default:
		w.fault, w.withinLimits = shortfall, true
	}
	return w
}

func statefulSetHealth(s *appsv1.StatefulSet) workloadHealth {
	wanted := ptr.Deref(s.Spec.Replicas, 1)
	w := workloadHealth{ObjectMeta: s.ObjectMeta, observed: s.Status.ObservedGeneration, scaledToZero: wanted == 0}
	w.selector, w.podLabels = s.Spec.Selector, s.Spec.Template.Labels
	w.rollingOut = s.Status.CurrentRevision != s.Status.UpdateRevision && s.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType
	if s.Status.ReadyReplicas < wanted {
		w.fault = fmt.Sprintf("has %d of %d replicas ready", s.Status.ReadyReplicas, wanted)
		w.lacksPods = s.Status.Replicas < wanted
		w.withinLimits = w.rollingOut && s.Status.ReadyReplicas >= neededInRollout(wanted, 1)
	}
	return w
}

func daemonSetHealth(d *appsv1.DaemonSet) workloadHealth {
	w := workloadHealth{ObjectMeta: d.ObjectMeta, observed: d.Status.ObservedGeneration, needs: evidence.EveryNode}
	w.selector, w.podLabels, w.minReadySeconds = d.Spec.Selector, d.Spec.Template.Labels, d.Spec.MinReadySeconds
	w.stops = networkRole(d)
	wanted := d.Status.DesiredNumberScheduled
	needed := wanted
	w.rollingOut = d.Status.UpdatedNumberScheduled < wanted
	if rollout := d.Spec.UpdateStrategy.RollingUpdate; rollout != nil && w.rollingOut {
		if spare, err := intstr.GetScaledValueFromIntOrPercent(rollout.MaxUnavailable, int(wanted), true); err == nil {
			needed = neededInRollout(wanted, int32(spare))
		}
		// With a surge, a node keeps its old pod until the new one is ready, so the status shows no pod that fails.
		if surge, _ := intstr.GetScaledValueFromIntOrPercent(rollout.MaxSurge, int(wanted), true); surge > 0 {
			w.fault, w.withinLimits = fmt.Sprintf("is stuck in a rollout, and up to date on %d of %d nodes", d.Status.UpdatedNumberScheduled, wanted), true
		}
	}
	if d.Status.NumberAvailable < wanted {
		w.noteUnavailable(d.Status)
		w.withinLimits = d.Status.NumberAvailable >= needed
	}
	return w
}

func (w *workloadHealth) noteUnavailable(status appsv1.DaemonSetStatus) {
	wanted := status.DesiredNumberScheduled
	w.fault = fmt.Sprintf("is available on %d of %d nodes", status.NumberAvailable, wanted)
	w.lacksPods, w.onFewNodes = status.CurrentNumberScheduled < wanted, 2*status.NumberAvailable > wanted
	w.scheduled, w.unavailable = status.CurrentNumberScheduled, status.CurrentNumberScheduled-status.NumberAvailable
}

// keepsToLimits reports whether its strategy allows for the pods that it lacks, and nothing shows that they will not come.
func (w workloadHealth) keepsToLimits() bool {
	return w.withinLimits && !w.pods.Broken() && (!w.rollingOut || !w.pods.Stuck())
}

// withoutFault is for one that is judged only by what is not about its pods, such as a change that goes unnoticed.
func (w workloadHealth) withoutFault() workloadHealth {
	w.fault, w.lacksPods = "", false
	return w
}

// neededInRollout lets a rollout take some pods away, but never the last.
func neededInRollout(wanted, spare int32) int32 { return min(wanted, max(wanted-spare, 1)) }
