package loop

import (
	"context"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/loop/recur"
)

// Sleep reports whether the whole time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		Signal(nil).Wait(ctx, d)
	}
	return ctx.Err() == nil
}

// A Signal wakes a goroutine. Raising it twice is the same as once.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns when the signal is raised, the time has passed, or ctx ends.
func (s Signal) Wait(ctx context.Context, d time.Duration) {
	select {
	case <-s:
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// A Task is a set of loops that are stopped together. A nil Task has stopped already.
type Task struct {
	cancel context.CancelFunc
	done   sync.WaitGroup
}

// Start runs loops that return when their context ends.
func Start(ctx context.Context, loops ...func(context.Context)) *Task {
	return StartWith(ctx, func(ctx context.Context, running *sync.WaitGroup) {
		for _, loop := range loops {
			running.Go(func() { loop(ctx) })
		}
	})
}

// StartWith lets start add the loops, for those that have no goroutine while they sleep.
func StartWith(ctx context.Context, start func(context.Context, *sync.WaitGroup)) *Task {
	t := &Task{}
	ctx, t.cancel = context.WithCancel(ctx)
	start(ctx, &t.done)
	return t
}

// Repeat calls step, and again after each pause that it returns, until ctx ends.
func Repeat(ctx context.Context, running *sync.WaitGroup, step func(context.Context) time.Duration) {
	recur.New().Start(ctx, running, func() time.Duration {
		pause := retries.Cap
		_ = Guard(func() error { pause = step(ctx); return nil }) // it is logged
		return pause
	})
}

// Stop ends the tasks side by side, and waits for them all.
func Stop(tasks ...*Task) {
	for _, t := range tasks {
		if t != nil {
			t.cancel()
		}
	}
	for _, t := range tasks {
		if t != nil {
			t.done.Wait()
		}
	}
}
