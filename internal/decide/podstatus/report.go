// Package podstatus says why the pods of a workload or a Service are not ready, and where they run.
package podstatus

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// A Report is what one list shows. Pods that have ended are left out.
type Report struct {
	// Failing are the pods that are not ready, or only just. Those that fail by themselves come first.
	Failing []Pod
	// ReadyOn has the node of each that is ready.
	ReadyOn []string
}

// A List collects pods for a Report.
type List struct{ statuses []status }

// Add leaves out a pod that has ended, unless it is being deleted: its successor may be waiting for it to go.
func (l *List) Add(pod *corev1.Pod) {
	if ended := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded; !ended || pod.DeletionTimestamp != nil {
		l.statuses = append(l.statuses, statusOf(pod))
	}
}

// Report judges the pods at a time of the apiserver's clock.
func (l *List) Report(now time.Time, minReady time.Duration) *Report {
	report := &Report{}
	for _, s := range l.statuses {
		if s.ready {
			report.ReadyOn, s.transientUntil = append(report.ReadyOn, s.Node), s.transientUntil.Add(minReady)
		}
		s.Transient = now.Before(s.transientUntil)
		s.awaitsRoom = s.State == stateUnschedulable && now.Before(s.Since.Add(startupTime))
		if !s.ready || s.Transient {
			report.Failing = append(report.Failing, s.Pod)
		}
	}
	// One that is only just ready accounts for a workload's status if nothing else does.
	if len(report.ReadyOn) < len(l.statuses) {
		report.Failing = slices.DeleteFunc(report.Failing, func(p Pod) bool { return p.State == stateJustReady })
	}
	slices.SortStableFunc(report.Failing, func(a, b Pod) int { return cmp.Compare(a.rank(), b.rank()) })
	return report
}

// rank puts first the pods that fail by themselves, then those that wait for something, then the transient ones.
func (p Pod) rank() int {
	switch {
	case p.Transient:
		return 2
	case p.Lacks != 0:
		return 1
	}
	return 0
}

// Transient reports whether some pods are starting or stopping in the usual way, and nothing else is wrong. It is false of nil.
func (r *Report) Transient() bool {
	return r != nil && len(r.Failing) > 0 && !slices.ContainsFunc(r.Failing, func(p Pod) bool { return !p.Transient })
}

// Stuck reports whether some pod holds a rollout up. It is false of nil.
func (r *Report) Stuck() bool {
	return r != nil && slices.ContainsFunc(r.Failing, func(p Pod) bool { return !p.Transient && !p.awaitsRoom })
}

// Broken reports whether some container crashes or cannot be started. It is false of nil.
func (r *Report) Broken() bool {
	return r != nil && slices.ContainsFunc(r.Failing, func(p Pod) bool { return p.broken })
}

// Nodes returns those of the failing pods.
func (r *Report) Nodes() (nodes []string) {
	for _, pod := range r.Failing {
		if pod.Node != "" {
			nodes = append(nodes, pod.Node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Members returns the failing pods as evidence.
func (r *Report) Members() (members []evidence.Member) {
	for _, pod := range r.Failing {
		members = append(members, pod.Member)
	}
	return members
}

// Why counts the failing pods by their state, such as "2 pods in CrashLoopBackOff, 1 pod unschedulable".
func (r *Report) Why() string {
	var states []string
	counts := map[string]int{}
	for _, pod := range r.Failing {
		states = evidence.Union(states, pod.State)
		counts[pod.State]++
	}
	for i, state := range states {
		states[i] = evidence.Count(counts[state], "pod") + " " + state
	}
	return evidence.List(states, 2)
}

// Examples describes one pod in each of the first few states.
func (r *Report) Examples() (examples []string) {
	const most = 3
	seen := map[string]bool{}
	for _, pod := range r.Failing {
		if seen[pod.State] || len(examples) == most {
			continue
		}
		seen[pod.State] = true
		example := "pod " + pod.Name
		if pod.Node != "" {
			example += " on " + pod.Node
		}
		if example += " is " + pod.State; pod.Detail != "" {
			example += ": " + evidence.Cut(evidence.WithoutWebhookPaths(pod.Detail), 300)
		}
		examples = append(examples, example)
	}
	return examples
}

// Look returns the command that shows most about the first failing pod.
func (r *Report) Look(namespace string) evidence.Command {
	pod := r.Failing[0]
	if pod.crashed != "" {
		return evidence.Kubectl("logs", "-n", namespace, pod.Name, "-c", pod.crashed, "--previous", "--tail=20")
	}
	return evidence.Kubectl("describe", "-n", namespace, "pod/"+pod.Name)
}
