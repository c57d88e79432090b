package findings

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// unrelatedBackends is how many must go unanswered before the network is likelier than a fault in each.
const unrelatedBackends = 3

// sharedNetwork returns a fault of the network if unrelated backends give no answer, nothing else accounts for that,
// and none that is reached in the same way answers. No probe sees the network itself.
func sharedNetwork(roots []*vertex, working evidence.Capability) (_ *vertex, found bool) {
	silent := unansweredBackends(roots, working)
	network := &vertex{Fault: evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Network}, Reason: model.ReasonBackendsUnreachable, Degraded: true, Needs: podNetwork,
	}}
	var owners, names []string
	for _, v := range silent {
		// The Services of one namespace are mostly one add-on.
		owners, names = evidence.Union(owners, cmp.Or(v.Subject.Namespace, v.Subject.Name)), append(names, v.Subject.Path())
		network.Stops |= v.Needs & (evidence.ClusterNetwork | evidence.Egress)
		if len(v.Members) > 0 {
			network.Needs = 0 // its pods run where the plugin is well, or the plugin would be its cause
		}
		if network.seenBy.Probe == "" || network.Degraded && !v.Degraded {
			network.seenBy, network.Degraded = v.seenBy, v.Degraded
		}
		if network.Since.IsZero() || v.Since.Before(network.Since) {
			network.Since = v.Since
		}
	}
	// A count of failed calls does not say that they timed out.
	seenToHang := slices.ContainsFunc(silent, func(v *vertex) bool { return v.Reason != model.ReasonWebhookFailing })
	if len(owners) < unrelatedBackends || !seenToHang {
		return nil, false
	}
	slices.Sort(names)
	network.Summary = fmt.Sprintf("the network is down between the apiserver and %d unrelated backends", len(owners))
	if network.Stops&evidence.ClusterNetwork != 0 {
		network.Summary = fmt.Sprintf("the pod network is down between the apiserver and %d unrelated backends", len(owners))
	}
	network.Details = []string{"no answer comes from " + evidence.List(names, 5) + ", nor from any other that is called in the same way"}
	return network, true
}

// unansweredBackends returns the roots that give no answer, and those among their effects that give none either: a
// root may be only the first backend to be missed.
func unansweredBackends(roots []*vertex, working evidence.Capability) (silent []*vertex) {
	for _, root := range roots {
		if goesUnanswered(root, working) {
			silent = append(silent, root.withEffects()...)
		}
	}
	return slices.DeleteFunc(silent, func(v *vertex) bool { return !goesUnanswered(v, working) })
}

func goesUnanswered(v *vertex, working evidence.Capability) bool {
	isBackend := v.Subject.Kind == evidence.Host || slices.Contains(backends, v.Subject.Kind)
	way := v.Needs & (evidence.PodNetwork | evidence.Egress)
	return isBackend && !v.seenBy.Management && way != 0 && way&working == 0
}
