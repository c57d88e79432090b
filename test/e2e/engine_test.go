package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

var engineSlowTarget = strings.NewReplacer("interval: 500ms", "interval: 1m", "failureThreshold: 2", "failureThreshold: 1").Replace(coreTarget)

func engineDelayed(delay string) string {
	return strings.Replace(coreHeld("load-balancer", "web"), "scaleDown: {}", "scaleDown: {delay: "+delay+"}", 1)
}

func TestAThawedDaemonLooksBeforeItWrites(t *testing.T) {
	t.Parallel()
	for name, recovered := range map[string]bool{"the outage has ended": true, "the outage goes on": false} {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 3)
			d := r.start(coreTarget + engineDelayed("6s"))
			r.blackOut(d)

			d.Signal(syscall.SIGSTOP)
			if recovered {
				r.balancer.Set(controlplane.Pass)
			}
			harness.Consistently(t, 10*time.Second, r.scaled())
			d.Signal(syscall.SIGCONT)
			d.WaitLog("reason=Stale")
			if recovered {
				d.WaitProbe("prod", "load-balancer", "Up")
				harness.Consistently(t, coreQuiet, r.scaled())
			} else {
				harness.Eventually(t, r.scaled("web 3->0"))
			}
		})
	}
}

func TestAThawedDaemonLooksAlthoughNoProbeIsDue(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.balancer.Set(controlplane.Refuse)
	d := harness.Start(t, r.config(engineSlowTarget+engineDelayed("6s")))
	d.WaitStatus(func(s harness.Status) error {
		return fleetMentions("the message", []string{s.Target("prod").Dependent("web").Message}, "about to hold")
	})

	d.Signal(syscall.SIGSTOP)
	r.balancer.Set(controlplane.Pass)
	harness.Consistently(t, 8*time.Second, r.scaled())
	d.Signal(syscall.SIGCONT)
	harness.Consistently(t, coreQuiet, r.scaled())
	d.WaitLog("reason=Stale")
}

