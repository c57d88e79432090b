package probe

import (
	"context"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

var (
	serviceProxy = regexp.MustCompile(`(^|-)kube-proxy($|-)`)
	// A plugin installs itself in the host's CNI directories. The names are for those that leave this to another.
	cniDirectory  = regexp.MustCompile(`/cni(/|$)`)
	networkPlugin = regexp.MustCompile(`(^|-)(cni|calico-node|canal|flannel|kindnet|kube-router|weave-net|antrea-agent)($|-)|^(cilium|aws-node)$`)
)

// networkRole returns the part of the network that a DaemonSet provides on its nodes, if any.
func networkRole(d *appsv1.DaemonSet) evidence.Capability {
	installsCNI := slices.ContainsFunc(d.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && cniDirectory.MatchString(v.HostPath.Path)
	})
	switch {
	case serviceProxy.MatchString(d.Name):
		return evidence.ServiceNetwork
	case installsCNI, networkPlugin.MatchString(d.Name):
		return evidence.PodNetwork
	}
	return 0
}

// NetworkFaults returns a transient fault for each DaemonSet of the network that lacks a ready pod, in any namespace.
// A rollout is no excuse, since something is known to miss the network. It returns nothing if it may not look.
func NetworkFaults(ctx context.Context, cluster *kube.Connection) (found []evidence.Fault) {
	if !worthReading(ctx, cluster, kube.Access{Verb: "list", Resource: kube.DaemonSets}) {
		return nil
	}
	var failing []workloadHealth
	_, err := kube.ListBuiltIn(ctx, cluster, kube.Query{Resource: kube.DaemonSets}, func(d *appsv1.DaemonSet) {
		if w := daemonSetHealth(d); w.stops != 0 && d.Status.NumberAvailable < d.Status.DesiredNumberScheduled {
			w.kind = string(evidence.DaemonSet)
			failing = append(failing, w)
		}
	})
	if err != nil {
		return nil
	}
	failing = failing[:min(len(failing), mostCulprits)]
	(&podReader{cluster: cluster}).read(ctx, failing)
	for _, w := range failing {
		found = append(found, w.transientFault())
	}
	return found
}
