package notify

import (
	"maps"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

// keepResolved bounds what piles up for a receiver that is away.
const keepResolved = time.Hour

// An outbox holds what one receiver has yet to hear: the latest word on each alert, not a queue.
type outbox struct {
	wake loop.Signal

	mu      sync.Mutex
	firing  alerts
	pending alerts
	// delivered has the firing alerts that the receiver accepted when they were last sent. A peer takes over the others.
	delivered map[string]bool
}

func newOutbox() *outbox {
	return &outbox{wake: loop.NewSignal(), pending: alerts{}, delivered: map[string]bool{}}
}

// put takes the alerts that fire now, and notes which have begun or ended.
func (o *outbox) put(d report.Document, firing alerts) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, a := range firing {
		_, known := o.firing[key]
		if _, unsent := o.pending[key]; unsent || !known {
			o.pending[key] = a
		}
	}
	for key, a := range o.firing {
		if _, still := firing[key]; !still {
			delete(o.delivered, key)
			o.pending[key] = a.endedAt(d)
		}
	}
	o.firing = firing
	maps.DeleteFunc(o.pending, func(_ string, a alert) bool { return !a.firing() && d.Time.Sub(a.EndsAt) > keepResolved })
	if len(o.pending) > 0 {
		o.wake.Raise()
	}
}

// repeat makes everything that fires unsent again.
func (o *outbox) repeat() {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.Copy(o.pending, o.firing)
}

func (o *outbox) unsent() alerts {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.pending)
}

func (o *outbox) noteOutcome(batch alerts, accepted bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, a := range batch {
		if _, fires := o.firing[key]; fires && a.firing() {
			o.delivered[key] = accepted
		}
	}
}

func (o *outbox) hasDelivered(key string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.delivered[key]
}

// sent drops the batch, but for alerts that have ended or begun anew while it was on its way.
// It reports whether the batch had every alert that fires.
func (o *outbox) sent(batch alerts) (complete bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, a := range batch {
		if latest := o.pending[key]; latest.StartsAt.Equal(a.StartsAt) && latest.EndsAt.Equal(a.EndsAt) {
			delete(o.pending, key)
		}
	}
	for key := range o.firing {
		if _, had := batch[key]; !had {
			return false
		}
	}
	return true
}