// The outage goes on, so only the end of the term can stop the write.
func TestAThawedLeaderWritesNothingAfterItsTerm(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.balancer.Set(controlplane.Refuse)
	d := harness.Start(t, r.config("leaderElection: {namespace: $NS, name: ours, leaseDuration: 6s, renewDeadline: 5s, retryPeriod: 500ms}"+engineSlowTarget+engineDelayed("6s")))
	d.WaitStatus(func(s harness.Status) error {
		return fleetMentions("the message", []string{s.Target("prod").Dependent("web").Message}, "about to hold")
	})
	holder := func(name string) {
		r.Manifest(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: ours}, spec: {holderIdentity: %q, leaseDurationSeconds: 3600}}`, name)
	}

	d.Signal(syscall.SIGSTOP)
	holder("another")
	harness.Consistently(t, 8*time.Second, r.scaled())
	d.Signal(syscall.SIGCONT)
	d.WaitLog("standing by, since this instance is not the leader: would hold")
	harness.Consistently(t, time.Second, r.scaled())

	holder("")
	harness.Eventually(t, r.scaled("web 3->0"))
}

func TestRenamingATargetLeavesItsBypassAndMarks(t *testing.T) {
	r := newRemedyWebhookRig(t)
	r.Deployment("web", 1)
	const text = remedyWebhooksProbe + remedyBypass + "  zombies: {dependsOn: [admission], namespaces: [$NS]}\n"
	d := r.start(text)
	r.backend.Set(controlplane.WebhookRefuse)
	standing := func(s remedyStatus) bool {
		return s.Zombies.Marked == 1 && r.shownActive(s)
	}
	remedyWait(d, standing)
	writes := len(r.writes())

	d.Reload(strings.Replace(r.config(text), "name: prod", "name: renamed", 1))
	d.WaitProbe("renamed", "admission", "Black")
	remedyWait(d, standing)
	harness.Consistently(t, remedyQuiet, func() error {
		if later := r.writes()[writes:]; len(later) > 0 {
			return fmt.Errorf("the daemon wrote: %v", later)
		}
		return nil
	})

	d.Reload(r.config(remedyWebhooksProbe))
	harness.Eventually(t, r.untouched)
	d.WaitLog("unmarked 1 object")
}

func TestAHoldOutlivesANewNameAndANewAddressAtOnce(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	text := coreTarget + coreHeld("load-balancer", "web")
	d := r.start(text)
	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")

	r.vars["INTERNAL"] = r.Kubeconfig(r.user, r.Proxy().URL)
	d.Reload(r.config(strings.Replace(text, "name: prod", "name: renamed", 1)))
	d.WaitProbe("renamed", "load-balancer", "Black")
	harness.Consistently(t, coreQuiet, r.scaled("web 3->0"))
	r.balancer.Set(controlplane.Pass)
	harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
}

// engineFleet has a target for the namespace, which is found by its Service.
const engineFleet = `
management: {kubeconfig: $INTERNAL}
targets:
- name: fleet
  discover: {services: [database], namespaces: [$NS]}
  interval: 500ms
  probes: [{name: database, endpoints: {service: database}}]
  dependents: [{workload: {kind: Deployment, name: web}, dependsOn: [database], scaleDown: {}, scaleUp: {}}]
`

func TestNothingIsUnclaimedWhileTheTargetsAreUnknown(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.Endpoints("database", 0, 1)
	var search atomic.Pointer[http.HandlerFunc]
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if failure := search.Load(); failure != nil && strings.Contains(request.URL.Query().Get("labelSelector"), " in ") {
			apiserver = failure
		}
		apiserver.ServeHTTP(w, request)
	})
	d := harness.Start(t, r.config(engineFleet))
	harness.Eventually(t, r.scaled("web 3->0"))

	search.Store(new(http.HandlerFunc(coreHang)))
	if result := harness.Run(t, "release", "--config", d.ConfigPath); result.Code != 1 || !strings.Contains(result.Stderr, "has not listed them") || result.Stdout != "" {
		t.Errorf("release exited with %d: %s", result.Code, result.Output())
	}

	search.Store(new(http.HandlerFunc(coreServerError)))
	d.Reload(r.config(strings.Replace(engineFleet, "name: fleet", "name: renamed", 1)))
	d.WaitLog("not all targets are known")
	search.Store(nil)
	d.WaitDependent("renamed/"+r.Namespace, "web", "Held")
	harness.Consistently(t, coreQuiet, r.scaled("web 3->0"))
}

func TestARefusedWriteBacksOff(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	var (
		mended atomic.Bool
		tries  atomic.Int32
	)
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if coreIsWrite(request, "deployments") && !mended.Load() {
			tries.Add(1)
			http.Error(w, "forbidden", http.StatusForbidden)
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	d := r.start(coreTarget + coreHeld("load-balancer", "web"))
	r.blackOut(d)
	// By the thirteenth try the pause has grown to over six seconds.
	const many = 13
	harness.Eventually(t, func() error {
		if tries.Load() < many {
			return errors.New("too few tries")
		}
		return nil
	})
	harness.Consistently(t, coreQuiet, func() error {
		if got := tries.Load(); got > many {
			return fmt.Errorf("%d tries", got)
		}
		return nil
	})
	mended.Store(true)
	harness.Eventually(t, r.scaled("web 3->0"))
}

func TestAccessReviewsThatHangDelayNoReloadAndNoHold(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.Endpoints("database", 1, 0)
	var hanging atomic.Int32
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if strings.HasSuffix(request.URL.Path, "selfsubjectaccessreviews") {
			hanging.Add(1)
			apiserver = http.HandlerFunc(coreHang)
		}
		apiserver.ServeHTTP(w, request)
	})
	// A Service of this name is in this namespace only, so the search can span them all, and share one review.
	everywhere := strings.NewReplacer(", namespaces: [$NS]", "", "services: [database]", "services: [$NS]").Replace(engineFleet)
	r.Endpoints(r.Namespace, 1, 0)
	second := everywhere[strings.Index(everywhere, "- name"):strings.Index(everywhere, "  dependents")] +
		"  dependents: [{workload: {kind: Deployment, name: absent}, dependsOn: [database], scaleDown: {}, scaleUp: {}}]\n"
	d := harness.Start(t, r.config(everywhere+strings.Replace(second, "fleet", "second", 1)))
	d.WaitProbe("second/"+r.Namespace, "database", "Up")

	d.Reload(r.config(everywhere + strings.Replace(second, "fleet", "third", 1)))
	d.WaitProbe("third/"+r.Namespace, "database", "Up")
	r.Endpoints("database", 0, 1)
	r.WaitReplicas("web", 0)
	if hanging.Load() == 0 {
		t.Error("no access review was sent")
	}
}

func TestDebugLoggingShowsEachChangedIntentWithItsInputs(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	d := r.start(coreTarget+coreHeld("load-balancer", "web"), "--log-level=debug")
	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")
	harness.Consistently(t, time.Second, r.scaled("web 3->0"))
	d.WaitLog("want=down")
	lines := d.LogLines("the intent has changed", "want=down")
	if len(lines) != 1 {
		t.Fatalf("the log has %q, want one line", lines)
	}
	coreWantText(t, "the line", lines[0], "dependent=web", "apiserver=Up load-balancer=Black", "leading=true", "maintenance=false")
}
