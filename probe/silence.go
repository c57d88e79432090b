package probe

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
)

// LeaseOptions tune [NodeLeases] and [ControllerLease]. The zero value suits a probe that is run again and again.
type LeaseOptions struct {
	// OneRound believes the timestamps of a single read. Without it the first result is never Black.
	OneRound bool
	// ReadTimeout bounds each of the lists that [NodeLeases] makes in one look. If zero, only the context does.
	ReadTimeout time.Duration
	// Census says how [NodeLeases] finds the nodes that count.
	Census nodelist.Options
	// KeepAlive makes [NodeLeases] survey the silent nodes in each result, and look whenever one of their Leases is due.
	KeepAlive bool
	// FindGracePeriod makes a single round of [NodeLeases] go by the grace period that the Nodes show, if they show one.
	FindGracePeriod bool
}

// An excuse is a moment before which no silence counts. It may be given at any time.
type excuse struct{ before atomic.Pointer[time.Time] }

func (e *excuse) Excuse(before time.Time) { e.before.Store(&before) }

func (e *excuse) excusedBefore() time.Time {
	if before := e.before.Load(); before != nil {
		return *before
	}
	return time.Time{}
}

// leaseReader spares an apiserver that is plainly away.
func leaseReader(conn *kube.Connection, longBlind bool) *kube.Connection {
	if longBlind {
		return conn.RacingUpTo(2)
	}
	return conn.Racing()
}

func leaseRead(reply kube.Reply, stamps []leaseage.Stamp) leaseage.Read {
	return leaseage.Read{Sent: reply.Sent, Received: reply.Received, Date: reply.Date(), Stamps: stamps}
}

// silence follows the Lease of [ControllerLease] from read to read.
type silence struct {
	excuse
	tracker leaseage.Tracker
}

func (s *silence) reader(conn *kube.Connection) *kube.Connection {
	return leaseReader(conn, s.tracker.LongBlind(time.Now()))
}

func (s *silence) readFailed(began time.Time, err error, need string) Result {
	failure := readFailure(err)
	s.tracker.Miss(began, failure.OnlyUs)
	result := couldNotLook(err, need)
	if failure.Transient {
		result.Next = s.tracker.RetryAt(time.Now(), failure.Throttled, rand.Float64())
	}
	return result
}

func (s *silence) observe(reply kube.Reply, stamps []leaseage.Stamp) map[string]leaseage.Age {
	s.tracker.Excuse(s.excusedBefore())
	s.tracker.Observe(leaseRead(reply, stamps))
	return s.tracker.Ages()
}

// soon is when to look again while waiting for renewals to start.
func (s *silence) soon() time.Time { return s.tracker.PollAt(time.Now(), rand.Float64()) }
