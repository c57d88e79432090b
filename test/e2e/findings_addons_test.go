package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// addons have the shapes of a load balancer controller, a certificate issuer, a policy engine, an ingress controller
// and a machine API.
type addons struct {
	balancer, issuer, policy, ingress, machines addon
	// admin and reader are the arguments by which check acts as one.
	admin, reader []string
}

func installAddons(t *testing.T, c *harness.Cluster) addons {
	a := addons{
		balancer: newAddon(t, c, "balancer"), issuer: newAddon(t, c, "issuer"), policy: newAddon(t, c, "policy"),
		ingress: newAddon(t, c, "ingress"), machines: newAddon(t, c, "machines"),
		admin:  []string{"--kubeconfig", c.Kubeconfig(c.User(controlplane.Everything()), c.URL)},
		reader: []string{"--kubeconfig", c.Kubeconfig(c.User(controlplane.Allow("", controlplane.Rule("get list", "*", "*"))), c.URL)},
	}
	a.balancer.webhook("Mutating", "services", "services")
	a.balancer.webhook("Mutating", "gates", "pods", "namespaceSelector: {matchLabels: {gates: enabled}}")
	a.balancer.webhook("Validating", "ingresses", "ingresses.networking.k8s.io")
	a.balancer.api()
	a.issuer.webhook("Validating", "certificates", a.issuer.definition("certificate", c.CA))
	const spareOurs = "namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, policy]}]}"
	a.policy.webhook("Mutating", "mutate", "pods", spareOurs)
	a.policy.webhook("Validating", "validate", "pods", spareOurs)
	a.policy.webhook("Mutating", "monitor", "configmaps", spareOurs, "failurePolicy: Ignore")
	a.ingress.webhook("Validating", "validate", "ingresses.networking.k8s.io")
	for _, kind := range strings.Fields("cluster machine machineset machinepool machinedeployment") {
		resource := a.machines.definition(kind, c.CA)
		a.machines.webhook("Mutating", "default-"+kind, resource)
		a.machines.webhook("Validating", "validate-"+kind, resource)
	}
	return a
}

// kill stops the backends until the test ends.
func kill(t *testing.T, backends ...addon) {
	for _, backend := range backends {
		backend.Set(controlplane.Refuse)
		t.Cleanup(func() { backend.Set(controlplane.Pass) })
	}
}

