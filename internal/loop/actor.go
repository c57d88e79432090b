// Package loop runs the daemon's goroutines: actors that converge on an intent, and the tasks that own them.
package loop

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/blackwatch-dev/blackwatch/internal/loop/recur"
)

// retries is quick at first, since a hold races the node grace period, and stays slow once a refusal has lasted.
var retries = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.5, Jitter: 0.1, Steps: 100, Cap: 12 * time.Second}

// LongestBackoff is the longest pause after a step that failed, with its jitter.
const LongestBackoff = 14 * time.Second

// A Step works toward an intent, and returns how long the subject may be left alone. Its argument current ends as soon
// as the intent is out of date. A write whose outcome must be known uses ctx instead.
type Step[I any] func(ctx, current context.Context, intent I) (time.Duration, error)

// An Actor converges on the latest intent, and keeps no queue.
type Actor[I any] struct {
	*recur.Loop

	mu      sync.Mutex
	intent  I
	outdate context.CancelFunc
	// failingSince is when the steps toward this intent began to fail, or zero.
	failingSince time.Time
	backoff      wait.Backoff
}

// NewActor returns an Actor with the zero intent.
func NewActor[I any]() *Actor[I] { return &Actor[I]{Loop: recur.New(), outdate: func() {}} }

// Update edits the intent. If edit reports a change that matters, the current step or pause is cut short.
func (a *Actor[I]) Update(edit func(*I) (changed bool)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if edit(&a.intent) {
		a.outdate()
		a.failingSince = time.Time{}
		a.Wake()
	}
}

// Intent returns the latest intent.
func (a *Actor[I]) Intent() I {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.intent
}

// Start takes steps until ctx ends. After one that fails or panics it backs off.
func (a *Actor[I]) Start(ctx context.Context, running *sync.WaitGroup, step Step[I]) {
	a.Loop.Start(ctx, running, func() (pause time.Duration) {
		current, outdate := context.WithCancel(ctx)
		defer outdate()
		a.mu.Lock()
		intent := a.intent
		a.outdate = outdate
		a.mu.Unlock()

		err := Guard(func() (err error) {
			pause, err = step(ctx, current, intent)
			return err
		})
		if current.Err() != nil {
			return 0
		}
		return max(pause, a.pauseAfter(err))
	})
}

func (a *Actor[I]) pauseAfter(err error) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		a.failingSince = time.Time{}
		return 0
	}
	if a.failingSince.IsZero() {
		a.failingSince, a.backoff = time.Now(), retries
	}
	pause := a.backoff.Step()
	if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
		// A whole Retry-After would lose a hold its race, so it is obeyed as far as the refusals have lasted.
		pause = max(pause, min(time.Duration(seconds)*time.Second, time.Since(a.failingSince), retries.Cap))
	}
	return pause
}

// Once lets through what is news, and drops repeats. The zero value is ready, for one goroutine at a time.
type Once struct{ said map[string]string }

// Said reports whether there has been news on a topic since it was last cleared.
func (o *Once) Said(topic string) bool { return o.said[topic] != "" }

// News reports whether the gist differs from the last on that topic. An empty gist only clears the topic.
// Messages make poor gists, since they hold ages and port numbers.
func (o *Once) News(topic, gist string) bool {
	if o.said[topic] == gist {
		return false
	}
	if o.said == nil {
		o.said = map[string]string{}
	}
	o.said[topic] = gist
	return gist != ""
}
