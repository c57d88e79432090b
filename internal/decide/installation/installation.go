// Package installation says which holds are those of one config's instances, where several installations share a cluster,
// and which of those the config still claims.
package installation

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// LeaseName names the Lease that a config's instances share, or is empty if there is none.
func LeaseName(cfg *config.Config) string {
	if cfg.LeaderElection == nil {
		return ""
	}
	return cfg.LeaderElection.Namespace + "/" + cfg.LeaderElection.Name
}

// Group names the installation that a target's holds belong to: by its leader Lease, or else by its kubeconfig.
func Group(cfg *config.Config, t config.Target) string {
	if lease := LeaseName(cfg); lease != "" {
		return "Lease " + lease
	}
	return "kubeconfig " + cmp.Or(cfg.Management, t.Internal, &config.Connection{}).Kubeconfig
}

// IsEarlierName reports whether holder is what the holder me was called before its entry in targets was renamed. A name
// begins with that entry's. The two must differ in nothing else, and no entry of the config may bear the earlier name.
func IsEarlierName(cfg *config.Config, holder, me, entry string) bool {
	rest, named := strings.CutPrefix(me, entry+"/")
	inConfig := slices.ContainsFunc(cfg.Targets, func(t config.Target) bool { return strings.HasPrefix(holder, t.Name+"/") })
	return named && strings.HasSuffix(holder, "/"+rest) && !inConfig
}

// Owns reports whether a hold is this installation's. It keeps two installations in one cluster from taking each other's holds for orphans.
func Owns(cfg *config.Config, hold model.Hold, namespace string) bool {
	return slices.ContainsFunc(cfg.Targets, func(t config.Target) bool {
		// A copy of the config that is run with other credentials still knows its own target and namespace.
		sameTarget := LeaseName(cfg) == "" && hold.Target == t.Name && NamesNamespace(cfg, namespace)
		return sameTarget || hold.Group == Group(cfg, t)
	})
}

// NamesNamespace reports whether the config has a dependent in a namespace, or confines itself to it.
func NamesNamespace(cfg *config.Config, namespace string) bool {
	return namespace != "" && slices.Contains(Namespaces(cfg), namespace)
}

// Namespaces returns where to look: everywhere ("") unless the config confines itself, then those that it names.
func Namespaces(cfg *config.Config) []string {
	var namespaces []string
	for _, t := range cfg.Targets {
		if t.Discover == nil || len(t.Discover.Namespaces) == 0 {
			namespaces = append(namespaces, metav1.NamespaceAll)
		} else {
			namespaces = append(namespaces, t.Discover.Namespaces...)
		}
		for _, d := range t.Dependents {
			if namespace := d.Objects().Namespace; namespace != "" && t.Discover == nil {
				namespaces = append(namespaces, namespace)
			}
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}
