package policy

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// AssumedGracePeriod serves where no probe gives one. It is twice the longest default, since too short a one would take
// the taint off a node that another instance keeps.
const AssumedGracePeriod = 100 * time.Second

// GracePeriodOf returns the longest that a target's probes give.
func GracePeriodOf(spec config.Target) (longest time.Duration) {
	for _, p := range spec.Probes {
		if p.NodeLeases != nil {
			longest = max(longest, p.NodeLeases.GracePeriod)
		}
	}
	return cmp.Or(longest, AssumedGracePeriod)
}

// KeepAliveTraces is all that nodeKeepAlive, in any instance, has left in a cluster.
type KeepAliveTraces struct {
	// Renewed names the nodes whose Leases it has renewed within a grace period.
	Tainted, Renewed []string
	// ReleasedUntil is zero unless there is a Lease of `release`.
	ReleasedUntil time.Time
}

// AddLeases takes a list of the node Leases.
func (t *KeepAliveTraces) AddLeases(stamps []leaseage.Stamp, gracePeriod time.Duration, listedAt time.Time) {
	for _, stamp := range stamps {
		switch {
		case stamp.Name == marks.KeepAliveRelease:
			t.ReleasedUntil = stamp.Renewed
		case !stamp.KeptAt.IsZero() && listedAt.Sub(stamp.KeptAt) <= gracePeriod:
			t.Renewed = append(t.Renewed, stamp.Name)
		}
	}
}

// InForce reports whether any node is kept or tainted.
func (t *KeepAliveTraces) InForce() bool { return len(t.Tainted)+len(t.Renewed) > 0 }

// Abandoned returns the tainted nodes that nobody keeps. Only those lose their taint with no `release`.
func (t *KeepAliveTraces) Abandoned() []string {
	return slices.DeleteFunc(slices.Clone(t.Tainted), sets.New(t.Renewed...).Has)
}

// EditOfRelease returns what a `release` does to its Lease, which keeps nodeKeepAlive off until the given time.
// With zero it leaves none. evenIfIdle asks for one although no node is kept.
func (t *KeepAliveTraces) EditOfRelease(until time.Time, evenIfIdle bool) Edit {
	switch {
	case !until.IsZero() && (evenIfIdle || t.InForce()):
		return Write
	case until.IsZero() && !t.ReleasedUntil.IsZero():
		return Remove
	}
	return NoEdit
}

// ReleaseIsOver reports whether a survey has the Lease of a `release` that is to be deleted.
func ReleaseIsOver(survey *model.NodeSurvey, now time.Time) bool {
	return survey.ReleaseVersion != "" && !now.Before(survey.ReleasedUntil)
}
