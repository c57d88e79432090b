package scaler

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
)

// sharingScaler has two dependents that may share a batch. It is not run.
func sharingScaler(opts Options) *Scaler {
	return New([]Dependent{{Name: "a", Subject: &fieldSubject{}}, {Name: "b", Subject: &fieldSubject{}}}, opts)
}

func TestALookThatHangsIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sharingScaler(Options{})
		s.SetIntents(map[string]Intent{"a": {Want: Down}, "b": {Want: Down}})
		waited := func() time.Duration {
			began := time.Now()
			_, _ = (&round{worker: s.workers[0], pass: t.Context()}).run(Down)
			return time.Since(began)
		}
		if first, retry := waited(), waited(); first != gatherWait || retry != 0 {
			t.Errorf("a write waited %s, and its retry %s", first, retry)
		}
		s.expectInBatch(t.Context(), s.workers[1], true)
		if next := waited(); next != gatherWait {
			t.Errorf("its next look was waited for %s", next)
		}
	})
}

// This test has no virtual time, which would stand still while a round waits for a [sync.Once].
func TestANewIntentDoesNotWaitForAReleaseThatItShared(t *testing.T) {
	for changed := range 2 {
		hanging, hangs := context.WithCancel(t.Context())
		s := sharingScaler(Options{BeforeRelease: func(ctx context.Context, _ Priority) error {
			hangs()
			<-ctx.Done()
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				t.Errorf("the new intent of dependent %d waited until the release timed out", changed)
			}
			return ctx.Err()
		}})
		s.SetIntents(map[string]Intent{"a": {Want: Up}, "b": {Want: Up}})
		var endPass [2]func()
		for i := range endPass {
			pass, outdate := context.WithCancel(t.Context())
			release := objectStep{seenObject{Object: &fieldObject{path: "node"}}, policy.Step{Verb: policy.Release, Direction: Up}}
			var running sync.WaitGroup
			running.Go(func() { _, _ = (&round{worker: s.workers[i], pass: pass, due: []objectStep{release}}).run(Up) })
			endPass[i] = func() { outdate(); running.Wait() }
		}
		<-hanging.Done()
		endPass[changed]()
		endPass[1-changed]()
	}
}
