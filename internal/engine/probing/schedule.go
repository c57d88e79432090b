package probing

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/schedule"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// shortestPause keeps a probe whose deadline has already passed from spinning.
	shortestPause = 20 * time.Millisecond
	// refusedRetry is the longest that a probe polled by deadline waits after a read that was turned away.
	refusedRetry = 10 * time.Second
	// grantRetry spares the audit log where the roles are narrower than the default probes, as they may stay for good.
	grantRetry = 30 * time.Second
	// A probe's verdict is void once its loop is overdue by staleMargin, and the daemon has stalled at StallMargin.
	staleMargin = 3 * time.Second
	// StallMargin is how overdue any loop of the daemon may be.
	StallMargin = time.Minute
)

// Start runs each probe again and again until ctx ends.
func (s *Set) Start(ctx context.Context, running *sync.WaitGroup) {
	for _, p := range s.probes {
		if watcher, ok := p.Probe.(probe.Watcher); ok {
			watcher.Watch(ctx, p.loop.Wake)
		}
		// An empty expression gives the schedule that never fires. Any other was checked with the config.
		cron, _ := schedule.Parse(p.spec.Schedule)
		notBefore := time.Now()
		if p.spec.InitialDelay != nil {
			notBefore = notBefore.Add(*p.spec.InitialDelay)
		}
		p.loop.Start(ctx, running, func() time.Duration {
			began := time.Now()
			if began.Before(notBefore) {
				return notBefore.Sub(began)
			}
			s.round(ctx, p)
			pause := max(time.Until(s.next(p, cron, began)), shortestPause)
			s.expect(p, time.Now().Add(pause))
			if s.inStreak(p) {
				// Two looks in one instant are one observation, so nothing wakes it early.
				notBefore = time.Now().Add(pause)
			}
			return pause
		})
	}
}

// inStreak reports whether a probe's latest result needs more like it to become its verdict.
func (s *Set) inStreak(p *probeState) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return p.inStreak()
}

func (p *probeState) inStreak() bool {
	return p.latest.State == probe.Black && p.verdict.State != probe.Black || p.latest.State.Working() && !p.verdict.State.Working()
}

// next returns when a probe that was last run at began is due again.
func (s *Set) next(p *probeState, cron schedule.Schedule, began time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	interval, asked, byDeadline := began.Add(p.spec.Interval), p.latest.Next, p.spec.NodeLeases != nil
	switch {
	case p.spec.Schedule != "" && !p.inStreak() && (p.latest.State.Working() || policy.HasNoSubject(*p.spec, p.latest)):
		return cron.Next(time.Now())
	case p.spec.Default && p.latest.Reason == model.ReasonNotPermitted:
		return began.Add(max(p.spec.Interval, grantRetry))
	case policy.IsScan(*p.spec) && !p.inStreak():
		return began.Add(policy.ScanInterval(*p.spec, min(p.took, p.tookBefore))) // one slow look says little of the cluster
	case byDeadline && asked.IsZero():
		return began.Add(min(p.spec.Interval, refusedRetry))
	case p.needsJitter && p.latest.State.Working():
		// Targets that start together would poll together for good. Looking early once spreads them out.
		p.needsJitter = false
		return began.Add(time.Duration(rand.Float64() * float64(asked.Sub(began))))
	case byDeadline || !asked.IsZero() && asked.Before(interval):
		return asked
	}
	return interval
}

// expect notes when a probe's loop should next be heard of.
func (s *Set) expect(p *probeState, by time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expire(p)
	p.dueBy = by
}

// limitVerdict notes how long a probe's verdict may stand into a look that has just begun.
func (s *Set) limitVerdict(p *probeState, began time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if life, limited := policy.VerdictLife(*p.spec, p.verdict.State); limited {
		p.outdatedAt = began.Add(life + staleMargin)
	}
}

// expire voids the verdict of a probe that is overdue, and the look that it has in flight. The process was paused or
// starved, and anything may have happened meanwhile. Whichever goroutine is thawed first finds that out.
// A verdict that has only grown too old ends too, but the look that is to replace it still counts.
func (s *Set) expire(p *probeState) {
	passed := func(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }
	if passed(p.staleAt()) {
		s.void(p)
	}
	if passed(p.outdatedAt) {
		p.outdatedAt = time.Time{}
		if p.verdict.State != probe.Unknown {
			s.record(p, probe.Result{Reason: model.ReasonUnconfirmed, Message: "its last look is out of date, and the next has not ended"})
		}
	}
}

// staleAt returns when the probe's verdict is void unless its loop is heard of. It is zero if there is none to void.
func (p *probeState) staleAt() time.Time {
	if p.dueBy.IsZero() || p.latest.Reason == model.ReasonStale {
		return time.Time{}
	}
	return p.dueBy.Add(staleMargin)
}

// VoidBefore voids the verdicts that rest on a look from before a pause, although their probes are not due yet.
func (s *Set) VoidBefore(resumed time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.probes {
		if !p.lastRun.IsZero() && p.lastRun.Add(-p.took).Before(resumed) {
			s.void(p)
		}
	}
}

func (s *Set) void(p *probeState) {
	if p.latest.Reason != model.ReasonStale {
		p.epoch++
		s.record(p, probe.Result{Reason: model.ReasonStale, Message: "the daemon was paused or starved, so its last look is out of date"})
		p.loop.Wake()
	}
}

// Stalled names a probe whose loop has stopped coming round.
func (s *Set) Stalled(now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.probes {
		if !p.dueBy.IsZero() && now.Sub(p.dueBy) > StallMargin {
			return fmt.Errorf("probe %s has stalled", p.spec.Name)
		}
	}
	return nil
}
