package probe

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/leaseage"
)

// LeaseOptions tune [NodeLeases] and [ControllerLease]. The zero value suits a probe that is run again and again.
type LeaseOptions struct {
	// OneRound believes the timestamps of a single read. Without it the first result is never Black.
	OneRound bool
	// EligibleNodes returns the names of the nodes that match a label selector and count. By default all of them do.
	EligibleNodes func(ctx context.Context, selector string) ([]string, error)
}

// silence is what the two lease-age probes share.
type silence struct {
	tracker leaseage.Tracker
	excused atomic.Pointer[time.Time]
	// outage is set while reads fail in a way that would stop the holders too.
	outage bool
	// took is how long the latest read did.
	took time.Duration
}

func (s *silence) Excuse(before time.Time) { s.excused.Store(&before) }

func (s *silence) readFailed(err error, need string) Result {
	if _, onlyUs := turnedAway(err, need); !onlyUs {
		s.outage = true
	}
	return couldNotLook(err, need)
}

func (s *silence) observe(reply kube.Reply, stamps []leaseage.Stamp) map[string]leaseage.Age {
	if s.outage {
		s.outage = false
		s.tracker.Excuse(reply.Received)
	}
	if before := s.excused.Load(); before != nil {
		s.tracker.Excuse(*before)
	}
	s.took = reply.Received.Sub(reply.Sent)
	date, _ := http.ParseTime(reply.Header.Get("Date"))
	s.tracker.Observe(leaseage.Read{Sent: reply.Sent, Received: reply.Received, Date: date, Stamps: stamps})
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
