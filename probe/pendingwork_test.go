package probe

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

var pendingNow = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func secondsAgo(seconds int) metav1.Time {
	return metav1.NewTime(pendingNow.Add(-time.Duration(seconds) * time.Second))
}

func stateOfFault(fault *evidence.Fault) State {
	switch {
	case fault == nil:
		return Up
	case fault.Degraded:
		return Degraded
	}
	return Black
}

func TestWhichPodsAreTheSchedulersUndoneWork(t *testing.T) {
	type edit = func(*corev1.Pod)
	pod := func(age int, edits ...edit) *corev1.Pod {
		p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: secondsAgo(age)}}
		for _, e := range edits {
			e(p)
		}
		return p
	}
	said := func(reason string, age int) edit {
		return func(p *corev1.Pod) {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: reason, LastTransitionTime: secondsAgo(age)}}
			p.ManagedFields = []metav1.ManagedFieldsEntry{{Time: new(secondsAgo(age))}}
		}
	}
	gate := func(p *corev1.Pod) { p.Spec.SchedulingGates = make([]corev1.PodSchedulingGate, 1) }
	claim := func(p *corev1.Pod) { p.Spec.ResourceClaims = make([]corev1.PodResourceClaim, 1) }
	volume := func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
	}
	for name, c := range map[string]struct {
		pods []*corev1.Pod
		want State
	}{
		"ignored":                      {[]*corev1.Pod{pod(100)}, Black},
		"new":                          {[]*corev1.Pod{pod(50)}, Up},
		"unschedulable":                {[]*corev1.Pod{pod(900, said(corev1.PodReasonUnschedulable, 900))}, Up},
		"gated":                        {[]*corev1.Pod{pod(900, gate, said(corev1.PodReasonSchedulingGated, 900))}, Up},
		"let through just now":         {[]*corev1.Pod{pod(900, said(corev1.PodReasonSchedulingGated, 5))}, Up},
		"let through long ago":         {[]*corev1.Pod{pod(900, said(corev1.PodReasonSchedulingGated, 100))}, Black},
		"waits for a device":           {[]*corev1.Pod{pod(900, claim)}, Up},
		"waits for a volume":           {[]*corev1.Pod{pod(500, volume)}, Up},
		"outwaits any volume":          {[]*corev1.Pod{pod(700, volume)}, Black},
		"another was just turned down": {[]*corev1.Pod{pod(100), pod(9, said(corev1.PodReasonUnschedulable, 9))}, Up},
		"another was, long ago":        {[]*corev1.Pod{pod(100), pod(90, said(corev1.PodReasonUnschedulable, 90))}, Black},
		"cannot be bound":              {[]*corev1.Pod{pod(100, said(corev1.PodReasonSchedulerError, 100))}, Degraded},
	} {
		queue := schedulerQueue{listedAt: pendingNow}
		for _, p := range c.pods {
			queue.add(p)
		}
		if fault := queue.fault(time.Minute); stateOfFault(fault) != c.want {
			t.Errorf("%s: %+v, want %s", name, fault, c.want)
		}
	}
}

func TestALongQueueThatMovesIsNoFault(t *testing.T) {
	queue := func(uids ...types.UID) (q schedulerQueue) {
		for _, uid := range uids {
			q.waiting = append(q.waiting, waitingPod{uid: uid})
		}
		return q
	}
	if moved, grown := queue("b", "c"), queue("a", "b", "c"); !moved.movedSince(queue("a", "b")) || grown.movedSince(queue("a", "b")) {
		t.Error("a queue moves when a pod leaves it, and only then")
	}
}

func TestWhichNodesAreTheCloudControllersUndoneWork(t *testing.T) {
	for name, c := range map[string]struct {
		leases, tainted, done []int // ages in seconds
		want                  State
	}{
		"all is done":              {[]int{2}, nil, []int{900}, Up},
		"a node is joining":        {[]int{2}, []int{20}, []int{900}, Up},
		"it renews and is idle":    {[]int{2}, []int{100}, []int{900}, Black},
		"it passes over one node":  {[]int{2}, []int{100}, []int{50}, Degraded},
		"it is silent":             {[]int{3600}, nil, []int{900}, Degraded},
		"and a node needs it":      {[]int{3600}, []int{20}, []int{900}, Black},
		"another has replaced one": {[]int{3600, 2}, nil, []int{900}, Up},
	} {
		var leases []coordinationv1.Lease
		for _, age := range c.leases {
			leases = append(leases, coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: secondsAgo(age).Time}}})
		}
		nodes := newNodes{waiting: map[string]time.Time{}, listedAt: pendingNow}
		for key, ages := range map[string][]int{awaitsCloudTaint: c.tainted, "another": c.done} {
			for _, age := range ages {
				nodes.add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: secondsAgo(age)}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: key}}}})
			}
		}
		if fault := nodes.fault(cloudSilence(leases, pendingNow, time.Minute), time.Minute); stateOfFault(fault) != c.want {
			t.Errorf("%s: %+v, want %s", name, fault, c.want)
		}
	}
}

func TestWhichJobsAreUndoneWork(t *testing.T) {
	for name, c := range map[string]struct {
		job    batchv1.Job
		undone bool
	}{
		"with no status": {batchv1.Job{}, true},
		"started":        {batchv1.Job{Status: batchv1.JobStatus{StartTime: new(secondsAgo(1))}}, false},
		"suspended":      {batchv1.Job{Spec: batchv1.JobSpec{Suspend: new(true)}}, false},
		"just resumed":   {batchv1.Job{Status: batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: batchv1.JobSuspended}}}}, false},
		"another's":      {batchv1.Job{Spec: batchv1.JobSpec{ManagedBy: new("example.com/queue")}}, false},
	} {
		var progress controllerProgress
		c.job.Generation = 1
		if progress.addJob(&c.job); (len(progress.behind) > 0) != c.undone {
			t.Errorf("%s: behind = %v, want undone: %t", name, progress.behind, c.undone)
		}
	}
}

func TestAllNodesAreListedAgainByTheTimeThatOneIsOverdue(t *testing.T) {
	nodes := newNodes{total: 5000, listedAt: pendingNow}
	if rest := nodes.rest(time.Minute); rest != longestRest {
		t.Errorf("with no new node, rest = %s", rest)
	}
	nodes.waiting = map[string]time.Time{"new": secondsAgo(20).Time}
	if rest := nodes.rest(time.Minute); rest != 40*time.Second {
		t.Errorf("with a new node, rest = %s", rest)
	}
}
