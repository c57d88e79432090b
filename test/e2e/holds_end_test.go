package e2e

import (
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// The tests in this file are about a hold's end: that it has one, and that it stays ended.

func TestAHoldSaysWhenItEnds(t *testing.T) {
	t.Parallel()
	for scaleDown, want := range map[string]time.Duration{"": 2 * time.Hour, "maxHold: 90m": 90 * time.Minute, "maxHold: never": 0} {
		t.Run(scaleDown, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 3)
			d := r.start(holdsConfig(holdsOnWeb, scaleDown))
			r.blackOut(d)
			d.WaitDependent("prod", "it", "Held")
			held := holdsStatusOf(t, d.Status()).Targets[0].Dependents[0]
			if got := max(held.HeldUntil.Sub(held.HeldSince), 0); got != want || held.HeldUntil.IsZero() != (want == 0) {
				t.Errorf("held from %s until %s, want a limit of %s", held.HeldSince, held.HeldUntil, want)
			}
		})
	}
}

func TestMaxHoldFiresThoughOurCredentialHasFailed(t *testing.T) {
	r := hostParallel(t)
	r.Deployment("web", 3)
	r.vars["MANAGEMENT"] = r.Kubeconfig(r.User(controlplane.Everything()), r.URL)
	limited := strings.NewReplacer("scaleDown: {}", "scaleDown: {maxHold: 10s}")
	d := r.run("management: {kubeconfig: $MANAGEMENT}" + coreTarget + hostDependents + limited.Replace(hostHeldWeb+hostHeldPod))
	r.blackOut(d)
	harness.Eventually(t, hostAll(r.parked, r.scaled("web 3->0")))

	harness.Must(t, r.user.Revoke(t.Context()))
	r.balancer.Set(controlplane.Pass)
	d.WaitProbe("prod", "load-balancer", "Unknown")
	harness.Eventually(t, hostAll(r.inPlace, r.scaled("web 3->0", "web 0->3")))
	coreWantText(t, "the message", d.WaitDependent("prod", "web", "Overridden").Message, "maxHold")
}

