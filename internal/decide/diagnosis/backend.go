package diagnosis

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/internal/decide/podstatus"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// A Backend is the pods of a Service. They are nil if they are not known.
type Backend struct {
	Selector labels.Set
	Pods     *podstatus.Report
}

// Explain adds to a fault of the Service where its pods run, and why they fail.
func (b Backend) Explain(fault *evidence.Fault) {
	if b.Pods == nil {
		return
	}
	if len(b.Pods.ReadyOn) == 0 {
		// With nothing to reach, the way there is not at fault.
		fault.Needs = 0
		fault.PodLabels, fault.Members = b.Selector, b.Pods.Members()
		fault.Details = slices.Concat(fault.Details, b.Pods.Examples())
		return
	}
	var lacks evidence.Capability
	if fault.Needs&evidence.PodNetwork != 0 {
		lacks = evidence.NodeContact | evidence.PodNetwork | evidence.ServiceNetwork
	}
	for _, node := range b.Pods.ReadyOn {
		fault.Members = append(fault.Members, evidence.Member{Node: node, Lacks: lacks})
	}
}

// MissesNetwork reports whether a fault could follow from one of the network's DaemonSets.
func MissesNetwork(f evidence.Fault) bool {
	const network = evidence.PodNetwork | evidence.ServiceNetwork | evidence.Egress
	memberLacksIt := slices.ContainsFunc(f.Members, func(m evidence.Member) bool { return m.Lacks&network != 0 })
	return !f.Transient && (f.Needs&network != 0 || memberLacksIt)
}
