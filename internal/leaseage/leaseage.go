// Package leaseage tells how long Leases have been silent, without trusting any two clocks to agree.
//
// What we observed overrules every timestamp: a Lease that changed between two reads was renewed between them.
// Within those bounds the apiserver's own record of the write counts, measured against the Date of its reply,
// and the holder's renewTime only adds the fraction of a second that both lack. Each doubt is resolved toward
// a later renewal, so silence is found late rather than early.
package leaseage

import (
	"bytes"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

const (
	// resolution is that of managedFields and of the Date header.
	resolution = time.Second
	// longestRenewal is a little over a kubelet's period. A Lease that is stale on first sight is watched this
	// long, since the apiserver may have come back just before we started.
	longestRenewal = 12 * time.Second
)

// Stamp is what one read says of one Lease.
type Stamp struct {
	Name string
	// Renewed is by the holder's clock, Written by the apiserver's. Either may be zero.
	Renewed, Written time.Time
}

// StampOf reads a Lease's times.
func StampOf(lease *coordinationv1.Lease) Stamp {
	stamp := Stamp{Name: lease.Name}
	if lease.Spec.RenewTime == nil {
		stamp.Written = lease.CreationTimestamp.Time
		return stamp
	}
	stamp.Renewed = lease.Spec.RenewTime.Time
	for _, entry := range lease.ManagedFields {
		ownsRenewal := entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:renewTime"`))
		if ownsRenewal && entry.Time != nil && entry.Time.After(stamp.Written) {
			stamp.Written = entry.Time.Time
		}
	}
	return stamp
}

// Read is one consistent read of some Leases.
type Read struct {
	// The apiserver answered between Sent and Received by our clock, and at Date by its own. Date may be zero.
	Sent, Received, Date time.Time
	Stamps               []Stamp
}

// local converts a time on the apiserver's clock to ours.
func (r Read) local(server time.Time) time.Time {
	serverAtSent := r.Date.Add(r.Sent.Sub(r.Received))
	// If nothing says that the clocks differ, ours supplies the fraction of a second.
	if ours := r.Sent.Round(0); r.Date.IsZero() || !ours.Before(serverAtSent) && ours.Before(r.Date.Add(resolution)) {
		serverAtSent = ours
	}
	return r.Sent.Add(server.Sub(serverAtSent))
}

// estimate returns when the timestamps say that a Lease was renewed, and whether they can be believed.
func (r Read) estimate(s Stamp) (renewed time.Time, trusted bool) {
	if s.Written.IsZero() || r.Date.IsZero() {
		return r.local(s.Renewed), false
	}
	if s.Renewed.Sub(s.Written).Abs() < resolution {
		return r.local(latest(s.Renewed, s.Written)), true
	}
	return r.local(s.Written.Add(resolution)), true
}

// Standing is what can be said of a Lease's holder.
type Standing int

// The standings.
const (
	// Doubtful holders have not been seen alive, but have not had a full threshold to show it either.
	Doubtful Standing = iota
	Alive
	Silent
)

// Age is one Lease as of the latest read.
type Age struct {
	Standing Standing
	Renewed  time.Time
	// SilentAt is when the Lease became Silent, or will if it is not renewed.
	SilentAt time.Time
}

type lease struct {
	stamp time.Time
	// The last renewal was no later than renewed, and no earlier than notBefore if that is known.
	renewed, notBefore time.Time
}

// A Tracker follows a set of Leases from read to read.
type Tracker struct {
	// Threshold is the age at which a Lease is Silent.
	Threshold time.Duration
	// OneRead takes timestamps at their word, for a caller that will not read twice.
	OneRead bool

	leases          map[string]lease
	first, lastRead time.Time
	excused         time.Time
}

// Excuse discounts all silence before a moment, and asks for a renewal after it as proof of life.
func (t *Tracker) Excuse(before time.Time) { t.excused = latest(t.excused, before) }

// Observe takes a read of all the Leases.
func (t *Tracker) Observe(r Read) {
	leases := make(map[string]lease, len(r.Stamps))
	for _, s := range r.Stamps {
		if known, ok := t.leases[s.Name]; ok && known.stamp.Equal(s.Renewed) {
			leases[s.Name] = known
		} else {
			leases[s.Name] = t.place(r, s)
		}
	}
	if t.first.IsZero() {
		t.first = r.Received
	}
	t.leases, t.lastRead = leases, r.Sent
}

// place finds when a Lease that is new or has changed was renewed.
func (t *Tracker) place(r Read, s Stamp) lease {
	estimate, trusted := r.estimate(s)
	l := lease{stamp: s.Renewed, renewed: r.Received, notBefore: t.lastRead}
	believable := trusted || t.OneRead
	if !t.lastRead.IsZero() {
		believable = !estimate.Before(t.lastRead.Add(-resolution))
	}
	if believable && estimate.Before(r.Received) {
		l.renewed = latest(estimate, t.lastRead)
	}
	if believable && (trusted || t.OneRead) {
		l.notBefore = latest(l.renewed.Add(-2*resolution), t.lastRead)
	}
	return l
}

// Ages returns each Lease's age at the latest read, by name.
func (t *Tracker) Ages() map[string]Age {
	ages := make(map[string]Age, len(t.leases))
	for name, l := range t.leases {
		stale := l.renewed.Add(t.Threshold)
		age := Age{Renewed: l.renewed, SilentAt: latest(stale, t.excused.Add(t.Threshold))}
		if !t.OneRead {
			age.SilentAt = latest(age.SilentAt, t.first.Add(min(t.Threshold/3, longestRenewal)))
		}
		switch {
		case !t.lastRead.Before(age.SilentAt):
			age.Standing = Silent
		case t.lastRead.Before(stale) && l.notBefore.After(t.excused):
			age.Standing = Alive
		}
		ages[name] = age
	}
	return ages
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
