package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/gardener"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestHoldsThatGardenerWillNotUndoAreNeverLost(t *testing.T) {
	t.Parallel()
	seed := newGardenerSeed(t)
	shoot := seed.shoot(t, controlplane.KubeletOptions{})
	label := func(name, value string) {
		shoot.Manifest("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {pause: %s}}}", name, value)
	}
	paused := func(name string, want bool) func() error {
		return func() error {
			object, err := shoot.Client.CoreV1().ConfigMaps(shoot.Namespace).Get(t.Context(), name, metav1.GetOptions{})
			if err == nil && (len(object.Annotations) > 0) != want {
				err = fmt.Errorf("%s has annotations %v, want paused = %t", name, object.Annotations, want)
			}
			return err
		}
	}
	label("stays", "me")
	label("leaves", "me")
	d := harness.Start(t, harness.Config(`
management: {kubeconfig: %s}
targets:
- name: shoots
  discover: {gardener: {}}
  internal: {secret: {name: %s}}
  interval: 1s
  probes: [{name: kubelets, nodeLeases: {}}]
  dependents:
  - name: pause
    annotation: {object: {apiVersion: v1, kind: ConfigMap, selector: pause=me}, key: example.com/paused}
    dependsOn: [kubelets]
    scaleDown: {}
    scaleUp: {}`, seed.cluster.Kubeconfig(seed.cluster.User(controlplane.Everything()), seed.cluster.URL), gardener.ProbeSecret))
	seed.prober = d
	target := "shoots/" + shoot.Namespace
	outage := func() {
		d.WaitProbe(target, "kubelets", "Up")
		shoot.kubelets.CutOff()
		d.WaitDependent(target, "pause", "Held")
	}

	outage()
	harness.Eventually(t, paused("leaves", true))
	label("leaves", "other")
	shoot.kubelets.Reconnect()
	harness.Eventually(t, paused("leaves", false))
	d.WaitDependent(target, "pause", "Normal")

	outage()
	shoot.patch(`{"spec":{"hibernation":{"enabled":true}}}`)
	harness.Eventually(t, shoot.paused("hibernated"))
	if result := harness.Run(t, "release", "--config", d.ConfigPath); result.Code != 1 || !strings.Contains(result.Stderr, "hibernated") {
		t.Errorf("release of a held, hibernated shoot: %+v, want an error that says why", result)
	}
	shoot.kubelets.Reconnect()
	shoot.patch(`{"spec":{"hibernation":{"enabled":false}}}`)
	harness.Eventually(t, paused("stays", false))
}
