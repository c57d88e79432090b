package recur

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// Each step takes 2 s and asks for a pause of 10 s. Times are in seconds from the start.
func TestWhenStepsBegin(t *testing.T) {
	for name, tc := range map[string]struct {
		wakes     []int
		listens   bool
		stop      int
		want      []int
		wantEnded int
	}{
		"left alone":                {stop: 30, want: []int{0, 12, 24}, wantEnded: 30},
		"woken in a pause":          {wakes: []int{5}, stop: 20, want: []int{0, 5, 17}, wantEnded: 20},
		"woken twice in a step":     {wakes: []int{1, 1}, stop: 20, want: []int{0, 2, 14}, wantEnded: 20},
		"woken in a step that asks": {wakes: []int{1}, listens: true, stop: 20, want: []int{0, 11}, wantEnded: 20},
		"stopped in a step":         {stop: 1, want: []int{0}, wantEnded: 2},
		"stopped in one that asks":  {listens: true, stop: 1, want: []int{0}, wantEnded: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(tc.stop)*time.Second)
			defer cancel()
			var (
				loop, start = New(), time.Now()
				running     sync.WaitGroup
				began       []int
				woken       <-chan struct{}
			)
			if tc.listens {
				woken = loop.Woken()
			}
			for _, at := range tc.wakes {
				time.AfterFunc(time.Duration(at)*time.Second, loop.Wake)
			}
			loop.Start(ctx, &running, func() time.Duration {
				began = append(began, int(time.Since(start).Seconds()))
				select {
				case <-woken:
				case <-time.After(2 * time.Second):
				}
				return 10 * time.Second
			})
			running.Wait()
			if ended := int(time.Since(start).Seconds()); !slices.Equal(began, tc.want) || ended != tc.wantEnded {
				t.Errorf("%s: steps at %v and the end at %d, want %v and %d", name, began, ended, tc.want, tc.wantEnded)
			}
		})
	}
}

func TestASleepingLoopHasNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const loops = 1000
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		for range loops {
			New().Start(ctx, &running, func() time.Duration { return time.Hour })
		}
		synctest.Wait()
		if count := runtime.NumGoroutine(); count > loops/10 {
			t.Errorf("%d goroutines for %d sleeping loops", count, loops)
		}
		cancel()
		running.Wait()
	})
}
