// Package leaseage tells how long Leases have been silent, without trusting any two clocks to agree.
//
// What we observed overrules every timestamp: a Lease that changed between two reads was renewed between them.
// Within those bounds the apiserver's own record of the write counts, measured against the Date of its reply,
// and the holder's renewTime only adds the fraction of a second that both lack. Each doubt is resolved toward
// a later renewal, so silence is found late rather than early.
//
// An apiserver that is away silences every holder. So a Lease is Silent only if it was seen overdue on a working
// apiserver, and its holder then had time to retry. With a grace period of 40 s, and kubelets that renew every 10 s and
// are all cut off at once, the Lease that completes the quorum ages like this:
//
//	0 s     last renewal
//	15 s    overdue
//	20 s    late: a read that finds this also lists the nodes
//	22.7 s  a read shows that the apiserver works; a kubelet's longest back-off, 7 s, follows
//	30 s    a read shows no renewal: Silent, and the hold is written
//	34 s    the oldest Lease, 6 s older, reaches the grace period
//
// Kubelets that renew further apart would leave no time, so [Deadline] can bring the threshold forward.
//
// The package predicts kube-controller-manager, so it counts time as that does. After a blip of the apiserver, holders get
// their time to retry, but not past the deadline. After a longer absence the threshold starts afresh.
//
// Reads must be consistent, since a cached list looks expired while etcd is down.
package leaseage

import (
	"bytes"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

const (
	// resolution is that of managedFields and of the Date header.
	resolution = time.Second
	// longestRenewal is a little over a kubelet's period. A Lease that is stale on first sight is watched this
	// long, since the apiserver may have come back just before we started.
	longestRenewal = 12 * time.Second
	// noticeReturn is the longest that it takes a reader to find that the apiserver is back from a blip.
	noticeReturn = 3 * time.Second
)

// Stamp is what one read says of one Lease.
type Stamp struct {
	Name, ResourceVersion string
	// Renewed is by the holder's clock, and Written is the holder's last write by the apiserver's. Either may be zero.
	Renewed, Written time.Time
	// KeptAt, by the apiserver's clock, is zero unless nodeKeepAlive made the last renewal.
	KeptAt time.Time
}

// StampOf reads a Lease's times.
func StampOf(lease *coordinationv1.Lease) Stamp {
	stamp := Stamp{Name: lease.Name, ResourceVersion: lease.ResourceVersion}
	if lease.Spec.RenewTime == nil {
		stamp.Written = lease.CreationTimestamp.Time
		return stamp
	}
	stamp.Renewed = lease.Spec.RenewTime.Time
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.FieldsV1 != nil {
			stamp.NoteWrite([]byte(entry.Manager), entry.Time.Time, entry.FieldsV1.GetRawBytes())
		}
	}
	return stamp
}

// NoteWrite takes an entry of managedFields. When nodeKeepAlive takes renewTime over, the holder's entry keeps its time
// and its other fields.
func (s *Stamp) NoteWrite(manager []byte, at time.Time, fields []byte) {
	ownsRenewal := bytes.Contains(fields, []byte(`"f:renewTime"`))
	switch {
	case ownsRenewal && string(manager) == marks.KeepAliveManager:
		s.KeptAt = at
	case ownsRenewal, bytes.Contains(fields, []byte(`"f:holderIdentity"`)):
		s.Written = model.Latest(at, s.Written)
	}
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
		return r.local(model.Latest(s.Renewed, s.Written)), true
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
	// SilentAt is when the Lease became Silent, or will if it is not renewed and is read at LookAt.
	SilentAt, LookAt time.Time
	// StaleAt is when the Lease reaches the threshold, with no time allowed for retries.
	StaleAt time.Time
	// SteppedBack is set while the holder's clock is behind a renewTime that it has written before.
	SteppedBack bool
	// benefit is when the holder has had all the benefit of the doubt, however young or old its Lease.
	benefit time.Time
	// overdueAt is the first moment at which a read finds that a renewal is missing.
	overdueAt time.Time
}

// Stale reports whether the Lease was past the threshold at a read, although its holder may yet retry.
func (a Age) Stale(now time.Time) bool { return !now.Before(a.StaleAt) }

// By returns the age of a Lease whose threshold is brought forward to a deadline, for a read at now.
func (a Age) By(deadline, now time.Time) Age {
	if early := a.SilentAt.Sub(model.Latest(deadline, a.benefit)); early > 0 {
		seenOverdue := a.LookAt.Equal(a.SilentAt)
		a.SilentAt, a.LookAt = a.SilentAt.Add(-early), a.LookAt.Add(-early)
		if !seenOverdue {
			a.LookAt = model.Latest(a.LookAt, a.overdueAt)
		}
		if seenOverdue && !now.Before(a.SilentAt) {
			a.Standing = Silent
		}
	}
	return a
}

