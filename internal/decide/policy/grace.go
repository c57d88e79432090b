package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
)

// FitGracePeriods returns a copy of cfg in which no nodeLeases probe has a longer grace period than a static
// kube-controller-manager that is held on it, and a sentence for each that it shortened. One config serves every
// release of Kubernetes that way.
func FitGracePeriods(cfg *config.Config, byManifest map[string]time.Duration) (_ *config.Config, changes []string) {
	fitted := *cfg
	fitted.Targets = slices.Clone(cfg.Targets)
	for i := range fitted.Targets {
		t := &fitted.Targets[i]
		t.Probes = slices.Clone(t.Probes)
		for _, d := range t.Dependents {
			actual, known := byManifest[d.StaticPod]
			if !known || d.ScaleDown == nil {
				continue
			}
			for j, p := range t.Probes {
				if p.NodeLeases == nil || !slices.Contains(d.DependsOn, p.Name) || p.NodeLeases.GracePeriod <= actual {
					continue
				}
				changes = append(changes, fmt.Sprintf("probe %s of %s takes its grace period of %s from %s, in place of %s",
					p.Name, t.Name, actual, d.StaticPod, p.NodeLeases.GracePeriod))
				t.Probes[j].NodeLeases = new(*p.NodeLeases)
				t.Probes[j].NodeLeases.GracePeriod = actual
			}
		}
	}
	return &fitted, changes
}
