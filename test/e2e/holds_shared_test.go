package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// The tests in this file are about several holders of one object.

// holdsRollCall outlasts a roll call that nobody answers.
const holdsRollCall = 10 * time.Second

// twin returns the same cluster behind a load balancer of its own.
func (r *coreRig) twin() *coreRig {
	twin := newCoreRig(r.t, r.Cluster)
	twin.vars["INTERNAL"] = r.vars["INTERNAL"]
	return twin
}

func TestADaemonLeavesAnothersLiveHoldAndEndsADeadOnes(t *testing.T) {
	sick := coreParallel(t)
	well := sick.twin()
	sick.Deployment("web", 3)
	holder, other := sick.start(holdsConfig(holdsOnWeb, "")), well.start(holdsConfig(holdsOnWeb, ""))
	sick.blackOut(holder)
	holdsWaitMessage(other, "it", "may still need the hold")
	harness.Consistently(t, holdsRollCall, sick.scaled("web 3->0"))

	holder.Kill()
	other.Restart() // so that it asks again at once
	harness.Eventually(t, sick.scaled("web 3->0", "web 0->3"))
	harness.Eventually(t, func() error { return remedyDiff(nil, sick.GetDeployment("web").Annotations) })
}

func TestAHoldThatTwoDaemonsWantEndsWithTheLaterRecovery(t *testing.T) {
	first := coreParallel(t)
	second := first.twin()
	first.Deployment("web", 3)
	early, late := first.start(holdsConfig(holdsOnWeb, "")), second.start(holdsConfig(holdsOnWeb, ""))
	first.blackOut(early)
	early.WaitDependent("prod", "it", "Held")
	second.blackOut(late)
	holdsWaitMessage(late, "it", "held because load-balancer is Black")

	first.restore(early)
	harness.Consistently(t, holdsRollCall, first.scaled("web 3->0"))
	second.restore(late)
	harness.Eventually(t, first.scaled("web 3->0", "web 0->3"))
}

func TestAnotherDaemonDoesNotLiftTheOverrideOfMaxHold(t *testing.T) {
	sick := coreParallel(t)
	well := sick.twin()
	sick.Deployment("web", 3)
	text := holdsConfig(holdsOnWeb, "maxHold: 3s")
	holder := sick.start(text)
	well.start(text)
	sick.blackOut(holder)
	holder.WaitDependent("prod", "it", "Overridden")
	harness.Consistently(t, holdsRollCall, sick.scaled("web 3->0", "web 0->3"))
	sick.restore(holder)
	harness.Eventually(t, func() error { return remedyDiff(nil, sick.GetDeployment("web").Annotations) })
}

func TestEntriesWhoseSelectorsOverlapKeepEachOthersHolds(t *testing.T) {
	r := coreParallel(t)
	r.node("cut")
	r.node("calm")
	r.patchNode("cut", "admin", `{"metadata": {"labels": {"zone": "a"}}}`)
	inZone := strings.Replace(holdsOnNodes, "pool=$NS", `"pool=$NS,zone=a"`, 1)
	withoutAll := holdsConfig(inZone, "")
	d := r.start(withoutAll + "  - {name: all, dependsOn: [apiserver], scaleDown: {}, scaleUp: {}, " + holdsOnNodes + "}\n")
	r.blackOut(d)
	d.WaitDependent("prod", "it", "Held")
	d.Restart() // so that both entries look at once
	holdsWaitMessage(d, "all", "may still need the hold")
	kept := hostAll(r.nodesPaused(true, "cut"), r.nodesPaused(false, "calm"))
	harness.Consistently(t, holdsRollCall, kept)

	// An entry that leaves the config does not take the other's hold with it.
	d.Reload(r.config(withoutAll))
	d.WaitLog("reloaded the config")
	harness.Consistently(t, holdsRollCall, kept)
	if releases := d.LogLines("action=release"); len(releases) > 0 {
		t.Errorf("the log has %q", releases)
	}
	r.balancer.Set(controlplane.Pass)
	harness.Eventually(t, r.nodesPaused(false, "cut"))
}
