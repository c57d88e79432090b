package diagnose

import (
	"context"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// Samplers lets the probes of one target share their reads. The zero value is ready, for one goroutine.
type Samplers struct{ all []*Sampler }

// For returns the sampler of a cluster whose reads have this timeout.
func (s *Samplers) For(conn *kube.Connection, timeout time.Duration) *Sampler {
	for _, sampler := range s.all {
		if sampler.conn == conn && sampler.timeout == timeout {
			return sampler
		}
	}
	sampler := &Sampler{conn: conn, timeout: timeout}
	s.all = append(s.all, sampler)
	return sampler
}

// A Sampler reads the Leases of others and the apiserver's counters. Several probes search at once just when the
// apiserver is in trouble, so each read serves all for whom it is recent enough.
type Sampler struct {
	conn    *kube.Connection
	timeout time.Duration

	leases   sharedRead[policy.LeaseSample]
	counters sharedRead[counterSample]
}

// leasesSince returns the Leases, from a read that began after the given time.
func (s *Sampler) leasesSince(ctx context.Context, since time.Time) policy.LeaseSample {
	return s.leases.get(ctx, since, s.readLeases)
}

// addCounters adds the counters to a sample, from a read that began after the given time.
func (s *Sampler) addCounters(ctx context.Context, sample *policy.Sample, since time.Time) {
	read := s.counters.get(ctx, since, s.readCounters)
	sample.Counters, sample.CountersLost = read.counters, read.lost
}

// A sharedRead remembers the read that began last.
type sharedRead[T any] struct {
	mu     sync.Mutex
	latest *reading[T]
}

type reading[T any] struct {
	began time.Time
	// done is closed when it has ended. It is complete unless its reader gave up or panicked.
	done     chan struct{}
	complete bool
	value    T
}

// get returns the latest read if that began after since, and otherwise makes a new one. It never waits for a read that
// is too old to serve: that one may hang, and the new one would then miss the stall.
func (s *sharedRead[T]) get(ctx context.Context, since time.Time, read func(context.Context) T) T {
	s.mu.Lock()
	if r := s.latest; r != nil && r.began.After(since) {
		s.mu.Unlock()
		select {
		case <-r.done:
			if r.complete {
				return r.value
			}
		case <-ctx.Done():
		}
		return read(ctx)
	}
	r := &reading[T]{began: time.Now(), done: make(chan struct{})}
	s.latest = r
	s.mu.Unlock()

	defer close(r.done)
	r.value = read(ctx)
	r.complete = ctx.Err() == nil
	return r.value
}
