package engine

import (
	"context"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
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
		r.zones.Refresh(ctx, r.target.Cluster(p.In), verdict.Named(verdicts, p.Name).Zones)
		return zonesPoll
	})
}

// probeThatNeedsZones finds a probe that lists no nodes in a healthy cluster.
func probeThatNeedsZones(t config.Target) (_ config.Probe, found bool) {
	if t.Discover != nil {
		return config.Probe{}, false // a fleet cannot afford the lists
	}
	for _, p := range t.Probes {
		keepsAlive := t.NodeKeepAlive != nil && t.NodeKeepAlive.Probe == p.Name
		if p.NodeLeases != nil && !policy.NeedsNodes(*p.NodeLeases, keepsAlive) {
			return p, true
		}
	}
	return config.Probe{}, false
}
