package policy

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

func TestWhichPodsNeedARestart(t *testing.T) {
	waiting := func(reason string) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{}, {State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}}
	}
	crashing := waiting("CrashLoopBackOff")
	ready := []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	for name, test := range map[string]struct {
		status  corev1.PodStatus
		deleted *metav1.Time
		want    bool
	}{
		"a crash loop":           {status: corev1.PodStatus{ContainerStatuses: crashing}, want: true},
		"of an init container":   {status: corev1.PodStatus{InitContainerStatuses: crashing}, want: true},
		"in a pod that is ready": {status: corev1.PodStatus{ContainerStatuses: crashing, Conditions: ready}},
		"in one that is going":   {status: corev1.PodStatus{ContainerStatuses: crashing}, deleted: &metav1.Time{Time: epoch}},
		"a missing image":        {status: corev1.PodStatus{ContainerStatuses: waiting("ImagePullBackOff")}},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: test.deleted}, Status: test.status}
		if got := PodNeedsRestart(pod); got != test.want {
			t.Errorf("%s: %t, want %t", name, got, test.want)
		}
	}
}

func TestWhatIsRefusedARestart(t *testing.T) {
	annotated := func(key, value string) Workload {
		return Workload{HasTemplate: true, Annotations: map[string]string{key: value}}
	}
	partitioned := func(partition int32) Workload {
		rolling := &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}
		return Workload{HasTemplate: true, Replicas: new(int32(3)), Strategy: appsv1.StatefulSetUpdateStrategy{RollingUpdate: rolling}}
	}
	onDelete := appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	for name, test := range map[string]struct{ got, want string }{
		"a ReplicaSet's pod": {PodRestartRefusal(&metav1.OwnerReference{Kind: "ReplicaSet"}), ""},
		"a bare pod":         {PodRestartRefusal(nil), "no controller"},
		"a mirror pod":       {PodRestartRefusal(&metav1.OwnerReference{Kind: "Node"}), "static pod"},

		"a workload with no count": {Workload{HasTemplate: true}.RestartRefusal(), ""},
		"one that is ignored":      {annotated(marks.IgnoreScaling, "true").RestartRefusal(), "ignore-scaling"},
		"or is so no longer":       {annotated(marks.IgnoreScaling, "false").RestartRefusal(), ""},
		"one that is held":         {annotated(marks.Meltdown, "").RestartRefusal(), "held"},
		"one at zero":              {Workload{HasTemplate: true, Replicas: new(int32(0))}.RestartRefusal(), "its owner"},
		"one that is paused":       {Workload{HasTemplate: true, Paused: true}.RestartRefusal(), "paused"},
		"OnDelete":                 {Workload{HasTemplate: true, Strategy: onDelete}.RestartRefusal(), "OnDelete"},
		"a partition of some":      {partitioned(2).RestartRefusal(), ""},
		"a partition of all":       {partitioned(3).RestartRefusal(), "partition"},
		"no template":              {Workload{}.RestartRefusal(), "spec.template"},

		"a unit that runs":         {Unit{Active: "active"}.RestartRefusal(false), ""},
		"one that has crashed":     {Unit{Active: "failed", Result: "exit-code"}.RestartRefusal(false), ""},
		"one whose stop timed out": {Unit{Active: "failed", Result: "timeout"}.RestartRefusal(false), "stays stopped"},
		"one that is stopping":     {Unit{Active: "deactivating", Job: "stop"}.RestartRefusal(false), "stays stopped"},
		"one that is masked":       {Unit{Load: "masked", Active: "active"}.RestartRefusal(false), "masked"},
		"a unit that is held":      {Unit{Active: "active"}.RestartRefusal(true), "held"},
	} {
		if (test.got == "") != (test.want == "") || !strings.Contains(test.got, test.want) {
			t.Errorf("%s: the refusal is %q, want %q", name, test.got, test.want)
		}
	}
}
