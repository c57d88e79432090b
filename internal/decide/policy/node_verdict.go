package policy

import (
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// A NodeVerdict is what one look at the nodes came to. Its lists are sorted.
type NodeVerdict struct {
	Judgement
	// Survey is nil unless the nodes are kept alive, and their Leases could be listed.
	Survey *model.NodeSurvey
	// ByZone is nil if the nodes could not be judged.
	ByZone []model.ZoneCount
	// SteppedBack names the kubelets whose clocks are behind a renewal that they have already written.
	SteppedBack []string
	// Kept counts the overdue nodes whose Leases nodeKeepAlive renews.
	Kept int
	// KeptAreReleased is set if `release` has ended those renewals. The nodes stay Ready for up to a grace period.
	KeptAreReleased bool
	// StorageRefuses is set while the cluster takes no writes, and SeesRequests if the signing requests can be listed.
	StorageRefuses, SeesRequests bool
	// Next is when to look again. It is zero after a failure that another try would not mend.
	Next time.Time
}

// Silent returns the nodes that count, and whose Leases are past the threshold.
func (j Judgement) Silent() []string {
	// The deadline of a hold can make a Lease silent a little before it is stale.
	silent := slices.Concat(j.Stale, j.Tally.Silent)
	slices.Sort(silent)
	return slices.Compact(silent)
}
