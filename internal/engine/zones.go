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

// zonesPoll is how often a probe's counts are looked at, which takes no request.
const zonesPoll = 5 * time.Second

func (r *runner) startCountingZones(ctx context.Context, running *sync.WaitGroup) {
	p, found := probeThatNeedsZones(r.target.Spec)
	if !found {
		return
	}
	loop.Repeat(ctx, running, func(ctx context.Context) time.Duration {
		verdicts, _ := r.probes.Snapshot()
		r.zones.Refresh(ctx, r.target.Cluster(p.In), zonesOf(verdicts, p.Name))
		return zonesPoll
	})
}

// probeThatNeedsZones finds a probe that lists no nodes in a healthy cluster. A fleet cannot afford to list them for it.
func probeThatNeedsZones(t config.Target) (_ config.Probe, found bool) {
	for _, p := range t.Probes {
		keepsAlive := t.NodeKeepAlive != nil && t.NodeKeepAlive.Probe == p.Name
		if p.NodeLeases != nil && p.NodeLeases.NodeSelector == "" && p.NodeLeases.GroupBy == "" && !keepsAlive {
			return p, t.Discover == nil
		}
	}
	return config.Probe{}, false
}

func zonesOf(verdicts []verdict.Verdict, probe string) []model.ZoneCount {
	if i := slices.IndexFunc(verdicts, func(v verdict.Verdict) bool { return v.Name == probe }); i >= 0 {
		return verdicts[i].Zones
	}
	return nil
}
