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
	// A fleet's writes all go to one cluster. If they gave up their slots as soon, they would only pile up there.
	sharedWritePatience = time.Second
	// longestLine takes about a second to serve.
	longestLine = 10 * sharedSlots
)

type (
	sharedKey   struct{}
	priorityKey struct{}
)

// Shared returns a context under which all that takes a [Turn] waits in one Queue, whichever cluster it is for.
func Shared(ctx context.Context) context.Context {
	q := &Queue{slots: sharedSlots, listSlots: sharedLists, patience: sharedPatience, writePatience: sharedWritePatience}
	return context.WithValue(ctx, sharedKey{}, q)
}

// At gives the requests that are made under a context a Priority at their own cluster.
func At(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, p)
}

// Of returns a context's Priority, which is Deciding if it has none.
func Of(ctx context.Context) Priority {
	if p, ok := ctx.Value(priorityKey{}).(Priority); ok {
		return p
	}
	return Deciding
}

// Turn is like [At], and also waits in the context's shared Queue if it has one. It waits for at most half the time
// that the context has left: nothing starves, and our own backlog never passes for a cluster that does not answer.
func Turn(ctx context.Context, p Priority) (_ context.Context, done func()) {
	ctx = At(ctx, p)
	q, ok := ctx.Value(sharedKey{}).(*Queue)
	if !ok {
		return ctx, func() {}
	}
	wait := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	done, err := q.Take(wait, p)
	if err != nil {
		return ctx, func() {}
	}
	return ctx, done
}

// TryTurn is like [Turn], for a request that is left out rather than wait.
func TryTurn(ctx context.Context, p Priority) (done func(), ok bool) {
	q, shared := ctx.Value(sharedKey{}).(*Queue)
	if !shared {
		return func() {}, true
	}
	return q.TryTake(p)
}

// Backlogged reports whether so much waits in the context's shared Queue that holds would be late if levels kept their order.
func Backlogged(ctx context.Context) bool {
	q, ok := ctx.Value(sharedKey{}).(*Queue)
	return ok && q.backlog() > longestLine
}

// Full reports whether a [Turn] would have to wait.
func Full(ctx context.Context, p Priority) bool {
	q, ok := ctx.Value(sharedKey{}).(*Queue)
	if !ok {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.hasRoom(p)
}