func TestFindingsAmongAddons(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	a := installAddons(t, c)

	t.Run("healthy", func(t *testing.T) {
		if warnings := checkFinds(t, a.admin, 0).Probe("webhooks").Warnings; len(warnings) > 0 {
			t.Errorf("warnings = %q, want none", warnings)
		}
		checkFits(t, a.admin, 0, 16, `23 of 24 webhooks answered`)
		checkSays(t, checkWith(append(a.admin, "--verbose")...), 0, `note: webhook gates.balancer.example.com could not be tried: its namespaceSelector`)
	})
	t.Run("one backend is one finding", func(t *testing.T) {
		kill(t, a.machines)
		f := checkFinds(t, a.admin, 2, "Black "+a.machines.id()).Findings[0]
		if f.Reason != "WebhookRefused" || f.Subject != "Service machines/backend" || len(f.Blocks) != 5 || len(f.Culprits) != 15 || !strings.HasSuffix(f.Look, "-n machines -o wide") {
			t.Errorf("finding = %+v", f)
		}
		checkFits(t, a.admin, 2, 24, `^Root cause: Service machines/backend`, `blocks: +clusters.machines.example.com`)
		checkSays(t, checkWith(a.admin...), 2, `^Root cause: `+f.Summary+`\n`)
		checkFinds(t, append(a.admin, "--skip", "webhooks"), 0)
		if probes := checkFinds(t, append(a.admin, "--only", "webhooks,leaseRenewal"), 2, "Black "+a.machines.id()).Probes; len(probes) != 2 {
			t.Errorf("probes = %+v, want the two that --only names", probes)
		}
		checkSays(t, checkWith(append(a.admin, "--only", "hooks")...), 3, `no probe is named "hooks".* webhooks`)
	})
	t.Run("four backends, by harm", func(t *testing.T) {
		kill(t, a.balancer, a.issuer, a.policy, a.ingress)
		found := checkFinds(t, a.admin, 2, "Black "+a.policy.id(), "Black "+a.balancer.id(), "Black "+a.ingress.id(), "Black "+a.issuer.id()).Findings
		if !slices.Equal(found[0].Blocks, []string{"pods"}) || !slices.Contains(found[1].Blocks, "metrics.balancer.example.com/v1") {
			t.Errorf("want pods blocked by the first, and the second's API with its webhooks: %+v", found)
		}
		checkFits(t, a.admin, 2, 24, `^Root cause: Service policy/backend`, `validate.ingress.example.com`)
	})
	t.Run("what we may not try is unknown", func(t *testing.T) {
		applyShippedRoles(t, c)
		shipped := []string{"--kubeconfig", shippedIdentity(t, c)}
		checkFinds(t, shipped, 3, "Unknown untried/webhooks")
		checkFits(t, shipped, 3, 16, `^Cannot tell: not permitted to run webhooks`)
		checkSays(t, checkWith(append(shipped, "--verbose")...), 3, `^Cannot tell: not permitted: grant create \w+.machines.example.com`, `dry\s+runs`)
		checkFinds(t, a.reader, 3, "Unknown unknown/NotPermitted")
		checkFits(t, a.reader, 3, 16)

		// Yet a hold ends, and so does its page, once the webhook that caused it is seen to answer.
		c := c.Sub(t)
		c.Manifest(dependentsBinding)
		d, chat := watchAdmission(t, c, shipped[1])
		kill(t, a.ingress)
		c.WaitReplicas("web", 0)
		chat.wait("FIRING", "validate.ingress.example.com")
		a.ingress.Set(controlplane.Pass)
		c.WaitReplicas("web", 2)
		chat.wait(`{"status":"resolved","labels":{"alertname":"BlackwatchProbeBlack"`)
		d.WaitProbe("c", "admission", "Unknown")
	})
	t.Run("a reader sees that a Service is gone", func(t *testing.T) {
		harness.Must(t, c.Client.CoreV1().Services("policy").Delete(t.Context(), "backend", metav1.DeleteOptions{}))
		if f := checkFinds(t, a.reader, 2, "Black "+a.policy.id(), "Unknown untried/webhooks", "Unknown unknown/NotPermitted").Findings[0]; f.Reason != "WebhookServiceMissing" {
			t.Errorf("finding = %+v", f)
		}
		harness.Must(t, c.CreateLocalService(t.Context(), "policy", "backend"))
	})
	t.Run("a conversion webhook has a stale CA", func(t *testing.T) {
		// With no object stored, it is called only to convert for an admission webhook of the other version.
		resource := a.machines.definition("machine", controlplane.NewCA(time.Time{}))
		if f := checkFinds(t, a.admin, 2, "Black "+a.machines.id()).Findings[0]; f.Reason != "WebhookTLSError" || !slices.Equal(f.Blocks, []string{resource}) {
			t.Errorf("finding = %+v", f)
		}
		a.machines.definition("machine", c.CA)
	})
	t.Run("a CA is about to expire", func(t *testing.T) {
		c.Manifest(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: expiring}
webhooks: [{name: a.b.c, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {%s}}]`, a.machines.client(controlplane.NewCA(time.Now().Add(72*time.Hour))))
		checkSays(t, checkWith(a.admin...), 0, `warning: the CA bundle of the webhooks of Service machines/backend expires on`)
	})
	t.Run("the daemon pages once for each cause", func(t *testing.T) { testFindingsEverywhere(t, c.Sub(t), a) })
	t.Run("nodes", func(t *testing.T) {
		c := c.Sub(t)
		kubelets := c.Kubelets(controlplane.KubeletOptions{Count: 5, Customize: func(i int, node *corev1.Node) {
			if i == 0 {
				node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue})
			}
		}})
		c.Manifest(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: proxy, namespace: kube-system}
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}`)
		_, err := c.Client.AppsV1().DaemonSets("kube-system").Patch(t.Context(), "proxy", types.MergePatchType, []byte(
			`{"status":{"observedGeneration":1,"desiredNumberScheduled":5,"currentNumberScheduled":5,"updatedNumberScheduled":5,"numberAvailable":4}}`),
			metav1.PatchOptions{}, "status")
		harness.Must(t, err)
		if effects := checkFinds(t, a.admin, 1, "Degraded pod-network").Findings[0].Effects; len(effects) != 1 {
			t.Errorf("effects = %+v, want the DaemonSet", effects)
		}

		kill(t, a.ingress)
		kubelets.CutOff()
		config := harness.File(t, "config.yaml", harness.Config(`
targets:
- {name: c, internal: {kubeconfig: %s}, probes: [{name: a, webhooks: {}}, {name: b, nodeLeases: {gracePeriod: 4s}}, {name: c, nodes: {}}]}`, a.admin[1]))
		checkFinds(t, []string{"--config", config}, 2, "Black kubelets/b", "Black pod-network", "Black "+a.ingress.id())
	})
}

