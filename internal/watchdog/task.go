package watchdog

import (
	"context"
	"sync"
	"time"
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

// A task is a set of goroutines that are stopped together. A nil task has stopped already.
type task struct {
	cancel context.CancelFunc
	done   sync.WaitGroup
}

func startTask(ctx context.Context, loops ...func(context.Context)) *task {
	t := &task{}
	ctx, t.cancel = context.WithCancel(ctx)
	for _, loop := range loops {
		t.done.Go(func() { loop(ctx) })
	}
	return t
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
