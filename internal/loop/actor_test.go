package loop

import (
	"bytes"
	"context"
	"errors"
	"log"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// pausesOf returns the pauses between the steps of an actor that runs for five minutes, while meanwhile does.
func pausesOf(t *testing.T, step func() error, meanwhile func(*Actor[int])) (pauses []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		var running sync.WaitGroup
		actor, last := NewActor[int](), time.Now()
		actor.Start(ctx, &running, func(context.Context, context.Context, int) (time.Duration, error) {
			pauses, last = append(pauses, time.Since(last)), time.Now()
			return 0, step()
		})
		meanwhile(actor)
		running.Wait()
	})
	return pauses[1:]
}

func TestRetriesAreQuickAtFirstAndThenBackOff(t *testing.T) {
	pauses := pausesOf(t, func() error { return errors.New("refused") }, func(*Actor[int]) {})
	if first, last := pauses[0]+pauses[1]+pauses[2], pauses[len(pauses)-1]; first > 300*time.Millisecond || last < 10*time.Second || last > 15*time.Second {
		t.Errorf("three retries took %s and the last pause %s", first, last)
	}
}

func TestANewIntentEndsTheBackOff(t *testing.T) {
	pauses := pausesOf(t, func() error { return errors.New("refused") }, func(actor *Actor[int]) {
		time.Sleep(5*time.Minute - 100*time.Millisecond)
		actor.Update(func(*int) bool { return true })
	})
	if last := pauses[len(pauses)-1]; last > 100*time.Millisecond {
		t.Errorf("the pause after a new intent failed was %s", last)
	}
}

func TestRetryAfterIsObeyedOnceTheRefusalsHaveLasted(t *testing.T) {
	pauses := pausesOf(t, func() error { return apierrors.NewTooManyRequests("throttled", 3) }, func(*Actor[int]) {})
	if pauses[3] > time.Second || pauses[7] != 3*time.Second {
		t.Errorf("pauses = %s", pauses[:8])
	}
}

func TestAPanicInAGroupIsAnErrorWithItsStackInTheLog(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	err := Guard(func() error {
		var group Group
		group.Go(func() error { panic("index out of range") })
		_ = group.Wait()
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "index out of range") || strings.Count(logged.String(), "stack=") != 1 || !strings.Contains(logged.String(), "actor_test.go") {
		t.Errorf("error %v, and in the log: %s", err, &logged)
	}
}
