package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

const (
	// progressPause is how long a queue of overdue pods is watched, to tell a busy scheduler from an idle one.
	progressPause = time.Second
	// volumeBindTimeout is how long the scheduler waits by default for a pod's volumes, and meanwhile writes nothing to it.
	volumeBindTimeout = 10 * time.Minute
)

// A schedulerQueue is what one list shows of the pods that have no node.
type schedulerQueue struct {
	waiting []waitingPod
	// lastRejection is when the scheduler last began to find a pod unschedulable, which is work done.
	lastRejection time.Time
	listedAt      time.Time
}

// A waitingPod is one on which the next move is the scheduler's.
type waitingPod struct {
	uid     types.UID
	subject evidence.Subject
	since   time.Time
	// allowance is how much longer than others it may take.
	allowance time.Duration
	// failure is set if the scheduler has tried, and met an error.
	failure string
}

func (p *pendingWork) unscheduledPods(ctx context.Context) (*evidence.Fault, string, error) {
	const need = "list pods"
	first, err := p.readQueue(ctx)
	if err != nil || len(first.overdue(p.spec.StaleAfter)) == 0 {
		return nil, need, err
	}
	loop.Sleep(ctx, progressPause)
	second, err := p.readQueue(ctx)
	if err != nil || second.movedSince(first) {
		return nil, need, err
	}
	return second.fault(p.spec.StaleAfter), need, nil
}

func (p *pendingWork) readQueue(ctx context.Context) (queue schedulerQueue, err error) {
	query := kube.Query{Resource: kube.Pods, Fields: "spec.nodeName=,status.phase=Pending,spec.schedulerName=" + corev1.DefaultSchedulerName}
	listed, err := kube.ListCached(ctx, p.cluster, query, queue.add)
	queue.listedAt = listed.At()
	return queue, err
}

func (q *schedulerQueue) add(pod *corev1.Pod) {
	// The scheduler keeps these out of its queue, or at a gate, until something else has happened.
	waitsForOthers := len(pod.Spec.SchedulingGates) > 0 || len(pod.Spec.ResourceClaims) > 0 || pod.Spec.SchedulingGroup != nil || pod.Status.NominatedNodeName != ""
	if waitsForOthers || pod.DeletionTimestamp != nil {
		return
	}
	waiting := waitingPod{uid: pod.UID, subject: evidence.Subject{Namespace: pod.Namespace, Name: pod.Name}, since: pod.CreationTimestamp.Time}
	if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }) {
		waiting.allowance = volumeBindTimeout
	}
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Type != corev1.PodScheduled:
		case c.Reason == corev1.PodReasonSchedulingGated:
			// The condition outlasts the last gate, which was lifted no later than the last write.
			lifted, known := lastWrite(&pod.ObjectMeta)
			if !known {
				return
			}
			waiting.since = lifted
		case c.Reason == corev1.PodReasonSchedulerError:
			waiting.since, waiting.failure = c.LastTransitionTime.Time, reasonAndMessage(c.Reason, c.Message)
		default:
			if c.LastTransitionTime.After(q.lastRejection) {
				q.lastRejection = c.LastTransitionTime.Time
			}
			return
		}
	}
	q.waiting = append(q.waiting, waiting)
}

// overdue returns the pods that have waited too long, the oldest first, unless the scheduler is seen at work.
func (q *schedulerQueue) overdue(staleAfter time.Duration) []waitingPod {
	atWork := q.listedAt.Sub(q.lastRejection) < staleAfter
	pods := slices.DeleteFunc(slices.Clone(q.waiting), func(pod waitingPod) bool {
		return q.listedAt.Sub(pod.since) < staleAfter+pod.allowance || atWork && pod.failure == "" && q.lastRejection.After(pod.since)
	})
	slices.SortStableFunc(pods, func(a, b waitingPod) int { return a.since.Compare(b.since) })
	return pods
}

// movedSince reports whether some pod has stopped waiting.
func (q *schedulerQueue) movedSince(earlier schedulerQueue) bool {
	still := sets.New[types.UID]()
	for _, pod := range q.waiting {
		still.Insert(pod.uid)
	}
	return slices.ContainsFunc(earlier.waiting, func(pod waitingPod) bool { return !still.Has(pod.uid) })
}

func (q *schedulerQueue) fault(staleAfter time.Duration) *evidence.Fault {
	pods := q.overdue(staleAfter)
	if len(pods) == 0 {
		return nil
	}
	fault := idleController(config.Scheduler, model.ReasonPodsNotScheduled, evidence.Scheduling)
	untried := slices.DeleteFunc(slices.Clone(pods), func(pod waitingPod) bool { return pod.failure != "" })
	if len(untried) > 0 {
		pods = untried
	}
	var names []string
	for _, pod := range pods {
		names = append(names, pod.subject.Path())
	}
	oldest, count := pods[0], evidence.Count(len(pods), "pod")
	fault.Since, fault.Consequence = oldest.since, "new pods stay Pending"
	if len(untried) > 0 {
		fault.Summary = fmt.Sprintf("%s has left %s unscheduled for %s", config.Scheduler, count, duration.HumanDuration(q.listedAt.Sub(oldest.since)))
		fault.Details = []string{"it has neither placed nor turned down " + firstFew(names)}
		return fault
	}
	// It is at work, and the error may be these pods' alone.
	fault.Degraded, fault.BlamedOn = true, admission.Refuser(oldest.failure)
	fault.Summary = fmt.Sprintf("%s fails to schedule %s", config.Scheduler, count)
	fault.Details = []string{names[0] + ": " + excerptOf(oldest.failure)}
	fault.Consequence, fault.Look = "they stay Pending", evidence.Kubectl("describe", "-n", oldest.subject.Namespace, "pod/"+oldest.subject.Name)
	return fault
}
