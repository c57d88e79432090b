package engine

import (
	"testing"

	"github.com/blackwatch-dev/blackwatch/config"
)

func TestNodesAreListedForTheirZonesOnlyWhereNeededAndAffordable(t *testing.T) {
	with := func(spec config.NodeLeasesProbe) []config.Probe {
		return []config.Probe{{Name: "apiserver"}, {Name: "kubelets", NodeLeases: &spec}}
	}
	all := with(config.NodeLeasesProbe{})
	for name, c := range map[string]struct {
		target config.Target
		want   bool
	}{
		"all nodes":     {config.Target{Probes: all}, true},
		"a fleet":       {config.Target{Probes: all, Discover: &config.Discover{}}, false},
		"nodeKeepAlive": {config.Target{Probes: all, NodeKeepAlive: &config.NodeKeepAlive{Probe: "kubelets"}}, false},
		"a selector":    {config.Target{Probes: with(config.NodeLeasesProbe{NodeSelector: "pool=a"})}, false},
	} {
		if _, got := probeThatNeedsZones(c.target); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}
