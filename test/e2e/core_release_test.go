package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestReleaseLetsGoAndTheDaemonDoesNotHoldAgain(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.Deployment("other", 2)
	d := r.start(coreTarget + coreHeld("load-balancer", "web", "other"))
	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")
	d.WaitDependent("prod", "other", "Held")

	result := harness.MustRun(t, "release", "--config", d.ConfigPath, "--target", "prod", "--dependent", "web")
	coreWantText(t, "output", result.Output(), "web")
	harness.Must(t, r.released("web", 3)())
	d.WaitDependent("prod", "web", "Overridden")

	d.Restart()
	d.WaitProbe("prod", "load-balancer", "Black")
	d.WaitDependent("prod", "web", "Overridden")
	harness.Consistently(t, coreQuiet, r.released("web", 3))
	harness.Must(t, r.HasReplicas("other", 0)())
}

func TestReleaseLastsOnlyAsLongAsAsked(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	d := r.start(coreTarget + coreHeld("load-balancer", "web"))
	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")

	asked := time.Now()
	harness.MustRun(t, "release", "--config", d.ConfigPath, "--for", "5s")
	harness.Eventually(t, r.scaled("web 3->0", "web 0->3", "web 3->0"))
	// The record keeps whole seconds.
	if free := r.Workloads().Scalings()[2].Time.Sub(asked); free < 4*time.Second {
		t.Errorf("held again after %s, want 5s", free)
	}
	r.restore(d)
	harness.Eventually(t, r.released("web", 3))
}

func TestReleaseForZeroWithNoDaemonLeavesNoTrace(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.Deployment("stopped", 0)
	d := r.start(coreTarget + coreHeld("load-balancer", "web", "stopped"))
	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")
	d.Stop()

	output := harness.MustRun(t, "release", "--config", d.ConfigPath, "--for", "0").Stdout
	coreWantText(t, "the output", output, "web: released; may be held again")
	for name, want := range map[string]int32{"web": 3, "stopped": 0} {
		if got := r.GetDeployment(name); *got.Spec.Replicas != want || len(got.Annotations) > 0 {
			t.Errorf("%s has %d replicas and annotations %v, want %d and none", name, *got.Spec.Replicas, got.Annotations, want)
		}
	}
}

func TestReleaseRefusesANameThatIsNotInTheConfig(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	config := harness.File(t, "blackwatch.yaml", r.config(coreTarget+coreHeld("load-balancer", "web")))
	for _, flag := range []string{"--target", "--dependent"} {
		result := harness.Run(t, "release", "--config", config, flag, "nonesuch")
		if result.Code == 0 {
			t.Errorf("release %s nonesuch succeeded: %s", flag, result.Output())
		}
		coreWantText(t, "error", result.Stderr, "nonesuch")
	}
	if annotations := r.GetDeployment("web").Annotations; len(annotations) > 0 {
		t.Errorf("annotations = %v, want none", annotations)
	}
}

func TestMaxHoldLetsGoUntilTheProbeHasBeenUp(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	d := r.start(coreTarget + `
  dependents:
  - {workload: {kind: Deployment, namespace: $NS, name: web}, dependsOn: [load-balancer], scaleDown: {maxHold: 5s}, scaleUp: {}}`)
	broken := time.Now()
	r.blackOut(d)
	harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
	// The record keeps whole seconds.
	if held := r.Workloads().Scalings()[1].Time.Sub(broken); held < 4*time.Second {
		t.Errorf("let go after %s, want 5s", held)
	}
	coreWantText(t, "message", d.WaitDependent("prod", "web", "Overridden").Message, "maxHold")

	d.Restart()
	d.WaitProbe("prod", "load-balancer", "Black")
	harness.Consistently(t, coreQuiet, r.scaled("web 3->0", "web 0->3"))

	r.restore(d)
	d.WaitDependent("prod", "web", "Normal")
	r.blackOut(d)
	harness.Eventually(t, r.scaled("web 3->0", "web 0->3", "web 3->0", "web 0->3"))
}

func TestDependentsThatShareAnObjectKeepTheirOwnRecords(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	const web = "{apiVersion: apps/v1, kind: Deployment, namespace: $NS, name: web}"
	d := r.start(coreTarget + `
  dependents:
  - {name: brief, annotation: {object: ` + web + `, key: example.com/brief}, dependsOn: [load-balancer], scaleDown: {maxHold: 3s}, scaleUp: {}}
  - {name: lasting, annotation: {object: ` + web + `, key: example.com/lasting}, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}}
  - {name: calm, annotation: {object: ` + web + `, key: example.com/calm}, dependsOn: [apiserver], scaleDown: {}, scaleUp: {}}
  - {name: scaled, workload: ` + web + `, dependsOn: [apiserver], scaleDown: {}, scaleUp: {}}`)
	paused := func(want ...string) func() error {
		return func() error {
			var got []string
			for key := range r.GetDeployment("web").Annotations {
				if name, ours := strings.CutPrefix(key, "example.com/"); ours {
					got = append(got, name)
				}
			}
			if !slices.Equal(got, want) {
				return fmt.Errorf("annotated by %v, want %v", got, want)
			}
			return nil
		}
	}

	r.blackOut(d)
	d.WaitDependent("prod", "brief", "Overridden")
	// A restart makes the dependents that are Up look again, and they must not take the override for their own.
	d.Restart()
	d.WaitProbe("prod", "load-balancer", "Black")
	harness.Consistently(t, coreQuiet, paused("lasting"))

	harness.MustRun(t, "release", "--config", d.ConfigPath, "--dependent", "calm", "--for", "1s")
	harness.Consistently(t, coreQuiet, paused("lasting"))

	r.restore(d)
	harness.Eventually(t, paused())
	d.Stop()
	harness.MustRun(t, "release", "--config", d.ConfigPath, "--for", "0")
	if annotations := r.GetDeployment("web").Annotations; len(annotations) > 0 {
		t.Errorf("annotations = %v, want none", annotations)
	}
	harness.Must(t, r.scaled()())
}
