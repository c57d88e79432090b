package probe

import (
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// dnsNames are what the cluster's DNS server is called, by its workload's name or its pods' label k8s-app.
var dnsNames = []string{"coredns", "kube-dns"}

// longestDNSOutage is how long anybody puts up with having no DNS. After that something else must be serving it, from
// another namespace or on the nodes.
const longestDNSOutage = 24 * time.Hour

// A clusterDNS is what kube-system's workloads show of it. Any other workload may be at zero replicas by choice.
type clusterDNS struct {
	stopped []workloadHealth
	// served is set if some DNS server is meant to run.
	served bool
	// autoscalerStopped is set if kube-dns-autoscaler is at zero replicas.
	autoscalerStopped bool
}

func (d *clusterDNS) add(w workloadHealth) {
	_, held := w.Annotations[marks.Meltdown]
	switch {
	case w.Name == "kube-dns-autoscaler":
		d.autoscalerStopped = w.scaledToZero
	case held, !slices.Contains(dnsNames, w.Name) && !slices.Contains(dnsNames, w.podLabels["k8s-app"]):
	case w.scaledToZero:
		d.stopped = append(d.stopped, w)
	default:
		d.served = true
	}
}

func (d *clusterDNS) judge(found *faults, now time.Time) {
	for _, w := range d.stopped {
		// On GKE, people stop both of these once another DNS has taken over.
		replaced := w.Name == "kube-dns" && d.autoscalerStopped
		if d.served || replaced {
			continue
		}
		fault := workloadFault(w.kind, w.Namespace, w.Name)
		fault.Consequence = "it is the cluster's DNS, so pods cannot resolve the names of Services"
		state := Black
		if stopped := lastStatusWrite(&w.ObjectMeta); !stopped.IsZero() && now.Sub(stopped) > longestDNSOutage {
			state, fault.Consequence = Degraded, "unless something else serves DNS, pods cannot resolve the names of Services"
		}
		found.addCause(state, model.ReasonClusterDNSDown, w.kind+"/"+w.Name, "is scaled to zero")
		found.explainLast(fault)
	}
}