// watchAdmission starts a daemon that holds the Deployment web while a webhook is dead, and tells a chat.
func watchAdmission(t *testing.T, c *harness.Cluster, kubeconfig string) (*harness.Daemon, *notifyReceiver) {
	chat := newNotifyReceiver(t, nil)
	c.Deployment("web", 2)
	return harness.Start(t, harness.Config(`
notify: [{webhook: %q}]
targets:
- name: c
  internal: {kubeconfig: %s}
  interval: 200ms
  failureThreshold: 2
  probes: [{name: admission, webhooks: {}}]
  dependents: [{workload: {kind: Deployment, namespace: %s, name: web}, dependsOn: [admission], scaleDown: {}, scaleUp: {}}]`, chat.URL, kubeconfig, c.Namespace)), chat
}

func testFindingsEverywhere(t *testing.T, c *harness.Cluster, a addons) {
	d, chat := watchAdmission(t, c, a.admin[1])
	d.WaitProbe("c", "admission", "Up")
	reportWaitMatch(t, d, "/metrics", `^blackwatch_probe_results_total{kind="webhooks",probe="admission",state="Up",target="c"} [1-9]`)

	kill(t, a.ingress)
	chat.wait("FIRING", `"finding":"`+a.ingress.id(), "docs/on-call.md")
	chat.wait("FIRING c: web is held")
	kill(t, a.policy)
	chat.wait("FIRING", `"finding":"`+a.policy.id(), "It blocks pods")
	found := d.WaitStatus(func(s harness.Status) error {
		return rootsAre(s.Target("c").Findings, "Black "+a.policy.id(), "Black "+a.ingress.id())
	}).Target("c").Findings
	if !found[0].Since.After(found[1].Since) {
		t.Errorf("the second outage began at %s, and the first at %s", found[0].Since, found[1].Since)
	}
	reportWaitMatch(t, d, "/metrics", fmt.Sprintf(`^blackwatch_finding{finding=%q,kind="webhooks",probe="admission",state="Black",target="c"} 1$`, a.policy.id()))
	_, page := d.Get("/")
	for heading, view := range map[string]string{">Probe<": page, "PROBE": harness.MustRun(t, "status", "--address", d.Address).Stdout} {
		if at := strings.Index(view, found[0].Summary); at < 0 || at > strings.Index(view, heading) {
			t.Errorf("the first finding does not come before the probes:\n%s", view)
		}
	}

	// check knows of the hold, with no config too.
	checkSays(t, checkWith(a.admin...), 2, `Blackwatch is holding Deployment `+c.Namespace+`/web`)
	checkSays(t, checkWith("--config", d.ConfigPath), 2, `→ Blackwatch is holding Deployment `+c.Namespace+`/web`)

	a.ingress.Set(controlplane.Pass)
	chat.wait("RESOLVED c: over after", "validate.ingress.example.com")
	a.policy.Set(controlplane.Pass)
	chat.wait("RESOLVED c: web is released")
}
