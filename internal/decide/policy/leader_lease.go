package policy

import (
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
)

// LeaderLease returns the Lease that a dependent's subject renews, or nil. A controllerLease probe names it if the Lease
// has the subject's name, or if the config restarts the subject on that probe. A host's kube-controller-manager needs no probe.
func LeaderLease(d config.Dependent, t config.Target) *config.ControllerLeaseProbe {
	file := d.StaticPod + d.SystemdUnit
	name := strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	if d.Workload != nil {
		name = d.Workload.Name
	}
	for _, p := range t.Probes {
		restartsIt := func(other config.Dependent) bool {
			same := file != "" && other.StaticPod+other.SystemdUnit == file || d.Workload != nil && other.Workload != nil && *other.Workload == *d.Workload
			return same && StartupTime(other, []config.Probe{p}) > 0
		}
		if p.ControllerLease != nil && (p.ControllerLease.Name == name || slices.ContainsFunc(t.Dependents, restartsIt)) {
			return p.ControllerLease
		}
	}
	if d.OnHost() && strings.Contains(name, config.ControllerManager) && t.Internal != nil {
		return &config.ControllerLeaseProbe{Namespace: metav1.NamespaceSystem, Name: config.ControllerManager}
	}
	return nil
}
