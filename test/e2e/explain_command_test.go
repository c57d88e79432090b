package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const explainDependents = `  dependents:
  - {name: second, workload: {kind: Deployment, namespace: $NS, name: manager}, dependsOn: [kubelets], scaleDown: {level: 1, delay: 1s, maxHold: 2h}, scaleUp: {level: 0}}
  - {name: first, workload: {kind: Deployment, namespace: $NS, name: autoscaler}, dependsOn: [kubelets], scaleDown: {level: 0}, scaleUp: {level: 1, delay: 45s}}
  - {name: wedged, workload: {kind: Deployment, namespace: $NS, name: manager}, dependsOn: [load-balancer], restart: {when: Black}}
  - {name: clients, pods: {namespace: $NS, selectors: [{matchLabels: {app: client}}]}, dependsOn: [load-balancer], restart: {when: Recovered, atStart: false}}
`

// explainWantOrder fails unless the text has the parts, one after the other.
func explainWantOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", part, text)
		}
	}
}

func TestExplainSaysWhatTheDaemonThenDoes(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("manager", 1)
	r.Deployment("autoscaler", 2)
	r.Pod(controlplane.Pod{Name: "client", Labels: map[string]string{"app": "client"}, Owner: "client", State: controlplane.PodCrashLooping})
	kubelets := r.Kubelets(controlplane.KubeletOptions{Count: 9, Period: time.Second})
	r.vars["NODES"] = kubelets.Selector
	const text = coreTarget + coreKubeletsProbe + explainDependents
	explain := func(text string, args ...string) string {
		t.Helper()
		return harness.MustRun(t, append([]string{"explain", "--config", harness.File(t, "config.yaml", r.config(text)), "--state-dir", t.TempDir()}, args...)...).Stdout
	}

	calm := explain(text)
	explainWantOrder(t, calm, "1. first", "not held; kubelets is Up: 0 of 9 silent; a hold needs 6", "silent for 6s, of a grace period of 8s",
		"level 1, after #2, with a delay of 45s", "2. second", "level 1, after #1, with a delay of 1s; for at most 2h", "no restart is due; load-balancer is Up")
	if strings.Contains(calm, "would") {
		t.Errorf("with all well it says:\n%s", calm)
	}
	explainWantOrder(t, explain(text, "--assume", "kubelets=Black", "--assume", "load-balancer=black"),
		"would hold Deployment "+r.Namespace+"/autoscaler because kubelets is Black", "would hold Deployment "+r.Namespace+"/manager", "not restarting", "it is held")
	explainWantOrder(t, explain(text, "--assume", "load-balancer=Black"), "would restart Deployment "+r.Namespace+"/manager")
	explainWantOrder(t, explain(text, "--assume", "load-balancer=Up"), "would restart pod "+r.Namespace+"/client because what it depends on has recovered")
	explainWantOrder(t, explain(text, "--assume", "apiserver=Black"), "nothing changes while kubelets is Unknown")
	explainWantOrder(t, explain(text+"  maintenance: [{schedule: '* * * * *', duration: 1h}]", "--assume", "kubelets=Black"), "in a maintenance window: would hold")
	if writes := r.Audit(r.user, controlplane.Request.Write); len(writes) > 0 {
		t.Errorf("explain wrote %v", writes)
	}

	d := r.start(text)
	kubelets.CutOff(kubelets.Names[:3]...)
	const reason = "not held; kubelets is Degraded: 3 of 9 silent; a hold needs 6"
	d.WaitStatus(func(s harness.Status) error {
		return fleetMentions("status", []string{s.Target("prod").Dependent("first").Message}, reason)
	})
	harness.Eventually(t, func() error { return fleetMentions("explain", []string{explain(text)}, reason) })

	kubelets.CutOff()
	d.WaitDependent("prod", "second", "Held")
	r.WaitReplicas("autoscaler", 0)
	explainWantOrder(t, explain(text, "--assume", "kubelets=Up"), "1. second", "would release", "2. first", "would release")

	for assumption, want := range map[string]string{"kublets=Black": "the config has: apiserver, kubelets", "kubelets=Dead": "Black, Degraded, Up or Unknown", "kubelets": "PROBE=STATE"} {
		if result := harness.Run(t, "explain", "--config", d.ConfigPath, "--assume", assumption); result.Code != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("--assume %s: exit code %d, want 1 and %q:\n%s", assumption, result.Code, want, result.Output())
		}
	}
}

