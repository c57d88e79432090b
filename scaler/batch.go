package scaler

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// gatherWait is the longest that a batch waits for a dependent whose look is slower than the others'.
const gatherWait = time.Second

// A batch is the rounds of several annotation or field dependents that are due at the same time. Apart, they would
// conflict on each object that they share, since every write has a precondition. Together they patch it once.
//
// Only the request is shared. Each dependent has looked, decided and waited by itself, and has its own record. It writes
// alone the objects that it shares with no other, and those for which the shared patch has failed.
type batch struct {
	key    batchKey
	rounds []*round
	// objects has the shares in each object that several rounds have a step for.
	objects [][]*share
	// The first round to ask does the work for all, and the others wait for it.
	gathered, written sync.Once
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

// expectInBatch says whether a batch should wait for w. Like move, it does not overwrite what a newer intent has set.
func (s *Scaler) expectInBatch(pass context.Context, w *worker, expected bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pass.Err() == nil {
		w.mayJoinBatch = expected
		if len(s.gathering) > 0 {
			s.announceMove()
		}
	}
}

// batchOf returns a round's batch once no more can join, and the round's shares in it. Most rounds have none.
func (s *Scaler) batchOf(r *round, direction Want) (_ *batch, shares []*share) {
	key := r.worker.batchKeyFor(direction)
	if key == (batchKey{}) {
		return nil, nil
	}
	b := s.join(key, r)
	s.expectInBatch(r.pass, r.worker, false)
	b.gathered.Do(func() {
		s.gather(r.pass, b, r.worker.actor.Intent().Want)
		b.objects = sharedObjects(b.rounds)
	})
	return b, b.sharesOf(r)
}

func (b *batch) sharesOf(r *round) []*share {
	return slices.DeleteFunc(slices.Concat(b.objects...), func(s *share) bool { return s.round != r })
}

func (s *Scaler) join(key batchKey, r *round) *batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.gathering {
		if b.key == key {
			b.rounds = append(b.rounds, r)
			return b
		}
	}
	b := &batch{key: key, rounds: []*round{r}}
	s.gathering = append(s.gathering, b)
	return b
}

// gather waits for the dependents that are on their way to a batch, and then lets no more join.
func (s *Scaler) gather(pass context.Context, b *batch, want Want) {
	ctx, cancel := context.WithTimeout(pass, gatherWait)
	defer cancel()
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
	// One look that hangs must not cost the others a wait with each of their retries.
	for _, late := range s.workers {
		if pass.Err() == nil && isOnItsWay(late) {
			late.mayJoinBatch = false
		}
	}
	s.gathering = slices.DeleteFunc(s.gathering, func(other *batch) bool { return other == b })
}
