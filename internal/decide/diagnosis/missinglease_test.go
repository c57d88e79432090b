package diagnosis

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
)

func TestAMissingLeaseIsBlackOnlyWithWorkLeftUndone(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	running := func(args ...string) []corev1.Pod {
		return []corev1.Pod{{Spec: corev1.PodSpec{Containers: []corev1.Container{{Args: args}}}}}
	}
	pending := func(age time.Duration, scheduler string, conditions ...corev1.PodCondition) []corev1.Pod {
		return []corev1.Pod{{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-age))},
			Spec:       corev1.PodSpec{SchedulerName: scheduler}, Status: corev1.PodStatus{Conditions: conditions},
		}}
	}
	const manager, scheduler, usual = config.ControllerManager, config.Scheduler, corev1.DefaultSchedulerName
	for name, tc := range map[string]struct {
		look MissingLease
		// want is the state, or "" if the Lease need not exist.
		want string
	}{
		"both Leases are hidden":     {MissingLease{Controller: manager, RootCAMissing: true}, ""},
		"it elects no leader":        {MissingLease{Controller: manager, Pods: running("--leader-elect=false"), OtherLeads: true, RootCAMissing: true}, ""},
		"only the scheduler leads":   {MissingLease{Controller: manager, OtherLeads: true}, "Unknown"},
		"and there is no root CA":    {MissingLease{Controller: manager, OtherLeads: true, RootCAMissing: true}, "Black"},
		"the scheduler has a pod":    {MissingLease{Controller: scheduler, Pods: running()}, "Unknown"},
		"nothing needs a scheduler":  {MissingLease{Controller: scheduler, OtherLeads: true}, ""},
		"a pod is overlooked":        {MissingLease{Controller: scheduler, OtherLeads: true, PendingPods: pending(time.Hour, usual)}, "Black"},
		"a pod is new":               {MissingLease{Controller: scheduler, OtherLeads: true, PendingPods: pending(time.Second, usual)}, ""},
		"a pod has been turned down": {MissingLease{Controller: scheduler, OtherLeads: true, PendingPods: pending(time.Hour, usual, corev1.PodCondition{})}, ""},
		"a pod is for another":       {MissingLease{Controller: scheduler, OtherLeads: true, PendingPods: pending(time.Hour, "volcano")}, ""},
	} {
		var got string
		if result, oughtToExist := tc.look.Judge(now); oughtToExist {
			got = result.State.String()
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
