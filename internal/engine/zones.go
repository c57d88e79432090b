package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// startCountingZones finds the zones for a probe that lists no nodes in a healthy cluster. A fleet cannot afford that.
func (r *runner) startCountingZones(ctx context.Context, running *sync.WaitGroup) {
	spec := r.target.Spec
	i := slices.IndexFunc(spec.Probes, func(p config.Probe) bool {
		return p.NodeLeases != nil && p.NodeLeases.NodeSelector == "" && p.NodeLeases.GroupBy == "" &&
			(spec.NodeKeepAlive == nil || spec.NodeKeepAlive.Probe != p.Name)
	})
	if i < 0 || spec.Discover != nil {
		return
	}
	p := spec.Probes[i]
	loop.Repeat(ctx, running, func(ctx context.Context) time.Duration {
		verdicts, _ := r.probes.Snapshot()
		r.zones.Refresh(ctx, r.target.Cluster(p.In), zonesOf(verdicts, p.Name))
		return zonesPoll
	})
}

// zonesPoll is how often the probe's counts are looked at, which takes no request.
const zonesPoll = 5 * time.Second

func zonesOf(verdicts []verdict.Verdict, probe string) []model.ZoneCount {
	if i := slices.IndexFunc(verdicts, func(v verdict.Verdict) bool { return v.Name == probe }); i >= 0 {
		return verdicts[i].Zones
	}
	return nil
}
