package policy

import (
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

func TestWhenABlackDefaultProbePages(t *testing.T) {
	var (
		nodes     = config.Probe{Default: true, Nodes: &config.NodesProbe{}}
		workloads = config.Probe{Default: true, Workloads: &config.WorkloadsProbe{}}
		few, most = []evidence.Fault{{FewNodes: true}}, []evidence.Fault{{FewNodes: true}, {}}
	)
	for name, c := range map[string]struct {
		probe config.Probe
		given Circumstances
		pages bool
	}{
		"most nodes":                     {nodes, Circumstances{Faults: most}, true},
		"a few nodes, for long":          {nodes, Circumstances{Faults: few, Lasted: time.Hour}, false},
		"a few nodes of a written probe": {config.Probe{Nodes: &config.NodesProbe{}}, Circumstances{Faults: few}, true},
		"nodes that have their own page": {nodes, Circumstances{Faults: most, NodesDead: true}, false},
		"a workload in a drain":          {workloads, Circumstances{Faults: most, Lasted: time.Minute}, false},
		"a workload that stays down":     {workloads, Circumstances{Faults: most, Lasted: rescheduleTime}, true},
		"a workload under check":         {workloads, Circumstances{Faults: most, OneRound: true}, true},
		"a webhook, while nodes die":     {config.Probe{Default: true, Webhooks: &config.WebhooksProbe{}}, Circumstances{NodesDead: true}, true},
	} {
		if Tolerates(c.probe, c.given) == c.pages {
			t.Errorf("%s: want a page: %t", name, c.pages)
		}
	}
}

func TestAScanSlowsDownAsItCostsMore(t *testing.T) {
	p := config.Probe{Timing: config.Timing{Interval: 10 * time.Second}}
	for took, want := range map[time.Duration]time.Duration{
		20 * time.Millisecond: 10 * time.Second, 3 * time.Second: 30 * time.Second, 20 * time.Second: 80 * time.Second,
	} {
		if got := ScanInterval(p, took); got != want {
			t.Errorf("after a look of %s the next begins at %s, want %s", took, got, want)
		}
	}
}
