package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/released"
)

func TestTheReleasesConfigsLoad(t *testing.T) {
	t.Parallel()
	for _, release := range released.All {
		paths, err := filepath.Glob(release.Path(t, "deploy/examples/*.yaml"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no examples: %v", err)
		}
		for _, path := range append(paths, release.Path(t, "deploy/systemd/config.yaml")) {
			args := []string{"validate", "--config", path}
			want, got := harness.Command{Path: release.Binary(t), Args: args}.Run(t), harness.MustRun(t, args...)
			if got.Stdout != want.Stdout {
				t.Errorf("got %q, want %q", got.Stdout, want.Stdout)
			}
		}
	}
}

// A handover replaces one binary by the other, with the same config and state directory.
type handover struct {
	t                *testing.T
	from, to         string
	config, stateDir string
}

// compatUpgrades runs a test as an upgrade from each release that brought a format of its own.
func compatUpgrades(t *testing.T, test func(*testing.T, *handover)) {
	t.Parallel()
	for _, release := range released.All {
		t.Run("from "+string(release[:7]), func(t *testing.T) {
			test(t, &handover{t: t, from: release.Binary(t), to: harness.Binary(t), stateDir: t.TempDir()})
		})
	}
}

func (h *handover) use(config string) { h.config = harness.File(h.t, "blackwatch.yaml", config) }

func (h *handover) start(binary string) *harness.Daemon {
	h.t.Helper()
	address := harness.FreeAddress(h.t)
	return harness.Command{Path: binary, Args: []string{"run", "--config", h.config, "--listen", address, "--state-dir", h.stateDir}}.Start(h.t, address)
}

func (h *handover) release(binary string, args ...string) {
	h.t.Helper()
	args = append([]string{"release", "--config", h.config, "--state-dir", h.stateDir}, args...)
	if result := (harness.Command{Path: binary, Args: args}).Run(h.t); result.Code != 0 {
		h.t.Fatalf("release: exit code %d\n%s", result.Code, result.Output())
	}
}

// A compatRig has a dependent of each sort that can be held.
type compatRig struct {
	*hostRig
	handover *handover
}

var compatDependents = []string{"web", "pod", "goats", "settings"}

func newCompatRig(t *testing.T, h *handover) *compatRig {
	r := hostParallel(t)
	r.stateDir, r.vars["GROUP"] = h.stateDir, r.Namespace+".example.com"
	r.Deployment("web", 3)
	r.herd(r.vars["GROUP"])
	r.Manifest(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, annotations: {example.com/paused: never}}}`)
	h.use(r.config(coreTarget + hostDependents + hostHeldWeb + hostHeldPod + `
  - {workload: {apiVersion: $GROUP/v1, kind: Herd, namespace: $NS, name: goats}, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {timeout: 1s}}
  - annotation: {object: {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: settings}, key: example.com/paused, value: now}
    dependsOn: [load-balancer]
    scaleDown: {}
    scaleUp: {}`))
	return &compatRig{hostRig: r, handover: h}
}

// subjectsAre returns a check of the two counts and the annotation, and of whether any record is left beside them.
func (r *compatRig) subjectsAre(want string, recorded bool) func() error {
	t := r.t
	return func() error {
		herds, err := r.Resource(t.Context(), (&metav1.TypeMeta{APIVersion: r.vars["GROUP"] + "/v1", Kind: "Herd"}).GroupVersionKind(), r.Namespace)
		harness.Must(t, err)
		herd, err := herds.Get(t.Context(), "goats", metav1.GetOptions{})
		harness.Must(t, err)
		settings, err := r.Client.CoreV1().ConfigMaps(r.Namespace).Get(t.Context(), "settings", metav1.GetOptions{})
		harness.Must(t, err)
		web := r.GetDeployment("web")
		size, _, _ := unstructured.NestedInt64(herd.Object, "spec", "size")
		records := fmt.Sprint(web.Annotations, herd.GetAnnotations(), settings.Annotations, r.records())
		got := fmt.Sprintf("%d %d %s", *web.Spec.Replicas, size, settings.Annotations["example.com/paused"])
		if got != want || (records != "map[] map[] map[example.com/paused:never] []") != recorded {
			return fmt.Errorf("the subjects are %q with records %s, want %q, recorded: %t", got, records, want, recorded)
		}
		return nil
	}
}

func (r *compatRig) held() error { return errors.Join(r.subjectsAre("0 0 now", true)(), r.parked()) }

func (r *compatRig) putBack(recorded bool) func() error {
	return hostAll(r.subjectsAre("3 7 never", recorded), r.inPlace)
}

// hold has the first binary hold everything, and kills it.
func (r *compatRig) hold() {
	d := r.handover.start(r.handover.from)
	coreWaitAllUp(d)
	r.blackOut(d)
	compatWaitAll(d, "Held")
	d.Kill()
}

func compatWaitAll(d *harness.Daemon, state string) {
	for _, name := range compatDependents {
		d.WaitDependent("prod", name, state)
	}
}

func TestHoldsSurviveAnUpgrade(t *testing.T) {
	compatUpgrades(t, func(t *testing.T, h *handover) {
		r := newCompatRig(t, h)
		r.hold()
		d := h.start(h.to)
		d.WaitProbe("prod", "load-balancer", "Black")
		compatWaitAll(d, "Held")
		harness.Consistently(t, coreQuiet, r.held)
		r.restore(d)
		harness.Eventually(t, r.putBack(false))
		harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
	})
}

func TestReleaseUndoesTheHoldsOfAnEarlierRelease(t *testing.T) {
	compatUpgrades(t, func(t *testing.T, h *handover) {
		r := newCompatRig(t, h)
		r.hold()
		h.release(h.to, "--for", "0")
		harness.Must(t, r.putBack(false)())
	})
}

func TestReleaseWithNoConfigUndoesTheHoldsOfAnEarlierRelease(t *testing.T) {
	compatUpgrades(t, func(t *testing.T, h *handover) {
		r := newCompatRig(t, h)
		r.hold()
		// Other tests break APIs of the shared control plane, so the search may be incomplete, and the exit code say so.
		harness.Run(t, "release", "--kubeconfig", r.vars["INTERNAL"], "--namespace", r.Namespace, "--state-dir", h.stateDir, "--for", "0")
		harness.Must(t, r.putBack(false)())
	})
}

func TestOverridesSurviveAnUpgrade(t *testing.T) {
	compatUpgrades(t, func(t *testing.T, h *handover) {
		r := newCompatRig(t, h)
		r.hold()
		h.release(h.from, "--for", "1h")
		d := h.start(h.to)
		d.WaitProbe("prod", "load-balancer", "Black")
		compatWaitAll(d, "Overridden")
		harness.Consistently(t, coreQuiet, r.putBack(true))
		h.release(h.to, "--for", "0")
		harness.Eventually(t, r.held)
		r.restore(d)
		harness.Eventually(t, r.putBack(false))
	})
}

func TestAnEndedMaxHoldSurvivesAnUpgrade(t *testing.T) {
	compatUpgrades(t, func(t *testing.T, h *handover) {
		r := coreParallel(t)
		r.Deployment("web", 3)
		h.use(r.config(coreTarget + strings.Replace(coreHeld("load-balancer", "web"), "scaleDown: {}", "scaleDown: {maxHold: 2s}", 1)))
		d := h.start(h.from)
		r.blackOut(d)
		d.WaitDependent("prod", "web", "Overridden")
		d.Kill()
		d = h.start(h.to)
		d.WaitProbe("prod", "load-balancer", "Black")
		d.WaitDependent("prod", "web", "Overridden")
		harness.Consistently(t, coreQuiet, r.released("web", 3))
		r.restore(d)
		harness.Eventually(t, func() error { return remedyDiff(nil, r.GetDeployment("web").Annotations) })
	})
}

func TestTheRestartLedgerSurvivesAnUpgrade(t *testing.T) {
	compatUpgrades(t, func(t *testing.T, h *handover) {
		r := coreParallel(t)
		loop := func(name string) {
			r.Pod(controlplane.Pod{Name: name, Labels: map[string]string{"app": "client"}, Owner: "client", State: controlplane.PodCrashLooping})
		}
		h.use(r.config(coreTarget + `
  dependents:
  - {name: clients, pods: {namespace: $NS, selectors: [{matchLabels: {app: client}}]}, dependsOn: [load-balancer], restart: {when: Recovered, cooldown: 1h}}`))
		loop("first")
		d := h.start(h.from)
		r.blackOut(d)
		r.restore(d)
		r.waitPodGone("first")
		d.Kill()

		loop("second")
		d = h.start(h.to)
		r.blackOut(d)
		r.restore(d)
		hostWaitMessage(d, "clients", "cooldown")
		harness.Must(t, r.podsExist("second")())
	})
}

func TestZombieMarksSurviveAnUpgrade(t *testing.T) {
	compatUpgrades(t, func(t *testing.T, h *handover) {
		r, controller := remedyZombieRig(t)
		before := r.conditions()
		h.use(r.config(remedyZombies))
		d := h.start(h.from)
		controller.Pause()
		harness.Eventually(t, r.marks(4))
		d.Kill()
		d = h.start(h.to)
		remedyWait(d, func(s remedyStatus) bool { return s.Zombies.Marked == 4 })
		harness.Consistently(t, remedyQuiet, r.marks(4))
		controller.Resume()
		harness.Eventually(t, r.conditionsAre(before))
	})
}

func TestABypassSurvivesAnUpgrade(t *testing.T) {
	compatUpgrades(t, func(t *testing.T, h *handover) {
		r := newRemedyWebhookRig(t)
		h.use(r.config(remedyRenewalProbe + remedyBypass))
		d := h.start(h.from)
		d.WaitProbe("prod", "renewal", "Up")
		r.backend.Set(controlplane.WebhookRefuse)
		harness.Eventually(t, r.bypassed)
		d.Kill()
		d = h.start(h.to)
		remedyWait(d, r.shownActive)
		harness.Consistently(t, remedyQuiet, r.bypassed)
		r.backend.Set(controlplane.WebhookAllow)
		harness.Eventually(t, r.untouched)
	})
}
