package e2e

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A coreFault returns what answers a request in the apiserver's place, or nil. Connections are numbered from 0,
// and fresh is set on one that was opened after the kubelets were cut off.
type coreFault func(request *http.Request, connection int, fresh bool) http.HandlerFunc

func coreReset(http.ResponseWriter, *http.Request)        { panic(http.ErrAbortHandler) }
func coreHang(_ http.ResponseWriter, r *http.Request)     { <-r.Context().Done() }
func coreThrottle(w http.ResponseWriter, _ *http.Request) { controlplane.Throttle(w) }
func coreServerError(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "[-]shutdown failed: reason withheld", http.StatusInternalServerError)
}

// coreFirstOfEach fails the first request of each method and path, the hold among them.
func coreFirstOfEach(failure http.HandlerFunc) coreFault {
	seen := map[string]bool{}
	return func(r *http.Request, _ int, _ bool) http.HandlerFunc {
		if key := r.Method + r.URL.Path; !seen[key] {
			seen[key] = true
			return failure
		}
		return nil
	}
}

func coreWhen(failure http.HandlerFunc, when func(request *http.Request, connection int, fresh bool) bool) coreFault {
	return func(r *http.Request, connection int, fresh bool) http.HandlerFunc {
		if when(r, connection, fresh) {
			return failure
		}
		return nil
	}
}

func TestAHoldIsInTime(t *testing.T) {
	t.Parallel()
	const grace = 24 * time.Second
	random := rand.New(rand.NewPCG(1, 1))
	for name, fault := range map[string]coreFault{
		"a reset":           coreFirstOfEach(coreReset),
		"no answer":         coreFirstOfEach(coreHang),
		"a 429":             coreFirstOfEach(coreThrottle),
		"a 500":             coreFirstOfEach(coreServerError),
		"a dead connection": coreWhen(coreHang, func(_ *http.Request, _ int, fresh bool) bool { return !fresh }),
		"readyz fails":      coreWhen(coreServerError, func(r *http.Request, _ int, _ bool) bool { return r.URL.Path == "/readyz" }),
		"one bad of three":  coreWhen(coreHang, func(_ *http.Request, connection int, fresh bool) bool { return !fresh || connection%3 == 0 }),
		"a third fail":      coreWhen(coreServerError, func(*http.Request, int, bool) bool { return random.IntN(3) == 0 }),
	} {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 3)
			kubelets := r.kubelets(0)
			var (
				mu          sync.Mutex
				connections = map[string]int{}
				openAtCut   int // zero until then
			)
			r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
				mu.Lock()
				if _, known := connections[request.RemoteAddr]; !known {
					connections[request.RemoteAddr] = len(connections)
				}
				if number := connections[request.RemoteAddr]; openAtCut > 0 {
					if failure := fault(request, number, number >= openAtCut); failure != nil {
						apiserver = failure
					}
				}
				mu.Unlock()
				apiserver.ServeHTTP(w, request)
			})
			r.start(coreTarget + strings.Replace(coreKubeletsProbe, "8s", grace.String(), 1) + coreHeld("kubelets", "web"))

			mu.Lock()
			openAtCut = len(connections)
			mu.Unlock()
			kubelets.CutOff()
			harness.Eventually(t, r.scaled("web 3->0"))
			held := r.Workloads().Scalings()[0].Time
			if early := kubelets.SilentSince(0.6).Add(grace * 3 / 4).Sub(held); early > time.Second {
				t.Errorf("held %s before the threshold", early)
			}
			if late := held.Sub(kubelets.SilentSince(0).Add(grace)); late >= 0 {
				t.Errorf("held %s after the grace period ended", late)
			}
		})
	}
}

func TestAShortBurstOf429sWithALongRetryAfterLeavesAHoldInTime(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	kubelets := r.kubelets(0)
	const gracePeriod = 40 * time.Second
	var cutAt atomic.Pointer[time.Time]
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		at := cutAt.Load()
		if inBurst := at != nil && time.Since(*at) > 21*time.Second && time.Since(*at) < 25*time.Second; inBurst && strings.HasSuffix(request.URL.Path, "/leases") {
			w.Header().Set("Retry-After", "16")
			http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	r.start(coreTarget + strings.Replace(coreKubeletsProbe, "8s", gracePeriod.String(), 1) + coreHeld("kubelets", "web"))
	kubelets.CutOff()
	cutAt.Store(new(time.Now()))
	harness.Eventually(t, r.scaled("web 3->0"))
	if took := r.Workloads().Scalings()[0].Time.Sub(*cutAt.Load()); took >= gracePeriod {
		t.Errorf("held after %s, when the nodes would be NotReady", took)
	}
}
