package controlplane

import (
	"context"
	"fmt"
	"time"

	"k8s.io/klog/v2"
)

const (
	pollInterval = 100 * time.Millisecond

	// patience is generous because a loaded machine is slow, not broken.
	patience = 3 * time.Minute
)

// Poll calls check until it returns nil. If the limit or ctx ends first, it
// returns the last error that check gave in time.
func Poll(ctx context.Context, limit time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !sleep(ctx, pollInterval) {
			return fmt.Errorf("%w (waited up to %s: %w)", last, limit, ctx.Err())
		}
	}
}

// sleep reports whether all of d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// background runs work until the returned function is called, which waits for it.
// The work outlives ctx, which is the caller's deadline for starting only.
// It has no log, where client-go would complain of every outage that a test causes.
func background(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), klog.Logger{}))
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}
