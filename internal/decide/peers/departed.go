package peers

import (
	"cmp"
	"time"
)

// DepartedAfter spares the Lease of an instance that is only cut off for a while.
const DepartedAfter = time.Hour

// A LeaseVersion is one version of one Lease.
type LeaseVersion struct{ Name, ResourceVersion string }

// A ProbeLease is that of another instance's leaseRenewal probes.
type ProbeLease struct {
	LeaseVersion
	// Written and Duration are what it says of itself.
	Written  time.Time
	Duration time.Duration
}

// Departures finds the Leases that instances have left behind. Such a Lease is an hour old by its own timestamp, and has
// stayed unchanged for its whole duration by our clock while our own Lease could be renewed.
type Departures struct {
	// Duration is the pause between sweeps, and the least that a Lease is watched for.
	Duration time.Duration

	ownVersion string
	// unchanged says since when each old Lease has been seen at that version.
	unchanged map[LeaseVersion]time.Time
}

// Observe takes a list of the Leases, with the resource version of our own if it is there. It returns those that are to be
// deleted, and whether any is old enough to be watched.
func (d *Departures) Observe(ownVersion string, others []ProbeLease, now time.Time) (departed []LeaseVersion, watching bool) {
	// What keeps us from renewing may keep the others too.
	weRenew := ownVersion != "" && d.ownVersion != "" && ownVersion != d.ownVersion
	unchanged := map[LeaseVersion]time.Time{}
	for _, lease := range others {
		isOld := now.Sub(lease.Written) > DepartedAfter
		watching = watching || isOld
		if !isOld || !weRenew {
			continue
		}
		since := cmp.Or(d.unchanged[lease.LeaseVersion], now)
		unchanged[lease.LeaseVersion] = since
		if now.Sub(since) >= max(lease.Duration, d.Duration) {
			departed = append(departed, lease.LeaseVersion)
		}
	}
	d.ownVersion, d.unchanged = cmp.Or(ownVersion, d.ownVersion), unchanged
	return departed, watching
}

// LostSight takes a list that failed. Each Lease is then watched afresh.
func (d *Departures) LostSight() { d.unchanged = nil }
