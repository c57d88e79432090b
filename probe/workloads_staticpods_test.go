package probe

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhichHostsLackAStaticPod(t *testing.T) {
	const all = "etcd kube-apiserver kube-controller-manager kube-scheduler"
	for name, c := range map[string]struct {
		onSecond string
		age      int
		want     []string
	}{
		"it has them all":           {all, 900, nil},
		"it has lost a manifest":    {"etcd kube-apiserver kube-controller-manager", 900, []string{"kube-scheduler"}},
		"it is joining":             {"etcd kube-apiserver kube-scheduler", 20, nil},
		"it has lost its apiserver": {"etcd kube-controller-manager kube-scheduler", 900, []string{"kube-apiserver"}},
		"it runs only an apiserver": {"kube-apiserver", 900, nil},
		"it runs only etcd":         {"etcd", 900, nil},
		"its etcd is on the other":  {"kube-apiserver kube-controller-manager kube-scheduler", 900, nil},
	} {
		pods := staticPods{byComponent: map[string]map[string]*corev1.Pod{}, newest: map[string]time.Time{}, now: pendingNow}
		for host, components := range map[string]string{"first": all, "second": c.onSecond} {
			for component := range strings.FieldsSeq(components) {
				pods.add(component, &corev1.Pod{
					ObjectMeta: metav1.ObjectMeta{CreationTimestamp: secondsAgo(c.age), Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "x"}},
					Spec:       corev1.PodSpec{NodeName: host},
					Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
				})
			}
		}
		down := slices.DeleteFunc(strings.Fields(all), func(component string) bool {
			fault, _ := pods.faultOf(component)
			return fault == nil
		})
		if !slices.Equal(down, c.want) {
			t.Errorf("%s: %q are down, want %q", name, down, c.want)
		}
	}
}
