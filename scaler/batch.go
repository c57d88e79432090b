package scaler

import (
	"context"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// gatherWait is the longest that a batch waits for a dependent whose look is slower than the others'.
const gatherWait = time.Second

// A batch is the rounds of several annotation or field dependents that are due at the same time. Apart, they would
// conflict on each object that they share, since every write has a precondition. Together they patch it once.
//
// Only the request is shared. Each dependent has looked, decided and waited by itself, and has its own record. Whatever
// the batch does not settle, it then writes alone.
type batch struct {
	key    batchKey
	rounds []*round
	// done is closed when the worker that opened the batch has made its writes.
	done chan struct{}
}

// A batchKey is the same for dependents that may share objects, and that no level, delay or priority sets apart.
type batchKey struct {
	cluster   *kube.Connection
	objects   config.Objects
	direction Want
	level     int
	delay     time.Duration
	priority  Priority
}

// batchKeyFor is zero for a dependent that shares no writes.
func (w *worker) batchKeyFor(direction Want) batchKey {
	subject, isField := w.Subject.(*fieldSubject)
	if !isField {
		return batchKey{}
	}
	objects := subject.objects
	objects.Selector, objects.All = "", false // selectors can overlap
	return batchKey{subject.cluster, objects, direction, w.level(direction), w.delay(direction), w.priority(direction)}
}

// expect says whether a batch should wait for w. Like move, it does not overwrite what a newer intent has set.
func (s *Scaler) expect(pass context.Context, w *worker, expected bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pass.Err() == nil {
		w.mayJoinBatch = expected
		if len(s.gathering) > 0 {
			s.announceMove()
		}
	}
}

// shareWrites returns when those of a round's writes that it shares with other dependents have their outcomes.
func (s *Scaler) shareWrites(r *round, direction Want) {
	key := r.worker.batchKeyFor(direction)
	if key == (batchKey{}) {
		return
	}
	b, opened := s.join(key, r)
	s.expect(r.pass, r.worker, false)
	if !opened {
		<-b.done // soon, if the pass ends: that ends the batch's writes too
		return
	}
	defer close(b.done)
	s.gather(b, r)
	writeShared(b.rounds)
}

func (s *Scaler) join(key batchKey, r *round) (_ *batch, opened bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.gathering {
		if b.key == key {
			b.rounds = append(b.rounds, r)
			return b, false
		}
	}
	b := &batch{key: key, rounds: []*round{r}, done: make(chan struct{})}
	s.gathering = append(s.gathering, b)
	return b, true
}

// gather waits for the dependents that are on their way to a batch, and then lets no more join.
func (s *Scaler) gather(b *batch, opener *round) {
	ctx, cancel := context.WithTimeout(opener.pass, gatherWait)
	defer cancel()
	want := opener.worker.actor.Intent().Want
	isOnItsWay := func(w *worker) bool {
		return w.mayJoinBatch && w.actor.Intent().Want == want && w.batchKeyFor(b.key.direction) == b.key
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for ctx.Err() == nil && slices.ContainsFunc(s.workers, isOnItsWay) {
		moved := s.moved
		s.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	s.gathering = slices.DeleteFunc(s.gathering, func(other *batch) bool { return other == b })
}