func TestAHoldPastItsLimitThatCannotBeReadIsAFailure(t *testing.T) {
	r := coreParallel(t)
	r.node("a")
	var refused atomic.Bool
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if refused.Load() {
			http.Error(w, "no", http.StatusUnauthorized)
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	d := r.start(holdsConfig(holdsOnNodes, "maxHold: 6s"))
	r.blackOut(d)
	d.WaitDependent("prod", "it", "Held")
	refused.Store(true)
	holdsWaitMessage(d, "it", "past its maxHold")
	d.WaitDependent("prod", "it", "Failed")
	refused.Store(false)
	harness.Eventually(t, r.nodesPaused(false, "a"))
}

func TestMaxHoldFiresThoughNoDaemonLeads(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	d := r.start("leaderElection: {namespace: $NS, name: ours}" + holdsConfig(holdsOnWeb, "maxHold: 15s"))
	r.blackOut(d)
	d.WaitDependent("prod", "it", "Held")
	r.Manifest(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: ours}, spec: {holderIdentity: gone, leaseDurationSeconds: 3600}}`)
	d.WaitLog("no longer the leader")
	harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
}

// holdsEndings are the two ways in which a hold ends while the outage goes on.
var holdsEndings = map[string]struct {
	scaleDown string
	end       func(*testing.T, *harness.Daemon)
}{
	"release": {"", func(t *testing.T, d *harness.Daemon) { harness.MustRun(t, "release", "--config", d.ConfigPath) }},
	"maxHold": {"maxHold: 4s", func(*testing.T, *harness.Daemon) {}},
}

// allowHoldsAgain ends either sort of override. The next hold lasts, so that a test cannot miss it.
func (r *coreRig) allowHoldsAgain(d *harness.Daemon) {
	r.t.Helper()
	config, err := os.ReadFile(d.ConfigPath)
	harness.Must(r.t, err)
	d.Reload(strings.Replace(string(config), "maxHold: 4s", "", 1))
	d.WaitLog("reloaded the config")
	harness.MustRun(r.t, "release", "--config", d.ConfigPath, "--for", "0")
}

func TestANodeThatJoinsAfterAHoldHasEndedIsNotHeld(t *testing.T) {
	t.Parallel()
	for name, ending := range holdsEndings {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.node("a")
			r.node("b")
			d := r.start(holdsConfig(holdsOnNodes, ending.scaleDown))
			r.blackOut(d)
			harness.Eventually(t, r.nodesPaused(true, "a", "b"))
			ending.end(t, d)
			d.WaitDependent("prod", "it", "Overridden")

			r.node("c")
			harness.Consistently(t, coreQuiet, r.nodesPaused(false, "a", "b", "c"))
			d.Kill()
			r.node("d")
			d.Restart()
			d.WaitProbe("prod", "load-balancer", "Black")
			harness.Consistently(t, coreQuiet, r.nodesPaused(false, "a", "b", "c", "d"))

			r.allowHoldsAgain(d)
			harness.Eventually(t, r.nodesPaused(true, "a", "b", "c", "d"))
		})
	}
}

func TestADeploymentThatIsMadeAgainAfterAHoldHasEndedIsNotHeld(t *testing.T) {
	t.Parallel()
	for name, ending := range holdsEndings {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 3)
			d := r.start(holdsConfig(holdsOnWeb, ending.scaleDown))
			r.blackOut(d)
			r.WaitReplicas("web", 0)
			ending.end(t, d)
			d.WaitDependent("prod", "it", "Overridden")

			harness.Must(t, r.Client.AppsV1().Deployments(r.Namespace).Delete(t.Context(), "web", metav1.DeleteOptions{}))
			d.WaitDependent("prod", "it", "Missing")
			r.Deployment("web", 5)
			harness.Eventually(t, func() error {
				return fleetMentions("the override", []string{r.GetDeployment("web").Annotations["blackwatch.dev/override"]}, name)
			})
			d.Restart()
			d.WaitProbe("prod", "load-balancer", "Black")
			harness.Consistently(t, coreQuiet, r.HasReplicas("web", 5))

			r.allowHoldsAgain(d)
			r.WaitReplicas("web", 0)
		})
	}
}

func TestAnOverrideOutlastsTheReplacementOfAllAnnotations(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	d := r.start(holdsConfig(holdsOnWeb, ""))
	r.blackOut(d)
	r.WaitReplicas("web", 0)
	harness.MustRun(t, "release", "--config", d.ConfigPath)
	d.Kill()
	r.PatchDeployment("web", `{"metadata": {"annotations": null}}`) // as kubectl rollout undo does
	d.Restart()
	d.WaitProbe("prod", "load-balancer", "Black")
	harness.Consistently(t, coreQuiet, r.HasReplicas("web", 3))
	r.allowHoldsAgain(d)
	r.WaitReplicas("web", 0)
}

func TestANodeThatLeftItsSelectorWhileNoDaemonRanIsAnOrphan(t *testing.T) {
	r := coreParallel(t)
	r.node("stays")
	r.node("leaves")
	d := r.start(holdsConfig(holdsOnNodes, ""))
	r.blackOut(d)
	harness.Eventually(t, r.nodesPaused(true, "stays", "leaves"))
	d.Kill()
	r.patchNode("leaves", "admin", `{"metadata": {"labels": {"pool": "other"}}}`)
	d.Restart()
	holdsWaitOrphans(t, d, "annotation "+holdsKey+" on Node "+r.nodeName("leaves"))

	r.restore(d)
	harness.Eventually(t, r.nodesPaused(false, "stays"))
	coreWantText(t, "the output", harness.MustRun(t, "release", "--config", d.ConfigPath).Stdout, r.nodeName("leaves")+": released")
	harness.Must(t, remedyDiff(nil, r.getNode("leaves").Annotations))
	holdsWaitOrphans(t, d)
}

func TestAnEntryThatLeftTheConfigWhileNoDaemonRanIsFoundWhateverItsKind(t *testing.T) {
	t.Parallel()
	const settings = "field: {object: {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: settings}, path: data.mode, value: stop}"
	for name, test := range map[string]struct {
		scaleDown string
		release   bool
	}{"and release ends it": {"", true}, "and its maxHold ends it": {"maxHold: 12s", false}} {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.Manifest("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: run}}")
			mode := recipeField{"configmaps.v1.", r.Namespace, []string{"data", "mode"}, "stop", "run"}
			d := r.start(holdsConfig(settings, test.scaleDown))
			r.blackOut(d)
			harness.Eventually(t, recipeFieldsAre(t, r.Cluster, true, mode))
			d.Kill()
			harness.ReplaceFile(t, d.ConfigPath, r.config(coreTarget))
			d.Restart()
			if test.release {
				holdsWaitOrphans(t, d, "field data.mode on ConfigMap "+r.Namespace+"/settings")
				harness.Must(t, recipeFieldsAre(t, r.Cluster, true, mode)())
				harness.MustRun(t, "release", "--config", d.ConfigPath)
			}
			harness.Eventually(t, recipeFieldsAre(t, r.Cluster, false, mode))
			holdsWaitOrphans(t, d)
		})
	}
}

func TestTheSearchForOrphansIsRefusedNothing(t *testing.T) {
	r := coreParallel(t)
	r.node("a")
	r.user = r.User(controlplane.Allow("", controlplane.Rule("list patch", "", "nodes"), controlplane.Rule("get", "", "nodes")))
	r.vars["INTERNAL"], r.vars["EXTERNAL"] = r.Kubeconfig(r.user, r.URL), r.Kubeconfig(r.user, r.balancer.URL)
	d := r.start(holdsConfig(holdsOnNodes, ""))
	r.blackOut(d)
	harness.Eventually(t, r.nodesPaused(true, "a"))
	d.Kill()
	harness.ReplaceFile(t, d.ConfigPath, r.config(coreTarget))
	d.Restart()
	holdsWaitOrphans(t, d, "annotation "+holdsKey+" on Node "+r.nodeName("a"))
	for _, refused := range r.Audit(r.user, func(q controlplane.Request) bool { return q.Refused() && q.Verb == "list" }) {
		t.Errorf("refused: %s", refused)
	}
}
