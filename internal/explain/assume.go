package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/policy"
	"github.com/blackwatch-dev/blackwatch/internal/report"
)

// Assumptions are the states that probes are taken to be in, by the probe's name.
type Assumptions map[string]model.State

// ParseAssumptions reads PROBE=STATE pairs.
func ParseAssumptions(pairs []string, cfg *config.Config) (Assumptions, error) {
	var probes []string
	for _, t := range cfg.Targets {
		for _, p := range t.Probes {
			probes = append(probes, p.Name)
		}
	}
	states, assumed := []model.State{model.Black, model.Degraded, model.Up, model.Unknown}, Assumptions{}
	for _, pair := range pairs {
		name, state, _ := strings.Cut(pair, "=")
		i := slices.IndexFunc(states, func(s model.State) bool { return strings.EqualFold(s.String(), state) })
		switch {
		case !slices.Contains(probes, name):
			return nil, fmt.Errorf("--assume %s: there is no probe %q; the config has: %s", pair, name, report.Names(slices.Compact(slices.Sorted(slices.Values(probes)))))
		case i < 0:
			return nil, fmt.Errorf("--assume %s: write PROBE=STATE, where the state is Black, Degraded, Up or Unknown", pair)
		}
		assumed[name] = states[i]
	}
	return assumed, nil
}

// apply returns the verdicts that a daemon would have. A failing internal path blinds the probes behind it.
func (a Assumptions) apply(seen []policy.Verdict) []policy.Verdict {
	pathDown := slices.ContainsFunc(seen, func(v policy.Verdict) bool { return policy.GateOf(*v.Probe).IsPath && a[v.Probe.Name] == model.Black })
	verdicts := slices.Clone(seen)
	for i, v := range verdicts {
		state, assumed := a[v.Probe.Name]
		if gate := policy.GateOf(*v.Probe); pathDown && (gate.Gated || gate.ProvesPath && !assumed) {
			verdicts[i] = policy.Verdict{Probe: v.Probe, Message: "cannot tell while the internal path is down"}
		} else if assumed {
			verdicts[i] = policy.Verdict{Probe: v.Probe, State: state, Message: "assumed"}
		}
	}
	return verdicts
}