// Deadline returns when a hold must begin, if it is to be written within the grace period of a Lease.
func Deadline(renewed time.Time, gracePeriod time.Duration) time.Time {
	return renewed.Add(gracePeriod * 19 / 20)
}

type lease struct {
	// stamp is the holder's renewTime, and highest the latest of all that we have seen.
	stamp, highest time.Time
	// The last renewal was no later than renewed, and no earlier than notBefore if that is known.
	renewed, notBefore time.Time
	// lastChance is when the holder has had its time to retry. It is zero until a read finds the Lease overdue.
	lastChance time.Time
	// keptAt is zero unless nodeKeepAlive made the last renewal.
	keptAt  time.Time
	version string
	// read numbers the latest read that had it.
	read int
}

// A Tracker follows a set of Leases from read to read.
type Tracker struct {
	// Threshold is the age at which a Lease is Silent.
	Threshold time.Duration
	// GracePeriod is the age at which kube-controller-manager gives a node up. If it is zero nothing is raced,
	// and any outage of the apiserver restarts the threshold.
	GracePeriod time.Duration
	// OneRead takes timestamps at their word, for a caller that will not read twice.
	OneRead bool

	leases          map[string]lease
	reads           int
	first, lastRead time.Time
	// readableSince is when the present run of reads that work began.
	readableSince time.Time
	latency       time.Duration
	excused       time.Time
	// blindSince is when reads began to fail, and awaySince when they began to fail as they would for the holders too.
	blindSince, awaySince time.Time
}

// Excuse discounts all silence before a moment, and asks for a renewal after it as proof of life.
func (t *Tracker) Excuse(before time.Time) { t.excused = model.Latest(t.excused, before) }

// Miss takes a read that was sent at the given time and failed. If onlyUs is set, the apiserver was there to refuse it.
func (t *Tracker) Miss(sent time.Time, onlyUs bool) {
	if t.blindSince.IsZero() {
		t.blindSince = sent
	}
	if t.awaySince.IsZero() && !onlyUs {
		t.awaySince = sent
	}
}

// Len returns how many Leases the latest read had.
func (t *Tracker) Len() int { return len(t.leases) }

// BlindSince returns when reads began to fail, or zero if the latest did not.
func (t *Tracker) BlindSince() time.Time { return t.blindSince }

// retryTime is how long a holder may take to notice that the apiserver is back.
func (t *Tracker) retryTime() time.Duration { return min(t.Threshold/4, longestBackoff) }

// retryTimeAt is the retryTime of a holder whose Lease has the given age. A kubelet that has only just missed a renewal
// has not backed off far, which is all that lets a short grace period be met.
func (t *Tracker) retryTimeAt(age time.Duration) time.Duration {
	if !defaultPaceFits(t.GracePeriod) {
		return t.retryTime()
	}
	return min(t.retryTime(), age-KubeletPeriod+2*firstBackoff)
}

func (t *Tracker) overdueAt(l lease) time.Time {
	return l.renewed.Add(OverdueAfter(t.Threshold, t.GracePeriod))
}

// Observe takes a read of all the Leases.
func (t *Tracker) Observe(r Read) {
	if t.leases == nil {
		t.first, t.leases = r.Received, make(map[string]lease, len(r.Stamps))
	}
	if t.readableSince.IsZero() || !t.blindSince.IsZero() {
		t.readableSince = r.Received
	}
	t.reads++
	for _, s := range r.Stamps {
		before, known := t.leases[s.Name]
		l := before
		if !known || s.holderRenewed(before.stamp) {
			l = t.place(r, s)
		}
		l.stamp, l.highest, l.version = s.Renewed, model.Latest(before.highest, s.Renewed), s.ResourceVersion
		l.keptAt = t.keptAt(r, s, before)
		// The apiserver may have been away since the last read, and be back only now.
		if l.lastChance.IsZero() && !r.Sent.Before(t.overdueAt(l)) {
			l.lastChance = r.Received.Add(t.retryTimeAt(r.Received.Sub(l.renewed)))
		}
		l.read = t.reads
		t.leases[s.Name] = l
	}
	maps.DeleteFunc(t.leases, func(_ string, l lease) bool { return l.read != t.reads })
	t.latency = r.Received.Sub(r.Sent)
	if !t.awaySince.IsZero() {
		t.Excuse(t.outageEnd(r.Received))
	}
	if !t.blindSince.IsZero() {
		t.allowRetries(r.Received)
	}
	t.lastRead, t.blindSince, t.awaySince = r.Sent, time.Time{}, time.Time{}
}

