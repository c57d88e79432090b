package leaseage

import (
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// This file is about Leases that nodeKeepAlive renews for their holders. Such a renewal is no sign of the holder, so a
// Lease ages through it.

// KeepAliveStep is what nodeKeepAlive adds to renewTime. The node controller only asks that the time has advanced, and
// the kubelet's next value is then later than ours whatever the clocks say.
const KeepAliveStep = time.Microsecond

// ShortestPeriod is less than any kubelet waits between two renewals, and more than all our steps between two reads.
const ShortestPeriod = 10 * time.Millisecond

// holderRenewed reports whether the holder has renewed a Lease since we saw it with the stamp before.
func (s Stamp) holderRenewed(before time.Time) bool {
	if s.KeptAt.IsZero() {
		return !s.Renewed.Equal(before)
	}
	return s.Renewed.Sub(before).Abs() >= ShortestPeriod
}

// keptAt returns when nodeKeepAlive last renewed a Lease, by our clock. It is zero if the holder has renewed it since.
func (t *Tracker) keptAt(r Read, s Stamp, before lease) time.Time {
	switch {
	case s.KeptAt.IsZero():
		return time.Time{}
	case s.Renewed.Equal(before.stamp) && !before.keptAt.IsZero():
		return before.keptAt
	}
	return model.Earliest(model.Latest(r.local(s.KeptAt), t.lastRead), r.Received)
}

// NodeLease returns a Lease as of the latest read, as nodeKeepAlive needs to know it.
func (t *Tracker) NodeLease(name string) model.NodeLease {
	l := t.leases[name]
	lease := model.NodeLease{Kept: !l.keptAt.IsZero(), LastWrite: l.renewed, RenewTime: l.stamp, ResourceVersion: l.version}
	if lease.Kept {
		lease.LastWrite = l.keptAt
	}
	lease.DueAt = lease.LastWrite.Add(LateAfter(t.Threshold, t.GracePeriod))
	if !lease.Kept {
		lease.DueAt = model.Latest(lease.DueAt, t.holderHasRetried(l))
	}
	return lease
}

// holderHasRetried returns when a holder has had time to renew since our reads began to work. The apiserver may have only
// just come back, and every kubelet with it. A Lease that can still be saved does not wait past the threshold for that.
func (t *Tracker) holderHasRetried(l lease) time.Time {
	retried := t.readableSince.Add(t.retryTime())
	if canBeSaved := t.readableSince.Before(l.renewed.Add(t.GracePeriod)); canBeSaved {
		return model.Earliest(retried, l.renewed.Add(t.Threshold))
	}
	return retried
}
