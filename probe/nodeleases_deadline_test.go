package probe

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

const (
	grace  = 40 * time.Second
	phases = 200
)

// A requestFault answers a request in the apiserver's place, or returns nothing to let it pass.
type requestFault func(*http.Request) (*http.Response, error)

func reset(*http.Request) (*http.Response, error) { return nil, errors.New("connection reset by peer") }

func hang(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func refuseWith(code int) requestFault {
	return func(*http.Request) (*http.Response, error) {
		reply := httptest.NewRecorder()
		reply.WriteHeader(code)
		return reply.Result(), nil
	}
}

// A faultyPath leads to kubelets, and meets the fault that pick returns for each request, if any.
type faultyPath struct {
	kubelets
	mu       sync.Mutex
	pick     func() requestFault
	requests int
}

func (*faultyPath) CloseIdleConnections() {}

func (p *faultyPath) RoundTrip(req *http.Request) (*http.Response, error) {
	p.mu.Lock()
	f := p.pick()
	p.requests++
	p.mu.Unlock()
	if f != nil {
		if resp, err := f(req); resp != nil || err != nil {
			return resp, err
		}
	}
	return p.kubelets.RoundTrip(req)
}

// firstBlack runs a probe as the daemon does, and returns zero if it is not Black before the end.
func (p *faultyPath) firstBlack(ctx context.Context, end time.Time) time.Time {
	spec := config.NodeLeasesProbe{GracePeriod: grace, FailureFraction: 0.6, MinNodes: 2}
	nodes := NodeLeases(kube.ConnectTo(&rest.Config{Host: "http://127.0.0.1", Transport: p}), spec, LeaseOptions{ReadTimeout: 10 * time.Second})
	for time.Now().Before(end) {
		result := nodes.Probe(ctx)
		if result.State == Black {
			return time.Now()
		}
		time.Sleep(max(time.Until(result.Next), 20*time.Millisecond))
	}
	return time.Time{}
}

func between(random *rand.Rand, from, to time.Duration) time.Duration {
	return from + time.Duration(random.Int64N(int64(to-from)))
}

func TestBlackBeatsTheGracePeriodWhateverBefallsOurRequests(t *testing.T) {
	type faults func(random *rand.Rand, cutOff time.Time) func() requestFault
	once := func(f requestFault) faults {
		return func(random *rand.Rand, cutOff time.Time) func() requestFault {
			at, spent := cutOff.Add(between(random, 0, 26*time.Second)), false
			return func() requestFault {
				if spent || time.Now().Before(at) {
					return nil
				}
				spent = true
				return f
			}
		}
	}
	aThird := func(kinds ...requestFault) faults {
		return func(random *rand.Rand, _ time.Time) func() requestFault {
			return func() requestFault {
				if random.IntN(3) > 0 {
					return nil
				}
				return kinds[random.IntN(len(kinds))]
			}
		}
	}
	for name, faults := range map[string]faults{
		"none":              once(nil),
		"a reset":           once(reset),
		"a dead connection": once(hang),
		"a 429":             once(refuseWith(http.StatusTooManyRequests)),
		"a 500":             once(refuseWith(http.StatusInternalServerError)),
		"a third get a 429": aThird(refuseWith(http.StatusTooManyRequests)),
		"429s until the last renewals": func(random *rand.Rand, cutOff time.Time) func() requestFault {
			return during(cutOff.Add(-between(random, 15*time.Second, time.Minute)), cutOff.Add(-renewalPeriod), refuseWith(http.StatusTooManyRequests))
		},
		"a third hang":         aThird(hang),
		"a third fail somehow": aThird(reset, hang, refuseWith(http.StatusTooManyRequests), refuseWith(http.StatusBadGateway)),
		"away for two seconds": func(random *rand.Rand, cutOff time.Time) func() requestFault {
			from := cutOff.Add(between(random, 0, 26*time.Second))
			return during(from, from.Add(2*time.Second), reset)
		},
	} {
		t.Run(name, func(t *testing.T) {
			var margins []time.Duration
			for phase := range uint64(phases) {
				synctest.Test(t, func(t *testing.T) {
					random := rand.New(rand.NewPCG(phase, 1))
					cutOff := time.Now().Add(between(random, time.Minute, 2*time.Minute))
					oldest := cutOff.Add(-between(random, 9*time.Second, renewalPeriod))
					path := &faultyPath{pick: faults(random, cutOff)}
					for i := range 10 {
						path.kubelets = append(path.kubelets, kubelet{fmt.Sprint("node-", i), oldest.Add(time.Duration(i) * time.Second), cutOff.Add(time.Hour)})
					}
					black := path.firstBlack(t.Context(), cutOff.Add(2*grace))
					if threshold := path.kubelets[5].cutOff.Add(grace * 3 / 4).Truncate(time.Microsecond); black.Before(threshold) || !black.Before(oldest.Add(grace)) {
						t.Errorf("phase %d: Black %s after the threshold, want from 0s to under %s", phase, black.Sub(threshold), oldest.Add(grace).Sub(threshold))
					}
					margins = append(margins, oldest.Add(grace).Sub(black))
				})
			}
			slices.Sort(margins)
			t.Logf("before the deadline by %s at the median, and %s at worst", margins[phases/2], margins[0])
		})
	}
}

func during(from, to time.Time, f requestFault) func() requestFault {
	return func() requestFault {
		if now := time.Now(); now.Before(from) || !now.Before(to) {
			return nil
		}
		return f
	}
}

// retryAfter returns when a kubelet whose renewal is due renews, if the apiserver is back at the given time.
func retryAfter(due, back time.Time) time.Time {
	for pause := 200 * time.Millisecond; due.Before(back); pause = min(2*pause, 7*time.Second) {
		due = due.Add(pause)
	}
	return due
}

func TestAnAPIServerThatIsAwayIsNoOutageOfTheKubelets(t *testing.T) {
	for _, seconds := range []int{1, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 45, 180} {
		for phase := range uint64(phases) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(phase, 2))
				from := time.Now().Add(between(random, time.Minute, 2*time.Minute))
				to := from.Add(time.Duration(seconds) * time.Second)
				path := &faultyPath{pick: during(from, to, []requestFault{reset, hang, refuseWith(http.StatusServiceUnavailable)}[phase%3])}
				// Kubelets that were started together renew together.
				spread := []time.Duration{time.Millisecond, renewalPeriod}[phase%2]
				first := between(random, 0, renewalPeriod)
				for i := range 2 + random.IntN(8) {
					last := from.Add(-(first + between(random, 0, spread)) % renewalPeriod)
					path.kubelets = append(path.kubelets, kubelet{fmt.Sprint("node-", i), last, retryAfter(last.Add(renewalPeriod), to)})
				}
				if black := path.firstBlack(t.Context(), to.Add(2*grace)); !black.IsZero() {
					t.Errorf("away for %d s, phase %d: Black %s after its return", seconds, phase, black.Sub(to))
				}
			})
		}
	}
}

