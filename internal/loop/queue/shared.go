package queue

import (
	"context"
	"time"
)

const (
	// sharedLists bounds the memory that a whole fleet takes when all its targets list their nodes in the same second.
	sharedSlots, sharedLists = 32, 4
	// Every tenant waits for the shared slots, so a hundred that hang must not cost the others their time.
	sharedPatience = 100 * time.Millisecond
	// A fleet's writes all go to one cluster. If they gave up their slots as soon, they would only pile up there,
	// and the polls that took their place would make the holds twice as late.
	sharedWritePatience = time.Second
	// longestLine takes about a second to serve.
	longestLine = 10 * sharedSlots
)

// Shared is the one line that all of a daemon's targets wait in, whichever cluster a request is for.
// A nil Shared makes nobody wait, which suits a command that runs once.
type Shared struct {
	// OnBacklog, if not nil, is called for each request that finds the line [Shared.Backlogged].
	OnBacklog func()

	queue Queue
}

// NewShared returns an empty line.
func NewShared() *Shared {
	return &Shared{queue: Queue{slots: sharedSlots, listSlots: sharedLists, patience: sharedPatience}}
}

// Turn waits for a slot, for at most half the time that the context has left: nothing starves, and our own backlog
// never passes for a cluster that does not answer.
func (s *Shared) Turn(ctx context.Context, p Priority) (done func()) {
	return s.turn(ctx, p, sharedPatience)
}

// TurnToWrite is like Turn, for a hold or a release, which may keep its slot for longer.
//
// Here a racing hold does not pass the reads that came before it: that made the last of 1,000 holds a third later.
// The price is 3 ms for each of those reads that hangs.
func (s *Shared) TurnToWrite(ctx context.Context, p Priority) (done func()) {
	return s.turn(ctx, max(p, Urgent), sharedWritePatience)
}

func (s *Shared) turn(ctx context.Context, p Priority, patience time.Duration) (done func()) {
	if s == nil {
		return func() {}
	}
	if s.OnBacklog != nil && s.Backlogged() {
		s.OnBacklog()
	}
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	done, err := s.queue.take(ctx, p, patience)
	if err != nil {
		return func() {}
	}
	return done
}

// TryTurn is like Turn, for a request that is left out rather than wait.
func (s *Shared) TryTurn(p Priority) (done func(), ok bool) {
	if s == nil {
		return func() {}, true
	}
	return s.queue.TryTake(p)
}

// Backlogged reports whether so much waits that holds would be late if levels kept their order.
func (s *Shared) Backlogged() bool { return s != nil && s.queue.backlog() > longestLine }

// Full reports whether a Turn would have to wait.
func (s *Shared) Full(p Priority) bool {
	if s == nil {
		return false
	}
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	return !s.queue.hasRoom(p)
}
