package queue

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheMostUrgentGoesFirstAndEqualsKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(1, time.Hour)
		release, _ := q.TryTake(Polling)
		var order []int
		for i, p := range []Priority{Polling, Acting, Racing, Urgent, Racing, Counting} {
			go func() {
				done, _ := q.Take(t.Context(), p)
				order = append(order, i)
				done()
			}()
			synctest.Wait()
		}
		release()
		synctest.Wait()
		if want := []int{2, 4, 3, 5, 1, 0}; !slices.Equal(order, want) {
			t.Errorf("order = %v, want %v", order, want)
		}
	})
}

func TestWhatHangsLeavesTimeForTheOthers(t *testing.T) {
	read, write := (*Shared).Turn, (*Shared).TurnToWrite
	for name, test := range map[string]struct {
		hang          func(*Shared, context.Context, Priority) func()
		hanging, next Priority
		wait          time.Duration
	}{
		"a list behind lists, which come 7 s before the threshold": {read, Counting, Counting, 2500 * time.Millisecond},
		"a hold behind lists":                {read, Counting, Racing, 0},
		"a hold behind polls":                {read, Polling, Racing, sharedPatience},
		"a hold behind reads":                {read, Urgent, Racing, 3 * sharedPatience},
		"a hold behind writes that can wait": {write, Acting, Racing, sharedWritePatience},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, shared := t.Context(), NewShared()
				for range 100 {
					go test.hang(shared, ctx, test.hanging)
				}
				synctest.Wait()
				began := time.Now()
				if shared.TurnToWrite(ctx, test.next); time.Since(began) != test.wait {
					t.Errorf("behind 100 that hang it waited %s, want %s", time.Since(began), test.wait)
				}
			})
		})
	}
}

func TestWritesDoNotPileUpAtAClusterThatIsMerelySlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, shared := t.Context(), NewShared()
		inFlight := make(chan struct{}, sharedSlots)
		var writes sync.WaitGroup
		for range 1000 {
			writes.Go(func() {
				done := shared.TurnToWrite(ctx, Acting)
				defer done()
				select {
				case inFlight <- struct{}{}:
					time.Sleep(5 * sharedPatience)
					<-inFlight
				default:
					t.Errorf("more than %d are in flight", sharedSlots)
				}
			})
		}
		writes.Wait()
	})
}

func TestATurnLeavesHalfOfTheTimeForTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, shared := t.Context(), NewShared()
		for range 1000 {
			go shared.TurnToWrite(ctx, Urgent)
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		began := time.Now()
		if shared.Turn(ctx, Polling); time.Since(began) != time.Second || ctx.Err() != nil {
			t.Errorf("it went on after %s, with the error %v", time.Since(began), ctx.Err())
		}
	})
}

func TestOnlyALongLineOfWhatCannotWaitIsABacklog(t *testing.T) {
	for _, test := range []struct {
		priority Priority
		count    int
		want     bool
	}{{Acting, 32 + 320, false}, {Acting, 32 + 321, true}, {Polling, 1000, false}} {
		synctest.Test(t, func(t *testing.T) {
			ctx, shared := t.Context(), NewShared()
			for range test.count {
				go shared.Turn(ctx, test.priority)
			}
			synctest.Wait()
			if got := shared.Backlogged(); got != test.want {
				t.Errorf("%d at priority %d: backlogged = %t", test.count, test.priority, got)
			}
		})
	}
}

func TestNoMixOfWaitsAndCancellationsOverfillsTheQueueOrLosesASlot(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			upTo := func(ms int) time.Duration { return time.Duration(random.IntN(ms)) * time.Millisecond }
			q := &Queue{slots: 3, listSlots: 1, patience: time.Hour}
			inside, lists := make(chan struct{}, q.slots), make(chan struct{}, q.listSlots)
			enter := func(room chan struct{}) (leave func()) {
				select {
				case room <- struct{}{}:
					return func() { <-room }
				default:
					t.Errorf("seed %d: more than %d at once", seed, cap(room))
					return func() {}
				}
			}
			var running sync.WaitGroup
			for range 50 {
				p, arrival, limit, work := Priority(random.IntN(int(priorities))), upTo(20), upTo(20), upTo(5)
				running.Go(func() {
					time.Sleep(arrival)
					ctx, cancel := context.WithTimeout(t.Context(), limit)
					defer cancel()
					done, err := q.Take(ctx, p)
					if err != nil {
						return
					}
					defer done()
					defer enter(inside)()
					if p == Counting || p == Recounting {
						defer enter(lists)()
					}
					time.Sleep(work)
				})
			}
			running.Wait()
			if q.taken != [priorities]int{} {
				t.Errorf("seed %d: all have ended, but %v are taken", seed, q.taken)
			}
		})
	}
}
