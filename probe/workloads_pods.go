package probe

import (
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/decide/podstatus"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// account says what is wrong with a workload that lacks ready pods, and why.
func (w workloadHealth) account() string {
	if w.pods == nil {
		return w.fault
	}
	return w.fault + ": " + w.pods.Why()
}

func (w workloadHealth) unhealthyFault() evidence.Fault {
	fault := workloadFault(w.kind, w.Namespace, w.Name)
	fault.Reason, fault.Summary = w.kind+"Unhealthy", fault.Subject.String()+" "+excerptOf(w.account())
	fault.Stops, fault.Needs, fault.FewNodes, fault.PodLabels = w.stops, evidence.LiveNodes|w.needs, w.onFewNodes, w.podLabels
	switch w.stops {
	case evidence.PodNetwork:
		fault.Consequence = "it is part of the network plugin, so pods on those nodes get no address, and may be cut off"
	case evidence.ServiceNetwork:
		fault.Consequence = "on those nodes, Services are not kept up to date"
	default:
	}
	if w.pods != nil {
		fault.Members, fault.Details, fault.Look = w.pods.Members(), w.pods.Examples(), w.pods.Look(w.Namespace)
	}
	return fault
}

func (w workloadHealth) transientFault() evidence.Fault {
	fault := w.unhealthyFault()
	fault.Transient, fault.Degraded = true, true
	return fault
}

// sandboxFaults returns a fault of the network plugin if it has left pods without a network. Their nodes may be Ready.
func (w workloadHealth) sandboxFaults() []evidence.Fault {
	fault := evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.NetworkPlugin}, Reason: model.ReasonPodNetworkDown, Stops: evidence.PodNetwork,
		Summary: "the network plugin fails to set up pods", Transient: true, Degraded: true, FewNodes: true,
	}
	if w.pods == nil {
		return nil
	}
	for _, pod := range w.pods.Failing {
		if pod.State != podstatus.StateNoNetwork {
			continue
		}
		fault.Members = append(fault.Members, evidence.Member{Node: pod.Node, Lacks: evidence.PodNetwork, Transient: pod.Transient})
		if pod.Detail != "" {
			fault.Details = []string{excerptOf(pod.Detail)}
		}
	}
	if len(fault.Members) == 0 {
		return nil
	}
	return []evidence.Fault{fault}
}

func (w workloadHealth) findsNoNode() bool {
	return w.pods != nil && slices.ContainsFunc(w.pods.Failing, func(pod podstatus.Pod) bool { return pod.State == podstatus.StateNoNodes })
}

// noNodeFaults returns a fault if the scheduler knows no node, for a target that has no probe of nodes.
func (w workloadHealth) noNodeFaults() []evidence.Fault {
	if !w.findsNoNode() {
		return nil
	}
	return []evidence.Fault{{
		Subject: evidence.Subject{Kind: evidence.DeletedNodes}, Reason: model.ReasonMissingNodes, Stops: evidence.EveryNode, Transient: true, Degraded: true,
		Summary: "the scheduler finds no Node at all", Look: evidence.Kubectl("get", "nodes"),
	}}
}
