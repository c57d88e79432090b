package diagnosis

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// overlookedAfter is the age by which a scheduler that works has placed a pod, or turned it down.
const overlookedAfter = time.Minute

// A MissingLease is what kube-system shows when kube-controller-manager or kube-scheduler has no Lease. A managed
// control plane may hide its Leases, and a controller that runs alone needs none, so absence by itself says nothing.
// What could not be read is zero.
type MissingLease struct {
	Controller string
	// Pods are the controller's own.
	Pods []corev1.Pod
	// OtherLeads is set if the other of the two has a Lease.
	OtherLeads bool

	// The signs of work left undone: pods with no node for the scheduler, and no [RootCA] for the controller-manager.
	PendingPods   []corev1.Pod
	RootCAMissing bool
}

// Other names the other of the two controllers.
func (m MissingLease) Other() string {
	if m.Controller == config.Scheduler {
		return config.ControllerManager
	}
	return config.Scheduler
}

// ElectsNoLeader reports whether the controller is told to go without a Lease.
func (m MissingLease) ElectsNoLeader() bool {
	for _, pod := range m.Pods {
		for _, container := range pod.Spec.Containers {
			if slices.Contains(slices.Concat(container.Command, container.Args), "--leader-elect=false") {
				return true
			}
		}
	}
	return false
}

// MayBeAFault reports whether anything suggests that the Lease ought to exist. If not, no sign of undone work counts.
func (m MissingLease) MayBeAFault() bool {
	return !m.ElectsNoLeader() && (m.OtherLeads || len(m.Pods) > 0)
}

// Judge returns the result that replaces the probe's own, if the Lease ought to exist.
func (m MissingLease) Judge(now time.Time) (result verdict.Result, oughtToExist bool) {
	if !m.MayBeAFault() {
		return result, false
	}
	undone := m.workUndone(now)
	// A control plane that runs no pods has no use for a scheduler.
	isNeeded := m.Controller == config.ControllerManager || undone != ""
	var although string
	switch {
	case m.OtherLeads && isNeeded:
		although = m.Other() + " has one"
	case len(m.Pods) > 0:
		although = "its pod " + m.Pods[0].Name + " exists"
	default:
		return result, false
	}

	fault := evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Controller, Name: m.Controller}, Reason: model.ReasonLeaseNeverTaken,
		Summary: fmt.Sprintf("%s has no Lease, although %s", m.Controller, although),
		Details: []string{"it is not running, cannot reach the apiserver, or runs with --leader-elect=false"},
	}
	// Without a sign of work left undone it stays Unknown, so that a controller that needs no Lease is never acted on.
	result = verdict.Result{Reason: fault.Reason, Message: fault.Summary}
	if undone != "" {
		result.State, result.Culprits, fault.Details = model.Black, []string{m.Controller}, []string{undone}
		result.Evidence.Doubt.Why = "it has never held its Lease, and may not be allowed to create it"
	}
	result.Evidence.Faults = []evidence.Fault{fault}
	return result, true
}

// workUndone says what shows that the controller's work is not being done, or is "".
func (m MissingLease) workUndone(now time.Time) string {
	if m.RootCAMissing {
		return "it has never published the ConfigMap kube-system/" + RootCA + ", which is among its first jobs"
	}
	for _, pod := range m.PendingPods {
		// A scheduler that turns a pod down says so in a condition.
		isUntouched := pod.Spec.SchedulerName == corev1.DefaultSchedulerName && len(pod.Status.Conditions) == 0
		if isUntouched && now.Sub(pod.CreationTimestamp.Time) > overlookedAfter {
			return "no scheduler has looked at pod kube-system/" + pod.Name
		}
	}
	return ""
}
