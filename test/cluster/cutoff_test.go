//go:build cluster && linux

package cluster_test

import (
	"fmt"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/manual"
)

// This is a newcomer's way, from the README to a protected cluster and back.
func TestCutOffWorkersKeepTheirPodsServing(t *testing.T) {
	t.Parallel()
	w := startWeb(t)
	followGettingStarted(t, w.Cluster)
	guide := manual.Follow(t, hostsGuide)
	d := setUpHost(t, guide, w.ControlPlane)

	o := w.cutOff(w.Workers...)
	o.watchUntil(longOutage)
	d.waitKept(3)
	checkAsOnCall(t, w.ControlPlane)
	o.end()
	o.wantSavedByKeeping()
	d.waitAllUp()

	removeFromHost(guide, d)
	guide.Skip("rbac.yaml") // install runs it
	install(t, w.ControlPlane, readmeConfig(t)).waitProtected()
}

// The control: were this cluster to ride out a cut by itself, the other tests would prove nothing.
func TestWithoutBlackwatchCutOffWorkersLoseTheirEndpoints(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for _, cut := range []int{3, 2} {
		t.Run(fmt.Sprint(cut, " of 3"), func(t *testing.T) {
			t.Parallel()
			w := startWeb(t)
			o := w.cutOff(w.Workers[:cut]...)
			o.watchUntil(longOutage)
			t.Log(o)
			// A small cluster evicts nothing once three nodes of four are NotReady, which can come in one pass.
			harmed := cut == 2 && o.evicted > 0 || cut == 3 && o.failedRequests > 0
			if len(o.notReady) != cut || o.fewestEndpoints != 3-cut || !harmed {
				t.Error("want each node that is cut off NotReady and without its endpoint, and a pod evicted or, with none left, requests failing")
			}
		})
	}
}
