package e2e

import (
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestCheckFailsAGracePeriodThatIsLongerThanTheManifests(t *testing.T) {
	r := hostParallel(t)
	harness.ReplaceFile(t, r.manifest, "spec: {containers: [{image: registry.k8s.io/kube-controller-manager:v1.31.4}]}")
	for grace, tooLate := range map[string]bool{"50s": true, "40s": false} {
		config := harness.File(t, "blackwatch.yaml", r.config(`
targets:
- name: prod
  internal: {kubeconfig: $INTERNAL}
  probes:
  - {name: kubelets, nodeLeases: {gracePeriod: `+grace+`, nodeSelector: no-such-label}}
  dependents:
  - {name: pod, staticPod: $MANIFEST, dependsOn: [kubelets], scaleDown: {}, scaleUp: {}}`))
		result := r.command("check", "--config", config).Run(t)
		if said := strings.Contains(result.Stdout, "write gracePeriod: 40s"); said != tooLate || tooLate && result.Code != 1 || result.Stderr != "" {
			t.Errorf("with %s: exit code %d\n%s", grace, result.Code, result.Output())
		}
	}
}
