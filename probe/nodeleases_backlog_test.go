package probe

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
)

// crowd has other targets take turn after turn, until ctx ends.
func crowd(ctx context.Context, shared *queue.Shared, others *sync.WaitGroup, count int, priority queue.Priority) {
	for range count {
		others.Go(func() {
			for ctx.Err() == nil {
				done := shared.Turn(ctx, priority)
				time.Sleep(50 * time.Millisecond)
				done()
			}
		})
	}
	synctest.Wait()
}

func TestAHeldClustersNodesAreListedLessOftenOnlyWhileOthersWait(t *testing.T) {
	for count, want := range map[int]time.Duration{0: grace / 2, 12: grace * 3 / 2} {
		synctest.Test(t, func(t *testing.T) {
			var others sync.WaitGroup
			defer others.Wait()
			shared := queue.NewShared()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			crowd(ctx, shared, &others, count, queue.Recounting)

			c := newZonedCluster(0, 12)
			p := c.probe(config.NodeLeasesProbe{}, nodelist.Options{Fleet: true, Queue: shared})
			runUntil(ctx, p, Black)
			clear(c.requests)
			runUntil(ctx, p, Up)
			if at := c.requests["nodes"]; len(at) < 2 || (at[1].Sub(at[0])-want).Abs() > grace/4 {
				t.Errorf("beside %d other lists, the nodes were listed at %v, want every %s", count, at, want)
			}
		})
	}
}

// A resettingCluster fails so many of the next requests.
type resettingCluster struct {
	*zonedCluster
	resets atomic.Int32
}

func (c *resettingCluster) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.resets.Add(-1) >= 0 {
		return nil, errors.New("connection reset")
	}
	return c.zonedCluster.RoundTrip(req)
}

func TestTimeInLineIsNotTakenForAnApiserverThatIsAway(t *testing.T) {
	const backlog, attemptsOfOneRead = 9 * time.Second, 12
	for name, failsFirst := range map[string]bool{"a read waits and fails": false, "a read fails and the next would wait": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var others sync.WaitGroup
				defer others.Wait()
				ctx, shared := t.Context(), queue.NewShared()
				c := &resettingCluster{zonedCluster: newZonedCluster(0, 12)}
				spec := config.NodeLeasesProbe{GracePeriod: grace, FailureFraction: 0.6, MinNodes: 2}
				p := NodeLeases(kube.ConnectTo(&rest.Config{Host: "http://127.0.0.1", Transport: c}), spec, LeaseOptions{ReadTimeout: 10 * time.Second, Census: nodelist.Options{Queue: shared}})
				for time.Until(c.stale(8)) > grace/2 {
					time.Sleep(time.Until(p.Probe(ctx).Next))
				}

				if c.resets.Store(attemptsOfOneRead); failsFirst {
					p.Probe(ctx)
				}
				busy, cancel := context.WithCancel(ctx)
				time.AfterFunc(backlog, cancel)
				crowd(busy, shared, &others, 100, queue.Urgent)
				if runUntil(ctx, p, Black); time.Since(c.stale(8)) > backlog+3*time.Second {
					t.Errorf("Black came %s late, behind a backlog of %s", time.Since(c.stale(8)), backlog)
				}
			})
		})
	}
}

func TestUnderABacklogAHoldWaitsForOneListOfLeasesOnly(t *testing.T) {
	inEachPhase(t, 12, func(t *testing.T, c *zonedCluster) {
		var others sync.WaitGroup
		defer others.Wait()
		shared := queue.NewShared()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		crowd(ctx, shared, &others, 6, queue.Counting)

		p := c.probe(config.NodeLeasesProbe{}, nodelist.Options{Fleet: true, Queue: shared})
		runUntil(ctx, p, Black)
		if lists := c.requests["nodes"]; len(c.requests) != 2 || len(lists) > 2 || time.Since(lists[len(lists)-1]) < 5*time.Second {
			t.Errorf("Black at %s after the requests %v", time.Now(), c.requests)
		}
		if p.Probe(ctx); len(c.requests["selfsubjectaccessreviews"]) == 0 {
			t.Error("the look after the hold did not turn to the signing requests")
		}
	})
}

func TestARecountGivesWayToTargetsThatFallDueWithIt(t *testing.T) {
	// The shared line has 32 slots.
	for count, wantRecount := range map[int]bool{0: true, 10: true, 100: false} {
		inEachPhase(t, 12, func(t *testing.T, c *zonedCluster) {
			var others sync.WaitGroup
			defer others.Wait()
			shared := queue.NewShared()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			due := c.holdDue()
			others.Go(func() {
				time.Sleep(time.Until(due) + 5*time.Millisecond)
				crowd(ctx, shared, &others, count, queue.Urgent)
			})

			result := c.until(ctx, Black, config.NodeLeasesProbe{}, nodelist.Options{Fleet: true, Queue: shared})
			wantNow(t, result, due, "of 12 nodes")
			lists := c.requests["nodes"]
			if recounted := !lists[len(lists)-1].Before(due); recounted != wantRecount {
				t.Errorf("beside %d other targets, the nodes were listed at %v for a hold at %s; want a recount: %t", count, lists, due, wantRecount)
			}
		})
	}
}
