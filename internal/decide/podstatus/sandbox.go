package podstatus

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// usualTries at a sandbox may fail on a node whose plugin is still starting.
const usualTries = 3

func (p Pod) awaitsSandbox() bool { return p.State == stateCreating }

// OldestWithoutSandbox returns the pod whose Events are worth reading. A status does not say why a pod has no sandbox.
func (r *Report) OldestWithoutSandbox() (_ types.UID, found bool) {
	waiting := slices.DeleteFunc(slices.Clone(r.Failing), func(p Pod) bool { return !p.awaitsSandbox() })
	if len(waiting) == 0 {
		return "", false
	}
	return slices.MinFunc(waiting, func(a, b Pod) int { return a.Since.Compare(b.Since) }).uid, true
}

// ExplainSandboxes applies the latest warning about the pod from [Report.OldestWithoutSandbox] to all that await a sandbox.
func (r *Report) ExplainSandboxes(oldest types.UID, warning *corev1.Event) {
	for i := range r.Failing {
		pod := &r.Failing[i]
		switch {
		case !pod.awaitsSandbox():
			continue
		case warning.Reason == "NetworkNotReady":
			pod.State = StateNoNetwork
		case warning.Reason == "FailedCreatePodSandBox" && strings.Contains(warning.Message, "network"):
			pod.State, pod.Transient = StateNoNetwork, pod.Transient && warning.Count <= usualTries
		default:
			pod.Lacks = evidence.PodHosting // such as a volume that has to leave another node first
		}
		if pod.uid == oldest {
			pod.Detail = warning.Message
		}
	}
}