func TestExplainCoversRemedies(t *testing.T) {
	r := newRemedyWebhookRig(t)
	r.Deployment("web", 1)
	const text = remedyWebhooksProbe + remedyBypass + "  zombies: {dependsOn: [admission], namespaces: [$NS]}\n"
	stateDir, bypass := t.TempDir(), "Bypass of "+r.name
	explain := func(text string, args ...string) string {
		t.Helper()
		return harness.MustRun(t, append([]string{"explain", "--config", harness.File(t, "config.yaml", r.config(text)), "--state-dir", stateDir}, args...)...).Stdout
	}

	calm := explain(text)
	explainWantOrder(t, calm, "Zombie marks", "nothing is marked", "admission, which is Black once", bypass, "not bypassed", "for at most 1h")
	if strings.Contains(calm, "would") {
		t.Errorf("with all well it says:\n%s", calm)
	}
	explainWantOrder(t, explain(text, "--assume", "admission=Black"), "would mark 1 object", bypass, "would bypass")

	r.backend.Set(controlplane.WebhookRefuse)
	explainWantOrder(t, explain(text), "would mark 1 object", bypass, "would bypass")
	explainWantOrder(t, explain(text+remedyMaintenance), "no new marks: in a maintenance window", bypass, "not bypassed", "in a maintenance window", "outage:")
	harness.Must(t, r.untouched())
	harness.Must(t, r.marks(0)())

	d := harness.Start(t, r.config(text), "--state-dir", stateDir)
	harness.Eventually(t, r.bypassed)
	harness.Eventually(t, r.marks(1))
	d.Kill()
	explainWantOrder(t, explain(text), "marks stand on 1 object", bypass, "the control plane passes")
	explainWantOrder(t, explain(text, "--assume", "admission=Unknown"), "marks stand on 1 object")
	explainWantOrder(t, explain(bypassPlainProbe), bypass, "the control plane passes")

	r.backend.Set(controlplane.WebhookAllow)
	explainWantOrder(t, explain(text), "would unmark 1 object", bypass, "would have removed the bypass")
	harness.Must(t, r.bypassed())
	harness.Must(t, r.marks(1)())
}

func TestCheckFailsOnADependentThatCouldNotBeActedOn(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("autoscaler", 2)
	r.Endpoints("database", 1, 0)
	r.Manifest("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}")
	reader := r.Kubeconfig(r.User(controlplane.Allow("", controlplane.Rule("get list", "*", "*"))), r.URL)
	const held = ", dependsOn: [database], scaleDown: {}, scaleUp: {}"
	for _, c := range []struct{ dependent, kubeconfig, want string }{
		{dependent: "workload: {kind: Deployment, namespace: $NS, name: autoscaler}" + held},
		{dependent: "workload: {kind: Deployment, namespace: $NS, name: autoscalar}, optional: true" + held},
		{dependent: "workload: {kind: Deployment, namespace: $NS, name: autoscalar}" + held, want: "autoscalar does not exist"},
		{dependent: "workload: {kind: Deployment, namespace: $NS, name: autoscalar}, dependsOn: [database], restart: {when: Black}", want: "autoscalar does not exist"},
		{dependent: "workload: {apiVersion: v1, kind: ConfigMap, namespace: $NS, name: settings}" + held, want: "has no /scale subresource"},
		{dependent: "staticPod: " + t.TempDir() + "/kcm.yaml" + held, want: "kcm.yaml does not exist"},
		{dependent: "workload: {kind: Deployment, namespace: $NS, name: autoscaler}" + held, kubeconfig: reader, want: "grant patch deployments.apps"},
	} {
		text := "targets:\n- name: prod\n  internal: {kubeconfig: $INTERNAL}\n  probes: [{name: database, endpoints: {namespace: $NS, service: database}}]\n" +
			"  dependents: [{name: it, " + c.dependent + "}]"
		if c.kubeconfig != "" {
			text = strings.Replace(text, "$INTERNAL", c.kubeconfig, 1)
		}
		result := harness.Run(t, "check", "--config", harness.File(t, "config.yaml", r.config(text)))
		if result.Code != min(len(c.want), 1) || !strings.Contains(result.Stdout, c.want) {
			t.Errorf("%s: exit code %d, want %q:\n%s", c.dependent, result.Code, c.want, result.Output())
		}
	}
}