func TestKubeletsThatStayAwayAfterAnOutageOfTheAPIServerAreBlackInTime(t *testing.T) {
	for phase := range uint64(phases) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(phase, 3))
			from := time.Now().Add(time.Minute)
			to := from.Add(between(random, time.Minute, 5*time.Minute))
			path := &faultyPath{pick: during(from, to, reset), kubelets: kubelets{{"a", from, to.Add(time.Hour)}, {"b", from, to.Add(time.Hour)}}}
			// kube-controller-manager starts every grace period afresh.
			if after := path.firstBlack(t.Context(), to.Add(2*grace)).Sub(to); after < grace*3/4 || after >= grace {
				t.Errorf("phase %d: Black %s after its return", phase, after)
			}
		})
	}
}

func TestSlowRepliesOnlyDelayBlack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slow = 6 * time.Second
		cutOff := time.Now().Add(time.Minute)
		path := &faultyPath{kubelets: kubelets{{"a", cutOff, cutOff.Add(time.Hour)}, {"b", cutOff, cutOff.Add(time.Hour)}}}
		path.pick = func() requestFault {
			return func(req *http.Request) (*http.Response, error) {
				select {
				case <-time.After(slow):
				case <-req.Context().Done():
				}
				return nil, req.Context().Err()
			}
		}
		if late := path.firstBlack(t.Context(), cutOff.Add(3*grace)).Sub(cutOff.Add(grace * 3 / 4)); late < 0 || late > 2*slow {
			t.Errorf("Black %s after the threshold, want within the two lists that it takes", late)
		}
	})
}

func TestAHealthyClusterCostsAboutThreeRequestsAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := &faultyPath{pick: func() requestFault { return nil }}
		for i := range 50 {
			never := time.Now().Add(30*time.Minute + time.Duration(i)*renewalPeriod/50)
			path.kubelets = append(path.kubelets, kubelet{fmt.Sprint("node-", i), never, never})
		}
		path.firstBlack(t.Context(), time.Now().Add(20*time.Minute))
		if perMinute := float64(path.requests) / 20; perMinute > 3.3 {
			t.Errorf("%.2f requests a minute", perMinute)
		}
	})
}

// The second kubelet renewed so late that the deciding read is sent at the first one's deadline.
func TestABlipAtTheDeadlineCostsNoMoreThanItsLength(t *testing.T) {
	for name, fault := range map[string]requestFault{"reset": reset, "hang": hang} {
		for length := time.Second; length < grace/4; length += 500 * time.Millisecond {
			synctest.Test(t, func(t *testing.T) {
				first := time.Now().Add(time.Minute)
				from := first.Add(grace - 2100*time.Millisecond)
				path := &faultyPath{pick: during(from, from.Add(length), fault)}
				path.kubelets = kubelets{{"a", first, first.Add(time.Hour)}, {"b", first.Add(renewalPeriod), first.Add(time.Hour)}}
				if after := path.firstBlack(t.Context(), first.Add(3*grace)).Sub(from.Add(length)); after < 0 || after > 3*time.Second {
					t.Errorf("%s for %s: Black %s after the blip", name, length, after)
				}
			})
		}
	}
}

// The second kubelet renews just before the cut, when the first is about to.
func TestBlackBeatsTheGracePeriodWhateverThePhases(t *testing.T) {
	for apart := time.Duration(0); apart <= renewalPeriod+400*time.Millisecond; apart += 200 * time.Millisecond {
		for start := time.Duration(0); start < 20*time.Second; start += 3 * time.Second {
			synctest.Test(t, func(t *testing.T) {
				first := time.Now().Add(time.Minute + start)
				path := &faultyPath{pick: func() requestFault { return nil }}
				path.kubelets = kubelets{{"a", first, first.Add(time.Hour)}, {"b", first.Add(apart), first.Add(time.Hour)}}
				got, want := path.firstBlack(t.Context(), first.Add(2*grace)).Sub(first), min(apart+grace*3/4, grace-2*time.Second)
				if got < want || got > want+100*time.Millisecond {
					t.Errorf("renewals %s apart: Black after %s, want %s", apart, got, want)
				}
			})
		}
	}
}
