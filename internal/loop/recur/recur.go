// Package recur runs loops that have no goroutine while they sleep.
// A fleet has thousands that mostly do, and their stacks would be a quarter of the daemon's memory.
package recur

import (
	"context"
	"sync"
	"time"
)

// A Loop takes one step at a time.
type Loop struct {
	woken chan struct{}
	turn  func()

	mu    sync.Mutex
	sleep *time.Timer
}

// New returns a Loop that has not started.
func New() *Loop { return &Loop{woken: make(chan struct{}, 1)} }

// Start calls step at once, and again after each pause that it returns, until ctx ends.
// The Loop counts in running until its last step has returned.
func (l *Loop) Start(ctx context.Context, running *sync.WaitGroup, step func() time.Duration) {
	l.turn = func() {
		select {
		case <-l.woken:
		default:
		}
		if ctx.Err() != nil {
			running.Done()
			return
		}
		pause := step()

		l.mu.Lock()
		defer l.mu.Unlock()
		if pause <= 0 || len(l.woken) > 0 || ctx.Err() != nil {
			go l.turn()
		} else {
			l.sleep = time.AfterFunc(pause, l.turn)
		}
	}
	running.Add(1)
	context.AfterFunc(ctx, l.Wake)
	go l.turn()
}

// Wake ends the current pause or, during a step, the next one. It never blocks, and twice is the same as once.
func (l *Loop) Wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case l.woken <- struct{}{}:
	default:
	}
	if l.sleep != nil && l.sleep.Stop() {
		go l.turn()
	}
}

// Woken lets a step wait for a Wake, which then ends no pause.
func (l *Loop) Woken() <-chan struct{} { return l.woken }
