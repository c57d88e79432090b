package policy

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// This file says which pods and workloads may be restarted at all. A [Unit] has its own refusals.

// PodNeedsRestart is never true of a ready pod, which a PodDisruptionBudget may count on.
func PodNeedsRestart(pod *corev1.Pod) bool {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	crashLooping := slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		return s.State.Waiting != nil && s.State.Waiting.Reason == "CrashLoopBackOff"
	})
	return crashLooping && !ready && pod.DeletionTimestamp == nil
}

// PodRestartRefusal says why a pod with that controller, which may be nil, must not be deleted. It is empty if it may.
func PodRestartRefusal(controller *metav1.OwnerReference) string {
	switch {
	case controller == nil:
		return "it has no controller, so nothing would replace it"
	case controller.Kind == "Node":
		return "it mirrors a static pod, which deleting it would not restart"
	}
	return ""
}

// A Workload is an object that is restarted by a rollout.
type Workload struct {
	Annotations map[string]string
	// Replicas is nil for a kind that has no count.
	Replicas            *int32
	Paused, HasTemplate bool
	// Strategy may also be a DaemonSet's, which has the same type field.
	Strategy appsv1.StatefulSetUpdateStrategy
}

// RestartRefusal says why the workload must not be rolled, or why that would restart nothing. It is empty otherwise.
func (w Workload) RestartRefusal() string {
	_, held := w.Annotations[marks.Meltdown]
	ignored, _ := strconv.ParseBool(w.Annotations[marks.IgnoreScaling])
	replicas, rolling := ptr.Deref(w.Replicas, 1), w.Strategy.RollingUpdate
	switch {
	case ignored:
		return "it is annotated ignore-scaling"
	case held:
		return IsHeld
	case replicas == 0:
		return "its owner has stopped it"
	case w.Paused:
		return "its rollouts are paused"
	case w.Strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		return "its update strategy is OnDelete, so a rollout would replace no pod"
	case rolling != nil && ptr.Deref(rolling.Partition, 0) >= replicas:
		return "its rollingUpdate.partition covers all its replicas, so a rollout would replace no pod"
	case !w.HasTemplate:
		return "it has no spec.template to roll"
	}
	return ""
}
