package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// mostZones bounds what is kept and shown, since a tenant can give each node a zone of its own.
const mostZones = 12

// countByZone sums a look up for people, from what it has read anyway. Nodes that are leaving are left out.
func (m *NodeMonitor) countByZone(j *Judgement) []model.ZoneCount {
	if j.Cause == AllLeasesRenewed {
		return []model.ZoneCount{{Renewing: j.Tally.Nodes}}
	}
	var zones []model.ZoneCount
	indexes := map[string]int{}
	zoneOf := func(node string) *model.ZoneCount {
		name := m.quorum.nodes[node].Zone
		if _, known := indexes[name]; !known {
			indexes[name], zones = len(zones), append(zones, model.ZoneCount{Zone: name})
		}
		return &zones[indexes[name]]
	}
	for _, node := range j.Renewing {
		zoneOf(node).Renewing++
	}
	for _, node := range j.LongDead {
		zoneOf(node).Dead++
	}
	for _, node := range j.Overdue {
		switch zone, life := zoneOf(node), m.quorum.hearings[node].life(); {
		case life == model.Dead:
			zone.Dead++
		case m.isKept(node):
			zone.Kept++
		case life == model.Alive:
			zone.CutOff++
		default:
			zone.Unproven++
		}
	}
	return fewZones(zones)
}

// RenewingByZone counts nodes that all renew their Leases.
func RenewingByZone(nodes []Node) (zones []model.ZoneCount) {
	sizes := map[string]int{}
	for _, n := range nodes {
		sizes[n.Zone]++
	}
	for name, size := range sizes {
		zones = append(zones, model.ZoneCount{Zone: name, Renewing: size})
	}
	return fewZones(zones)
}

// fewZones sorts zones by name. If they are too many, those with the fewest silent nodes come last, as one.
func fewZones(zones []model.ZoneCount) []model.ZoneCount {
	byName := func(a, b model.ZoneCount) int { return cmp.Compare(a.Zone, b.Zone) }
	if len(zones) <= mostZones {
		slices.SortFunc(zones, byName)
		return zones
	}
	slices.SortFunc(zones, func(a, b model.ZoneCount) int { return cmp.Or(cmp.Compare(b.Silent(), a.Silent()), byName(a, b)) })
	named, rest := slices.Clone(zones[:mostZones-1]), zones[mostZones-1:]
	slices.SortFunc(named, byName)
	return append(named, model.SumOfZones(fmt.Sprintf("%d other zones", len(rest)), rest))
}
