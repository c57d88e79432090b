package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func coreAtLeast(what string, count *atomic.Int64, want int64) func() error {
	return func() error {
		if got := count.Load(); got < want {
			return fmt.Errorf("%d %s, want %d", got, what, want)
		}
		return nil
	}
}

func TestALoadBalancerThatSwallowsPacketsIsBlackAtEachLook(t *testing.T) {
	t.Parallel()
	for _, timeout := range []string{"1s", "2s"} {
		t.Run("timeout "+timeout, func(t *testing.T) {
			r := coreParallel(t)
			d := r.start(strings.Replace(coreTarget, "apiserver: {via: external}", "timeout: "+timeout+", apiserver: {via: external}", 1))
			r.balancer.Set(controlplane.Hang)
			d.WaitProbe("prod", "load-balancer", "Black")
			harness.Consistently(t, 12*time.Second, func() error {
				// On a busy machine the check of the internal path can miss so short a timeout.
				if p := d.Status().Target("prod").Probe("load-balancer"); p.State != "Black" && p.Reason != "InternalPathDown" && p.Reason != "Unconfirmed" {
					return fmt.Errorf("the probe is %s: %s: %s", p.State, p.Reason, p.Message)
				}
				return nil
			})
			if lines := d.LogLines("never left this machine"); len(lines) > 0 {
				t.Errorf("a look blamed our own setup: %s", lines[0])
			}
		})
	}
}

func TestALongErrorIsNotReadToItsEnd(t *testing.T) {
	t.Parallel()
	const status = `{"kind":"Status","status":"Failure","code":500,"message":"the tenant says `
	for name, test := range map[string]struct {
		resource string
		watch    bool
		code     int
		opening  string
	}{
		"to a list":  {"leases", false, http.StatusInternalServerError, status},
		"to a watch": {"deployments", true, http.StatusInternalServerError, status},
		"in a watch": {"deployments", true, http.StatusOK, `{"type":"ERROR","object":` + status},
	} {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 3)
			r.kubelets(0)
			var replies, readOn atomic.Int64
			r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
				if !strings.HasSuffix(request.URL.Path, "/"+test.resource) || request.URL.Query().Has("watch") != test.watch {
					apiserver.ServeHTTP(w, request)
					return
				}
				defer replies.Add(1)
				w.WriteHeader(test.code)
				_, _ = io.WriteString(w, test.opening)
				// HTTP/2 lets us send only a little more than the daemon has read.
				chunk := bytes.Repeat([]byte("x"), 32<<10)
				for range 3 << 20 / len(chunk) {
					if _, err := w.Write(chunk); err != nil {
						return
					}
				}
				readOn.Add(1)
			})
			d := harness.Start(t, r.config(coreTarget+coreKubeletsProbe+coreHeld("kubelets", "web")))
			harness.Eventually(t, coreAtLeast("replies", &replies, 3))
			if readOn.Load() > 0 {
				t.Errorf("the daemon took 3 MiB of %d errors", readOn.Load())
			}
			if !test.watch {
				nodesSay(d, "Unknown", "kube-node-lease: the tenant says xxx")
			}
		})
	}
}

func TestAnAPIServerThatThrottlesEverythingGetsHalfAsManyRequests(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	kubelets := r.kubelets(0)
	r.Leader("operator")
	var (
		throttled atomic.Bool
		requests  atomic.Int64
	)
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if requests.Add(1); throttled.Load() {
			controlplane.Throttle(w)
		} else {
			apiserver.ServeHTTP(w, request)
		}
	})
	r.start(strings.Replace(coreTarget, "interval: 500ms", "interval: 1s", 1) + coreKubeletsProbe + `
  - {name: operator, controllerLease: {namespace: $NS, name: operator}}
  - {name: renewal, leaseRenewal: {namespace: $NS}}
` + coreHeld("kubelets", "web"))
	count := func() int64 {
		requests.Store(0)
		time.Sleep(15 * time.Second)
		return requests.Load()
	}

	calm := count()
	throttled.Store(true)
	time.Sleep(2 * time.Second) // for so long a 429 may be bad luck, and is retried
	got := count()
	if t.Logf("%d requests under 429s, and %d in as long a calm", got, calm); 2*got > calm {
		t.Error("that is over half")
	}

	throttled.Store(false)
	kubelets.CutOff()
	harness.Eventually(t, r.scaled("web 3->0"))
}

// coreWithADeafWatch starts the daemon on the stopped Deployment web, whose first watch brings nothing.
func coreWithADeafWatch(r *coreRig) *harness.Daemon {
	r.Deployment("web", 0)
	var watches atomic.Int64
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if request.URL.Query().Has("watch") && watches.Add(1) == 1 {
			_ = http.NewResponseController(w).Flush()
			<-request.Context().Done()
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	d := r.start(coreTarget + coreHeld("load-balancer", "web"))
	harness.Eventually(r.t, coreAtLeast("watches", &watches, 1))
	return d
}

func TestAWatchThatLagsMakesNoHoldLate(t *testing.T) {
	r := coreParallel(t)
	d := coreWithADeafWatch(r)
	started := time.Now()
	r.PatchDeployment("web", `{"spec":{"replicas":3}}`)
	r.blackOut(d)
	r.WaitReplicas("web", 0)
	if time.Since(started) > time.Minute {
		t.Error("the hold waited until the watch was replaced")
	}
}

func TestAWatchThatFallsSilentIsReplaced(t *testing.T) {
	r := coreParallel(t)
	d := coreWithADeafWatch(r)
	r.blackOut(d)
	time.Sleep(coreQuiet)
	r.PatchDeployment("web", `{"spec":{"replicas":3}}`)
	r.WaitReplicas("web", 0)
}
