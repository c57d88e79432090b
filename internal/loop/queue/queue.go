// Package queue decides what goes first when there is more to do than can be done at once, as when a whole fleet
// fails in the same second. Without a backlog nothing waits.
package queue

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A Priority says how soon something must be done. Lower ones go first.
type Priority int

// The priorities.
const (
	// Racing is the hold that races the node grace period. At its cluster it precedes the reads, which may hang.
	Racing Priority = iota
	// Urgent is a request that can lead to a hold, or whose duration is judged.
	Urgent
	// Counting is a list of nodes, which a hold needs some seconds before it is due.
	Counting
	// Acting is any other hold, or a release.
	Acting
	// Recounting is a list of nodes that are known to be silent. A release may wait for it.
	Recounting
	// Polling is a look at what is held already, or a courtesy such as an Event.
	Polling

	priorities
)

// A Queue bounds how many things go on at once, not counting those that have hung.
type Queue struct {
	// Of its slots, lists of nodes may take listSlots.
	slots, listSlots int
	// A slot is given up after patience at the latest, unless its taker asks for longer.
	patience time.Duration

	mu      sync.Mutex
	taken   [priorities]int
	waiting [priorities][]chan struct{}
}

// New returns a Queue whose slots are each given up after patience at the latest.
func New(slots int, patience time.Duration) *Queue {
	return &Queue{slots: slots, listSlots: slots, patience: patience}
}

// Take waits for a slot, behind all of a lower Priority and all that came earlier with the same.
// It fails only if ctx ends first.
func (q *Queue) Take(ctx context.Context, p Priority) (done func(), err error) {
	return q.take(ctx, p, q.patience)
}

func (q *Queue) take(ctx context.Context, p Priority, patience time.Duration) (done func(), err error) {
	if q.claim(p) {
		return q.hold(p, patience), nil
	}
	granted := make(chan struct{})
	q.mu.Lock()
	q.waiting[p] = append(q.waiting[p], granted)
	q.grant()
	q.mu.Unlock()

	select {
	case <-granted:
	case <-ctx.Done():
		q.mu.Lock()
		defer q.mu.Unlock()
		if i := slices.Index(q.waiting[p], granted); i >= 0 {
			q.waiting[p] = slices.Delete(q.waiting[p], i, i+1)
			return nil, ctx.Err()
		}
	}
	return q.hold(p, patience), nil
}

// TryTake is like Take, but does not wait.
func (q *Queue) TryTake(p Priority) (done func(), ok bool) {
	if !q.claim(p) {
		return nil, false
	}
	return q.hold(p, q.patience), true
}

// claim takes a slot if one is free.
func (q *Queue) claim(p Priority) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	// Whoever waits has no room, or would have been granted it.
	if !q.hasRoom(p) {
		return false
	}
	q.taken[p]++
	return true
}

// backlog counts what waits and should not: all but polls and recounts.
func (q *Queue) backlog() (waiting int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, line := range q.waiting[:Acting+1] {
		waiting += len(line)
	}
	return waiting
}

func (q *Queue) hasRoom(p Priority) bool {
	all := 0
	for _, taken := range q.taken {
		all += taken
	}
	return all < q.slots && (p != Counting && p != Recounting || q.taken[Counting]+q.taken[Recounting] < q.listSlots)
}

// grant gives away the slots that are free. The caller holds the mutex.
func (q *Queue) grant() {
	for p := range priorities {
		for len(q.waiting[p]) > 0 && q.hasRoom(p) {
			close(q.waiting[p][0])
			q.waiting[p] = q.waiting[p][1:]
			q.taken[p]++
		}
	}
}

func (q *Queue) hold(p Priority, patience time.Duration) (done func()) {
	free := sync.OnceFunc(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.taken[p]--
		q.grant()
	})
	timer := time.AfterFunc(patience, free)
	return func() { timer.Stop(); free() }
}
