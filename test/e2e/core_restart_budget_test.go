package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const coreRolledWeb = coreTarget + coreDatabaseProbe + `  dependents:
  - {name: web, workload: {kind: Deployment, namespace: $NS, name: web}, dependsOn: [database], restart: {when: Recovered, cooldown: 1s, budget: 2}}`

func TestAWorkloadCarriesItsBudget(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 1)
	r.Endpoints("database", 1, 0)
	// Each outage meets a new daemon, which shares no state with the one before.
	outage := func() *harness.Daemon {
		d := r.start(coreRolledWeb)
		r.loseDatabase(d)
		r.Endpoints("database", 1, 0)
		return d
	}
	for made := range 2 {
		d := outage()
		harness.Eventually(t, r.rollouts("web", made+1))
		d.Stop()
	}
	hostWaitMessage(outage(), "web", "budget of 2")
	harness.Must(t, r.rollouts("web", 2)())
}

func TestAnUnansweredRolloutIsMadeExactlyOnce(t *testing.T) {
	for _, arrives := range []bool{false, true} {
		t.Run(fmt.Sprint("the first attempt arrives: ", arrives), func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 1)
			r.Endpoints("database", 1, 0)
			var lost atomic.Bool
			r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
				if request.Method != http.MethodPatch || !strings.HasSuffix(request.URL.Path, "/web") || lost.Swap(true) {
					apiserver.ServeHTTP(w, request)
					return
				}
				if arrives {
					apiserver.ServeHTTP(httptest.NewRecorder(), request)
				}
				http.Error(w, "upstream request timeout", http.StatusGatewayTimeout)
			})
			r.loseDatabase(r.start(coreRolledWeb))
			r.Endpoints("database", 1, 0)
			harness.Eventually(t, r.rollouts("web", 1))
			harness.Consistently(t, coreQuiet, r.rollouts("web", 1))
		})
	}
}

// A PodDisruptionBudget counts only ready pods, so no deletion of ours can take from it.
func TestAPodThatTurnsReadyIsNotDeleted(t *testing.T) {
	r := coreParallel(t)
	r.Endpoints("database", 1, 0)
	var recovered atomic.Bool
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if request.Method == http.MethodDelete && !recovered.Swap(true) {
			if _, err := r.SetPodState(request.Context(), r.Namespace, "checkout", controlplane.PodRunning); err != nil {
				t.Error(err)
			}
		}
		apiserver.ServeHTTP(w, request)
	})
	d := r.start(coreTarget + coreDatabaseProbe + "  dependents:\n" + coreCheckoutPods)
	r.loseDatabase(d)
	r.Pod(coreCheckoutPod("checkout", controlplane.PodCrashLooping))
	r.Endpoints("database", 1, 0)
	d.WaitLog("pod " + r.Namespace + "/checkout")
	harness.Consistently(t, coreQuiet/2, r.podsExist("checkout"))

	_, err := r.SetPodState(t.Context(), r.Namespace, "checkout", controlplane.PodCrashLooping)
	harness.Must(t, err)
	r.waitPodGone("checkout")
}

func TestAUnitIsNotRestartedWithNowhereToCountIt(t *testing.T) {
	r := coreParallel(t)
	config := harness.File(t, "blackwatch.yaml", r.config(coreTarget+hostControllerProbes+hostDependents+hostWedgedUnit))
	coreWantText(t, "error", harness.Run(t, "run", "--config", config, "--listen", harness.FreeAddress(t)).Stderr, "give --state-dir")
}
