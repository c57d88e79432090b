package probing

import (
	"slices"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/diagnose"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// withCauses has a probe's faults traced to the pods behind them, where the target can afford that.
func withCauses(t *targets.Target, conn *kube.Connection, own probe.Probe) probe.Probe {
	if !diagnoses(t) {
		return own
	}
	return diagnose.Causes(own, conn)
}

func healthOptions(t *targets.Target, spec config.Probe) probe.HealthOptions {
	awaited := slices.ContainsFunc(t.Spec.Dependents, func(d config.Dependent) bool { return slices.Contains(d.DependsOn, spec.Name) })
	opts := probe.HealthOptions{Diagnose: diagnoses(t), ReportsOnly: diagnoses(t) && !awaited}
	for _, p := range t.Spec.Probes {
		if p.NodeLeases != nil {
			opts.GracePeriod = max(opts.GracePeriod, p.NodeLeases.GracePeriod)
			opts.AskKubelets = opts.AskKubelets || opts.Diagnose && p.NodeLeases.AskNodes == config.AskByPort
		}
	}
	return opts
}
