package nodelist

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

const (
	// A count of zones is made anew after zonesLife or, if it has failed or nodes have come or gone, after zonesRetry.
	zonesLife, zonesRetry = time.Hour, 5 * time.Minute
	zonesTimeout          = time.Minute
)

// Zones knows how many nodes each zone has, for a probe that reads only Leases while all of them are renewed. It serves
// the page alone, so no probe waits for it.
type Zones struct {
	counts atomic.Pointer[[]model.ZoneCount]

	// These belong to the caller of Refresh. leases is how many there were at the last list that worked.
	triedAt time.Time
	leases  int
}

// Refresh takes a probe's counts, and lists the nodes if those need zones and a list is due.
func (z *Zones) Refresh(ctx context.Context, conn *kube.Connection, seen []model.ZoneCount) {
	if !lacksZones(seen) {
		return
	}
	if age := time.Since(z.triedAt); age < zonesRetry || age < zonesLife && seen[0].Renewing == z.leases {
		return
	}
	z.triedAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, zonesTimeout)
	defer cancel()
	if nodes, err := Nodes(ctx, conn, Query{}, func(*corev1.Node) bool { return true }); err == nil {
		z.leases = seen[0].Renewing
		z.counts.Store(new(policy.RenewingByZone(nodes)))
	}
}

// Split divides a probe's counts by zone, if they need that and the nodes are as many as its Leases.
func (z *Zones) Split(seen []model.ZoneCount) []model.ZoneCount {
	if counts := z.counts.Load(); counts != nil && lacksZones(seen) && model.SumOfZones("", *counts) == seen[0] {
		return *counts
	}
	return seen
}

func lacksZones(seen []model.ZoneCount) bool {
	return len(seen) == 1 && seen[0].Zone == "" && seen[0].Silent() == 0
}
