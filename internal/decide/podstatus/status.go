package podstatus

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

const (
	// handoverTime is how long the scheduler, a kubelet or a controller takes to see what another has written.
	handoverTime = 15 * time.Second
	// startupTime is how long a new pod gets to be pulled, started and ready.
	startupTime = 2 * time.Minute
	// longestBackOff is how long a kubelet waits at most before it starts a container again, with time to spare.
	longestBackOff = 10 * time.Minute

	stateJustReady     = "just ready"
	stateUnschedulable = "unschedulable"
	stateCreating      = "in ContainerCreating"
	// StateNoNetwork is the state of a pod whose sandbox the network plugin has not set up.
	StateNoNetwork = "without a network"
	// StateNoNodes is that of a pod for which the scheduler had no node to consider.
	StateNoNodes = "without any node to run on"
)

// A Pod is one that is not ready.
type Pod struct {
	evidence.Member
	Name string
	// State goes after "is", and is the same for pods that fail alike. Detail may quote the cluster.
	State, Detail string

	uid types.UID
	// crashed names the container whose last log tells why.
	crashed string
	broken  bool
	// awaitsRoom is set if it has fitted nowhere for only a short while. An old pod may be leaving, or a node on its way.
	awaitsRoom bool
}

type status struct {
	Pod
	ready bool
	// transientUntil is until when a healthy pod can be in this state.
	transientUntil time.Time
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

func statusOf(pod *corev1.Pod) status {
	created, ready := pod.CreationTimestamp.Time, conditionOf(pod, corev1.PodReady)
	s := status{Pod: Pod{Name: pod.Name, uid: pod.UID}}
	s.Member = evidence.Member{Node: pod.Spec.NodeName, Lacks: evidence.PodHosting, Since: cmp.Or(ready.LastTransitionTime.Time, created)}
	network := evidence.PodNetwork | evidence.ServiceNetwork
	if pod.Spec.HostNetwork {
		network = evidence.ServiceNetwork
	}
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	unready := slices.DeleteFunc(slices.Clone(containers), func(c corev1.ContainerStatus) bool { return c.Ready })
	broken := slices.IndexFunc(unready, isBroken)
	started := slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.State.Running != nil || c.State.Terminated != nil })

	switch {
	case pod.DeletionTimestamp != nil:
		s.State, s.transientUntil = "terminating", pod.DeletionTimestamp.Add(handoverTime)
	case ready.Status == corev1.ConditionTrue:
		// Its workload may not count it yet.
		s.State, s.ready, s.transientUntil = stateJustReady, true, s.Since.Add(handoverTime)
	case broken >= 0:
		s.noteBroken(unready[broken], network)
	case pod.Spec.NodeName == "":
		s.noteUnscheduled(conditionOf(pod, corev1.PodScheduled), created)
	case len(containers) == 0 && pod.Status.Phase == corev1.PodPending:
		s.State, s.transientUntil = "not taken up by a kubelet", cmp.Or(conditionOf(pod, corev1.PodScheduled).LastTransitionTime.Time, created).Add(handoverTime)
	case len(unready) == 0:
		// The node controller has marked it, or a readiness gate is closed.
		s.State, s.Detail = "marked not ready", ready.Message
		if len(pod.Spec.ReadinessGates) > 0 {
			s.transientUntil = created.Add(startupTime)
		}
	case !started && conditionOf(pod, corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue:
		s.State, s.Lacks, s.transientUntil = stateCreating, s.Lacks|network&evidence.PodNetwork, s.Since.Add(startupTime)
	case pod.Status.Phase == corev1.PodPending:
		s.State, s.Lacks, s.transientUntil = "starting", s.Lacks|network, s.Since.Add(startupTime)
	default:
		s.State, s.Detail, s.Lacks = "running but not ready", ready.Message, s.Lacks|network
		s.transientUntil = cmp.Or(conditionOf(pod, corev1.PodScheduled).LastTransitionTime.Time, created).Add(startupTime)
	}
	return s
}

// isBroken reports whether a container that is not ready has failed, or cannot be started.
func isBroken(c corev1.ContainerStatus) bool {
	switch state, last := c.State, c.LastTerminationState.Terminated; {
	case state.Waiting != nil:
		return state.Waiting.Reason != "ContainerCreating" && state.Waiting.Reason != "PodInitializing"
	case state.Terminated != nil:
		return state.Terminated.ExitCode != 0
	default:
		// One that loops is seen running between its crashes. A single exit may have been its node's reboot.
		return state.Running != nil && last != nil && last.Reason != "Unknown" && c.RestartCount > 1 &&
			state.Running.StartedAt.Sub(last.FinishedAt.Time) < longestBackOff
	}
}

var cannotConnect = regexp.MustCompile(`i/o timeout|no route to host|network is unreachable`)

func (s *status) noteBroken(c corev1.ContainerStatus, network evidence.Capability) {
	// Its kubelet has reported this, so it is no effect of the node's silence.
	s.Lacks, s.broken = 0, true
	if waiting := c.State.Waiting; waiting != nil && waiting.Reason != "CrashLoopBackOff" {
		s.State, s.Detail = "in "+evidence.Cut(cmp.Or(waiting.Reason, "Waiting"), 40), waiting.Message
		return
	}
	s.State, s.crashed = "in CrashLoopBackOff", c.Name
	s.Detail = fmt.Sprintf("container %s has restarted %s", c.Name, evidence.Count(int(c.RestartCount), "time"))
	exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	if exit == nil {
		return
	}
	s.Detail += fmt.Sprintf(", and last ended with code %d", exit.ExitCode)
	// The message is not quoted: it may be the end of a log, with a credential in it.
	switch {
	case exit.Reason == "OOMKilled":
		s.State = "OOMKilled"
	case cannotConnect.MatchString(exit.Message):
		s.Lacks, s.Detail = network, s.Detail+" when it could not connect"
	}
}

func (s *status) noteUnscheduled(scheduled corev1.PodCondition, created time.Time) {
	if scheduled.Status != corev1.ConditionFalse {
		s.State, s.Lacks, s.Since, s.transientUntil = "waiting for the scheduler", evidence.Scheduling, time.Time{}, created.Add(handoverTime)
		return
	}
	s.State, s.Detail, s.Since = stateUnschedulable, scheduled.Message, scheduled.LastTransitionTime.Time
	says := func(text string) bool { return strings.Contains(scheduled.Message, text) }
	switch {
	case scheduled.Reason == corev1.PodReasonSchedulerError:
		s.State, s.Lacks = "held up by an error of the scheduler", evidence.Scheduling
	case says("node.cloudprovider.kubernetes.io/uninitialized"):
		s.Lacks = evidence.NewNodes
	case says("no nodes available"):
		s.State, s.Lacks = StateNoNodes, evidence.EveryNode
	// Newer schedulers do not say which taint.
	case says("{node.kubernetes.io/"), says("untolerated taint(s)"):
		s.Lacks = evidence.EveryNode
	default:
		s.Lacks = 0
	}
}
