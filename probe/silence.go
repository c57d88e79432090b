package probe

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/leaseage"
)

// LeaseOptions tune [NodeLeases] and [ControllerLease]. The zero value suits a probe that is run again and again.
type LeaseOptions struct {
	// OneRound believes the timestamps of a single read. Without it the first result is never Black.
	OneRound bool
	// EligibleNodes returns the names of the nodes that match a label selector and count.
	// By default all of them do, but for those that are being removed or are long dead.
	EligibleNodes func(ctx context.Context, selector string) ([]string, error)
	// ReadTimeout bounds each of the lists that [NodeLeases] makes in one look. If zero, only the context does.
	ReadTimeout time.Duration
}

// silence is what the two lease-age probes share.
type silence struct {
	tracker leaseage.Tracker
	excused atomic.Pointer[time.Time]
	// took is how long the latest read did.
	took time.Duration
}

func (s *silence) Excuse(before time.Time) { s.excused.Store(&before) }

// longBlind reports whether it is plain that the apiserver is away: the threshold will start afresh anyway.
func (s *silence) longBlind() bool {
	since := s.tracker.BlindSince()
	return !since.IsZero() && time.Since(since) > s.tracker.Threshold/2
}

func (s *silence) reader(conn *kube.Connection) *kube.Connection {
	if s.longBlind() {
		return conn.RacingUpTo(2)
	}
	return conn.Racing()
}

// readFailed asks for another look soon: the sooner the end of a blind spell is seen, the less it delays a hold.
func (s *silence) readFailed(began time.Time, err error, need string) Result {
	_, onlyUs := turnedAway(err, need)
	s.tracker.Miss(began, onlyUs)
	result := couldNotLook(err, need)
	if kube.Transient(err) {
		blind := time.Since(s.tracker.BlindSince())
		pause := min(blind/10, s.tracker.Threshold/6)
		if apierrors.IsTooManyRequests(err) {
			// One look in three is sent, so the reads come to be nearly a threshold apart. Any further, and a hold could be late.
			pause = min(blind/3, s.tracker.Threshold/4)
		}
		result.Next = time.Now().Add(wait.Jitter(pause, 0.2))
	}
	return result
}

func (s *silence) observe(reply kube.Reply, stamps []leaseage.Stamp) map[string]leaseage.Age {
	if before := s.excused.Load(); before != nil {
		s.tracker.Excuse(*before)
	}
	s.took = reply.Received.Sub(reply.Sent)
	s.tracker.Observe(leaseage.Read{Sent: reply.Sent, Received: reply.Received, Date: reply.Date(), Stamps: stamps})
	return s.tracker.Ages()
}

// soon is when to look again while waiting for renewals to start. The jitter breaks up a fleet that went Black in
// one instant, and slow replies lengthen the pause so that polls do not crowd out the holds.
func (s *silence) soon() time.Time {
	pause := max(min(s.tracker.Threshold/20, 1500*time.Millisecond), min(5*s.took, s.tracker.Threshold/6))
	return time.Now().Add(wait.Jitter(pause, 1))
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