// outageEnd returns when the apiserver came back, if it can have been away for long enough that
// kube-controller-manager lost its own Lease and starts every grace period afresh. A renewal proves that it was there.
func (t *Tracker) outageEnd(now time.Time) (end time.Time) {
	seen := []time.Time{t.awaySince, now}
	for _, l := range t.leases {
		if l.notBefore.After(t.awaySince) {
			seen = append(seen, l.renewed)
		}
	}
	slices.SortFunc(seen, time.Time.Compare)
	for i := range seen[1:] {
		if seen[i+1].Sub(seen[i]) >= t.longestBlip() {
			end = seen[i+1]
		}
	}
	return end
}

// longestBlip is how long reads may fail for an absence of the apiserver that kube-controller-manager sits out. That is
// a quarter of a grace period, and we see the return a little late. A blip that passed for an outage would make a hold late.
func (t *Tracker) longestBlip() time.Duration {
	return t.GracePeriod/4 + min(noticeReturn, t.GracePeriod/12)
}

// allowRetries gives the holders time to renew after a spell of blindness, but not past the first grace period to end.
func (t *Tracker) allowRetries(now time.Time) {
	until := now.Add(t.retryTime())
	for _, l := range t.leases {
		// The read that fails first may be the very one that was sent at this deadline.
		wasInTime := l.renewed.Add(t.GracePeriod).After(t.blindSince)
		if deadline := Deadline(l.renewed, t.GracePeriod); wasInTime && deadline.Before(until) {
			until = deadline
		}
	}
	for name, l := range t.leases {
		if !l.lastChance.IsZero() && t.lastRead.Before(t.silentAt(l)) {
			l.lastChance = model.Latest(l.lastChance, until)
			t.leases[name] = l
		}
	}
}

// place finds when a Lease that is new or has changed was renewed.
func (t *Tracker) place(r Read, s Stamp) lease {
	estimate, trusted := r.estimate(s)
	l := lease{renewed: r.Received, notBefore: t.lastRead}
	believable := trusted || t.OneRead
	if !t.lastRead.IsZero() {
		believable = !estimate.Before(t.lastRead.Add(-resolution))
	}
	if believable && estimate.Before(r.Received) {
		l.renewed = model.Latest(estimate, t.lastRead)
	}
	if believable && (trusted || t.OneRead) {
		l.notBefore = model.Latest(l.renewed.Add(-2*resolution), t.lastRead)
	}
	return l
}

// silentAt assumes that a Lease which is not overdue yet is read in time.
func (t *Tracker) silentAt(l lease) time.Time {
	return model.Latest(l.renewed.Add(t.Threshold), t.benefit(l))
}

func (t *Tracker) benefit(l lease) time.Time {
	excused := t.excused.Add(t.Threshold)
	if t.OneRead {
		return excused
	}
	lastChance := l.lastChance
	if lastChance.IsZero() {
		overdueAt := t.overdueAt(l)
		lastChance = overdueAt.Add(t.retryTimeAt(overdueAt.Sub(l.renewed)))
	}
	return model.Latest(model.Latest(excused, lastChance), t.first.Add(t.firstWatch()))
}

// firstWatch is how long a Lease that is stale on first sight is watched.
func (t *Tracker) firstWatch() time.Duration {
	watch := min(t.Threshold/3, longestRenewal)
	if defaultPaceFits(t.GracePeriod) {
		return max(watch, longestBackoff)
	}
	return watch
}

// Ages returns each Lease's age at the latest read, by name.
func (t *Tracker) Ages() map[string]Age {
	ages := make(map[string]Age, len(t.leases))
	for name, l := range t.leases {
		age := Age{Renewed: l.renewed, SilentAt: t.silentAt(l), benefit: t.benefit(l), overdueAt: t.overdueAt(l)}
		age.StaleAt, age.SteppedBack = model.Latest(l.renewed, t.excused).Add(t.Threshold), l.stamp.Before(l.highest)
		age.LookAt = age.SilentAt
		if l.lastChance.IsZero() {
			// The margin is for the reply, but must not bring the read forward to before the Lease is overdue.
			margin := min(t.Threshold/100+t.latency, t.Threshold/5)
			age.LookAt = model.Latest(age.SilentAt.Add(-t.retryTime()-margin), age.overdueAt)
		}
		switch {
		case !t.lastRead.Before(age.SilentAt):
			age.Standing = Silent
		case t.lastRead.Before(l.renewed.Add(t.Threshold)) && l.notBefore.After(t.excused):
			age.Standing = Alive
		}
		ages[name] = age
	}
	return ages
}
