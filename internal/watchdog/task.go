package watchdog

import (
	"context"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/recur"
)

// A signal wakes a loop. Raising it twice is the same as once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns when the signal is raised, the time has passed, or ctx ends. A nil signal just sleeps.
func (s signal) wait(ctx context.Context, d time.Duration) {
	select {
	case <-s:
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// A task is a set of loops that are stopped together. A nil task has stopped already.
type task struct {
	ctx    context.Context
	cancel context.CancelFunc
	done   sync.WaitGroup
}

func startTask(ctx context.Context, loops ...func(context.Context)) *task {
	t := &task{}
	t.ctx, t.cancel = context.WithCancel(ctx)
	for _, loop := range loops {
		t.run(loop)
	}
	return t
}

// run adds a loop that returns when its context ends.
func (t *task) run(loop func(context.Context)) { t.done.Go(func() { loop(t.ctx) }) }

// repeat adds a loop that calls step, and again after each pause that it returns.
func (t *task) repeat(step func(context.Context) time.Duration) {
	recur.New().Start(t.ctx, &t.done, func() time.Duration { return step(t.ctx) })
}

// stopTasks ends the tasks side by side, and waits for them all.
func stopTasks(tasks ...*task) {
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
