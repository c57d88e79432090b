package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/gardener"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/manual"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

// gardenerProberDeployment has the name, labels and command that gardenlet gives the prober.
const gardenerProberDeployment = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: dependency-watchdog-prober}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dependency-watchdog-prober}
spec:
  selector: {matchLabels: {app: dependency-watchdog-prober}}
  template:
    metadata: {labels: {app: dependency-watchdog-prober, networking.gardener.cloud/to-dns: allowed}}
    spec:
      serviceAccountName: dependency-watchdog-prober
      containers:
      - name: dependency-watchdog
        image: upstream
        command: [/usr/local/bin/dependency-watchdog, prober, --config-file=%s, --enable-leader-election=true]`

func gardenerTrialPod(t *testing.T, seed *gardenerSeed) {
	need.Programs(t, "kubectl", "jq")
	c, guide := seed.cluster.Sub(t), manual.Read(t, "docs/guides/gardener.md")
	configFile := harness.File(t, "dep-config.yaml", gardenerQuickConfig())
	harness.Must(t, c.Apply(t.Context(), gardener.Namespace, fmt.Sprintf(gardenerProberDeployment, configFile)))
	shell := manual.NewShell(t, harness.Binary(t), "KUBECONFIG="+c.Kubeconfig(c.Admin, c.URL), "REGISTRY=registry.example.com")
	shell.Run(guide.Commands("jq"))

	pod, err := c.Client.CoreV1().Pods(gardener.Namespace).Get(t.Context(), "blackwatch-trial", metav1.GetOptions{})
	harness.Must(t, err)
	container := pod.Spec.Containers[0]
	// Under the Deployment's own app label, the pod would count toward its disruption budget.
	labels := map[string]string{"app": pod.Name, "networking.gardener.cloud/to-dns": "allowed"}
	if !maps.Equal(pod.Labels, labels) || pod.Spec.ServiceAccountName != "dependency-watchdog-prober" ||
		!strings.HasPrefix(container.Image, "registry.example.com/blackwatch:") || !slices.Contains(container.Command, "--dry-run") {
		t.Fatalf("the pod is %v", pod)
	}

	shoot := seed.healthyShoot(t)
	trial := gardenerStart(t, container.Command[1:], "--kubeconfig="+c.Kubeconfig(seed.Prober, c.URL))
	trial.WaitProbe("shoots/"+shoot.Namespace, "kubelets", "Up")
	_, status, _ := strings.Cut(strings.TrimSpace(guide.Commands("exec blackwatch-trial")), " -- ")
	want := "not protected (" + guide.Quote("DryRun") + ")"
	harness.Eventually(t, func() error {
		if got := shell.Run(status + " --address " + trial.Address + " --target shoots/" + shoot.Namespace); !strings.Contains(got, want) {
			return fmt.Errorf("status does not say %q:\n%s", want, got)
		}
		return nil
	})
}
