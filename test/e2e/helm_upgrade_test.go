package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// helmUpgrader returns a function that installs or upgrades a release in a namespace, with the real Helm.
func helmUpgrader(t *testing.T, c *harness.Cluster, namespace string) func(values string) error {
	kubeconfig, home := c.Kubeconfig(c.Admin, c.URL), t.TempDir()
	return func(values string) error {
		helm := exec.CommandContext(t.Context(), "helm", "upgrade", "--install", "blackwatch", harness.RepoPath(t, "deploy/helm"),
			"--namespace", namespace, "--kubeconfig", kubeconfig, "--values", "-")
		helm.Env, helm.Stdin = []string{"HOME=" + home}, strings.NewReader(values)
		if output, err := helm.CombinedOutput(); err != nil {
			return fmt.Errorf("helm upgrade: %w: %s", err, output)
		}
		return nil
	}
}

func helmWantStranded(t *testing.T, err error, change string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "nothing could undo "+change) {
		t.Fatalf("%v, want a refusal that names %s", err, change)
	}
}

func TestHelmUpgradeStrandsNoHold(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	c.Workloads()
	c.Deployment("client", 3)
	c.Endpoints("database", 1, 0)
	own, values := c.Sub(t).Namespace, fmt.Sprintf(helmHoldsClients, c.Namespace)
	release, upgrade := helmRender(t, own, values), helmUpgrader(t, c, own)
	harness.Must(t, upgrade(values))
	account, err := c.ServiceAccount(t.Context(), own, "blackwatch")
	harness.Must(t, err)
	d := helmStart(t, c, release, account)
	d.WaitProbe("apps/"+c.Namespace, "database", "Up")
	c.Endpoints("database", 0, 1)
	c.WaitReplicas("client", 0)

	hold, withoutIt := "the hold on Deployment "+c.Namespace+"/client", strings.Replace(values, "name: client", "name: another", 1)
	helmWantStranded(t, upgrade(withoutIt), hold)
	helmWantStranded(t, upgrade(values+"dryRun: true"), hold)
	// This changes the grant, but it still covers what is held.
	harness.Must(t, upgrade(fmt.Sprintf(helmHoldsClients, c.Namespace+", "+own)))

	harness.MustRun(t, "release", "--config", helmLocalConfig(t, c, release, account))
	harness.Must(t, upgrade(withoutIt))
	harness.Must(t, c.HasReplicas("client", 3)())
}

func TestHelmUpgradeStrandsNoMarkOrBypass(t *testing.T) {
	r := newRemedyWebhookRig(t)
	r.Deployment("web", 1)
	controller, own := r.Leader("the-manager"), r.Sub(t).Namespace
	base := fmt.Sprintf(`
rbac: {webhookConfigurations: [%s]}
config:
  targets:
  - name: prod
    internal: {}
    interval: 1s
    failureThreshold: 2
    probes:
    - {name: renewal, leaseRenewal: {namespace: %[2]s}}
    - {name: controller, controllerLease: {namespace: %[2]s, name: the-manager, staleAfter: 5s}}
`, r.name, r.Namespace)
	marks := "    zombies: {dependsOn: [controller], namespaces: [" + r.Namespace + "]}\n"
	bypass := "    webhookBypass: {webhooks: [" + r.name + "]}\n"
	release, upgrade := helmRender(t, own, base+marks+bypass), helmUpgrader(t, r.Cluster, own)
	harness.Must(t, upgrade(base+marks+bypass))
	account, err := r.ServiceAccount(t.Context(), own, "blackwatch")
	harness.Must(t, err)
	helmStart(t, r.Cluster, release, account).WaitProbe("prod", "renewal", "Up")

	controller.Pause()
	r.backend.Set(controlplane.WebhookRefuse)
	harness.Eventually(t, r.marks(1, r.name))
	harness.Eventually(t, r.bypassed)
	helmWantStranded(t, upgrade(base+bypass), "the mark on Deployment "+r.Namespace+"/web")
	helmWantStranded(t, upgrade(base+marks), "the bypass on ValidatingWebhookConfiguration "+r.name)

	r.backend.Set(controlplane.WebhookAllow)
	controller.Resume()
	harness.Eventually(t, r.untouched)
	harness.Eventually(t, r.marks(0))
	harness.Must(t, upgrade(base))
}

// The chart's own values cover all Nodes, so this has a control plane to itself.
func TestTheChartKeepsNodesByDefaultAndAnUpgradeStrandsNoTaint(t *testing.T) {
	r := newServingRig(coreAlone(t), 3)
	own := r.Sub(t).Namespace
	release, upgrade := helmRender(t, own, "{}"), helmUpgrader(t, r.Cluster, own)
	harness.Must(t, upgrade("{}"))
	account, err := r.ServiceAccount(t.Context(), own, "blackwatch")
	harness.Must(t, err)
	d := helmStart(t, r.Cluster, release, account)
	d.WaitProbe("cluster", "kubelets", "Up")

	r.CutOff(r.Names[0])
	harness.Eventually(t, r.tainted(r.Names[0]))
	helmWantStranded(t, upgrade("dryRun: true"), "the taint on Node "+r.Names[0])
	r.Reconnect()
	harness.Eventually(t, r.tainted())
	d.Stop()
	helmWantNoRefusal(t, r.Cluster, account)
	harness.Must(t, upgrade("dryRun: true"))
}

func TestChartKeepsAReceiversURLInASecret(t *testing.T) {
	t.Parallel()
	const url = "https://localhost/hooks/hunter2"
	release := helmRender(t, "own", "config: {notify: [{webhook: "+url+"}]}")
	secrets := helmObjects[corev1.Secret](release, "Secret")
	if len(secrets) != 1 || !strings.Contains(secrets[0].StringData["config.yaml"], url) || strings.Count(release.text, url) != 1 {
		t.Fatalf("want the URL in a Secret and nowhere else:\n%s", release.text)
	}
	if volume := helmObjects[appsv1.Deployment](release, "Deployment")[0].Spec.Template.Spec.Volumes[0]; volume.Secret == nil || volume.Secret.SecretName != secrets[0].Name {
		t.Errorf("the config's volume is %+v, want that Secret", volume)
	}
	// As docs/guides/managed-cluster.md checks it.
	for document := range strings.SplitSeq(release.text, "\n---\n") {
		if strings.Contains(document, url) {
			harness.MustRun(t, "validate", "--config", harness.File(t, "rendered.yaml", document))
		}
	}
}
