package watchdog

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/schedule"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// shortestPause keeps a probe whose deadline has already passed from spinning.
	shortestPause = 20 * time.Millisecond
	// blindRetry is the longest that a probe polled by deadline waits after a failed read.
	blindRetry = 10 * time.Second
	// stallMargin is added to every deadline before a loop counts as stalled.
	stallMargin = time.Minute
)

// start runs one probe again and again until the task is stopped.
func (b *board) start(t *task, s *slot) {
	if watcher, ok := s.Probe.(probe.Watcher); ok {
		watcher.Watch(t.ctx, s.loop.Wake)
	}
	// An empty expression gives the schedule that never fires. Any other was checked with the config.
	cron, _ := schedule.Parse(s.spec.Schedule)
	first := time.Now()
	if s.spec.InitialDelay != nil {
		first = first.Add(*s.spec.InitialDelay)
	}
	s.loop.Start(t.ctx, &t.done, func() time.Duration {
		began := time.Now()
		if began.Before(first) {
			return first.Sub(began)
		}
		b.expect(s, began)
		b.round(t.ctx, s)
		next := b.next(s, cron, began)
		b.expect(s, next)
		return max(time.Until(next), shortestPause)
	})
}

// next returns when a probe that was last run at began is due again.
func (b *board) next(s *slot, cron schedule.Schedule, began time.Time) time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	interval, asked := began.Add(s.spec.Interval), s.latest.Next
	switch {
	case s.spec.Schedule != "" && s.latest.State.Working() && s.tracker.Verdict().State.Working():
		return cron.Next(time.Now())
	case s.byDeadline && asked.IsZero():
		return began.Add(min(s.spec.Interval, blindRetry))
	case s.inStep && s.latest.State.Working():
		// Targets that start together would poll together for good. Looking early once spreads them out.
		s.inStep = false
		return began.Add(time.Duration(rand.Float64() * float64(asked.Sub(began))))
	case s.byDeadline || !asked.IsZero() && asked.Before(interval):
		return asked
	}
	return interval
}

// expect notes when a round begins, so that one that never ends is noticed.
func (b *board) expect(s *slot, begins time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.dueBy = begins.Add(s.deadline + 2*s.spec.Timeout + stallMargin)
}

// stalled names a probe whose loop has stopped coming round.
func (b *board) stalled(now time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.slots {
		if !s.dueBy.IsZero() && now.After(s.dueBy) {
			return fmt.Errorf("probe %s has stalled", s.spec.Name)
		}
	}
	return nil
}
