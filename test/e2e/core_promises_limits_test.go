package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// webhook registers a live webhook on everything that is done to ConfigMaps in the namespace.
func (r *coreRig) webhook() *controlplane.Webhook {
	r.t.Helper()
	webhook := r.Webhook()
	r.vars["WEBHOOK"] = r.Namespace + ".example.com"
	r.Register(webhook.Validating(r.vars["WEBHOOK"], controlplane.WebhookRule("*", "", "configmaps")))
	return webhook
}

func TestProbesChangeNothing(t *testing.T) {
	r := coreParallel(t)
	r.Manifest("{apiVersion: v1, kind: ConfigMap, metadata: {name: precious}}")
	r.kubelets(0)
	r.Leader("operator")
	r.Endpoints("database", 1, 0)
	webhook := r.webhook()
	d := harness.Start(t, r.config(coreTarget+coreKubeletsProbe+coreDatabaseProbe+`
  - {name: discovery, discovery: {}}
  - {name: leader, controllerLease: {namespace: $NS, name: operator}}
  - {name: renewal, leaseRenewal: {}}
  - {name: admission, webhooks: {names: [$WEBHOOK]}}`))
	for _, probe := range []string{"load-balancer", "kubelets", "database", "leader", "renewal", "admission"} {
		d.WaitProbe("prod", probe, "Up")
	}
	webhook.Set(controlplane.WebhookRefuse)
	coreWantText(t, "culprits", fmt.Sprint(d.WaitProbe("prod", "admission", "Black").Culprits), r.vars["WEBHOOK"])
	webhook.Set(controlplane.WebhookAllow)
	d.WaitProbe("prod", "admission", "Up")
	d.Stop()

	leases := map[string]bool{}
	for _, write := range r.Audit(r.user, controlplane.Request.Write) {
		if write.Resource != "leases" || write.Namespace != "kube-system" || write.Verb == "delete" {
			t.Errorf("a probe sent %s", write)
		}
		leases[write.Name] = true
	}
	if len(leases) != 1 {
		t.Errorf("Leases written = %v, want one", leases)
	}
	calls := webhook.Calls()
	if len(calls) == 0 {
		t.Error("the webhook was never called")
	}
	for _, call := range calls {
		if !*call.DryRun || call.Operation == "DELETE" {
			t.Errorf("the webhook saw %s of %s with dryRun %t", call.Operation, call.Name, *call.DryRun)
		}
	}
}

func TestEveryActionAndEveryRefusalIsExplained(t *testing.T) {
	r := coreParallel(t)
	for _, name := range []string{"web", "forbidden", "ignored"} {
		r.Deployment(name, 3)
	}
	r.PatchDeployment("ignored", `{"metadata":{"annotations":{%q:"true"}}}`, coreIgnoreKey)
	r.Endpoints("database", 1, 0)
	user := r.User(controlplane.Allow("",
		controlplane.Rule("get list watch", "*", "*"),
		controlplane.Rule("update patch", "apps", "deployments deployments/scale", "web", "ignored"),
		controlplane.Rule("delete", "", "pods")))
	r.vars["INTERNAL"] = r.Kubeconfig(user, r.URL)
	d := r.start(coreTarget + coreDatabaseProbe + coreHeld("load-balancer", "web", "forbidden", "ignored", "absent") + coreCheckoutPods)

	r.blackOut(d)
	for _, want := range []struct{ name, state, because string }{
		{"web", "Held", "load-balancer"},
		{"forbidden", "Failed", "deployments"},
		{"ignored", "Ignored", "ignore-scaling"},
		{"absent", "Missing", "absent"},
	} {
		coreWantText(t, "message of "+want.name, d.WaitDependent("prod", want.name, want.state).Message, want.because)
		d.WaitLog(want.name, want.because)
	}
	logged := len(d.LogLines("web"))
	r.restore(d)
	d.WaitDependent("prod", "web", "Normal")
	harness.Eventually(t, func() error {
		if len(d.LogLines("web")) == logged {
			return errors.New("the release is not in the log")
		}
		return nil
	})

	r.loseDatabase(d)
	orphan := coreCheckoutPod("orphan", controlplane.PodCrashLooping)
	orphan.Owner = ""
	r.Pod(orphan)
	r.Pod(coreCheckoutPod("looping", controlplane.PodCrashLooping))
	r.Endpoints("database", 1, 0)
	d.WaitLog("looping")
	d.WaitLog("orphan", "controller")
	d.WaitStatus(func(s harness.Status) error {
		if !strings.Contains(string(s.Raw), "looping") || !strings.Contains(string(s.Raw), "orphan") {
			return errors.New("the status does not name both the pod that was deleted and the one that was spared")
		}
		return nil
	})
}

func TestABadConfigChangesNothing(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.Deployment("bystander", 2)
	d := r.start(coreTarget + coreHeld("load-balancer", "web"))
	r.blackOut(d)
	harness.Eventually(t, r.scaled("web 3->0"))
	// Were the valid part of this obeyed, web would be released and bystander held.
	bad := coreTarget + coreHeld("load-balancer", "bystander") + "  failureTreshold: 1\n"

	t.Log("at start")
	stranger := r.User(controlplane.Everything())
	path := harness.File(t, "bad.yaml", r.config(strings.ReplaceAll(bad, "$INTERNAL", r.Kubeconfig(stranger, r.URL))))
	for _, command := range [][]string{{"run", "--listen", harness.FreeAddress(t)}, {"release"}, {"validate"}} {
		result := harness.Run(t, append(command, "--config", path)...)
		if result.Code == 0 {
			t.Errorf("%s: exit code = 0, want a failure", command[0])
		}
		coreWantText(t, "output of "+command[0], result.Output(), "bad.yaml:", "failureTreshold", "failureThreshold")
	}
	if requests := r.Audit(stranger, nil); len(requests) > 0 {
		t.Errorf("requests with a bad config = %v, want none", requests)
	}

	t.Log("on reload")
	d.Reload(r.config(bad))
	d.WaitLog("failureTreshold")
	d.WaitStatus(func(s harness.Status) error {
		if !strings.Contains(string(s.Raw), "failureTreshold") {
			return errors.New("the status does not show the error")
		}
		return nil
	})
	harness.Consistently(t, coreQuiet, r.scaled("web 3->0"))
	r.restore(d)
	harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
}

func TestOneBadTargetNeverHarmsAnother(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.Deployment("mangled", 0)
	r.PatchDeployment("mangled", `{"metadata":{"annotations":{%q:"-many",%q:""}}}`, coreReplicasKey, coreMeltdownKey)
	r.Manifest("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: never-renewed}}")

	serving := func(reply http.HandlerFunc) string { return r.Kubeconfig(r.user, r.Server(reply).URL) }
	replying := func(body string) string {
		return serving(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, body)
		})
	}
	kubeconfigs := map[string]string{
		"empty":   replying(""),
		"null":    replying("null"),
		"garbage": replying("<html>\x00\xff"),
		"hollow":  replying(`{"items":[null,{},{"spec":null}],"groups":[{}],"webhooks":[{}]}`),
		"hanging": serving(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }),
		"cut": serving(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"items":[`)
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}),
		"unreadable": harness.File(t, "kubeconfig", "{{{"),
		"odd-object": r.vars["INTERNAL"],
	}
	config := coreTarget + coreHeld("load-balancer", "web", "mangled")
	for name, kubeconfig := range kubeconfigs {
		config += fmt.Sprintf(`
- name: "%s"
  internal: {kubeconfig: %s}
  interval: 1s
  timeout: 2s
  initialDelay: 0s
  probes:
  - {name: discovery, discovery: {}}
  - {name: kubelets, nodeLeases: {}}
  - {name: leader, controllerLease: {namespace: $NS, name: never-renewed}}
  - {name: admission, webhooks: {names: [none.example.com]}}
`, name, kubeconfig) + coreDatabaseProbe
	}
	d := r.start(config)
	d.WaitStatus(func(s harness.Status) error {
		for name := range kubeconfigs {
			if probe := s.Target(name).Probe("leader"); probe.Message == "" {
				return fmt.Errorf("nothing is said of %s: %+v", name, probe)
			}
		}
		return nil
	})

	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")
	harness.Consistently(t, coreQuiet, func() error { return d.Status().DependentIs("prod", "web", "Held") })
	r.restore(d)
	harness.Eventually(t, r.released("web", 3))
	d.Stop()
}

func TestDryRunWritesNothing(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.Deployment("held", 0) // by a daemon that is not a dry run
	r.PatchDeployment("held", `{"metadata":{"annotations":{%q:"2",%q:""}}}`, coreReplicasKey, coreMeltdownKey)
	r.Endpoints("database", 1, 0)
	stateDir := t.TempDir()
	d := r.start("leaderElection: {namespace: $NS, name: blackwatch}"+coreTarget+coreDatabaseProbe+"  - {name: renewal, leaseRenewal: {}}\n"+
		coreHeld("load-balancer", "web", "held")+coreCheckoutPods, "--dry-run", "--state-dir", stateDir)
	d.WaitLog("held", "would")

	r.blackOut(d)
	d.WaitLog("web", "would")
	d.WaitStatus(func(s harness.Status) error {
		if web := s.Target("prod").Dependent("web"); !strings.Contains(web.Message, "would") {
			return fmt.Errorf("web = %+v, want to hear what would be done", web)
		}
		return nil
	})
	r.restore(d)
	r.loseDatabase(d)
	r.Pod(coreCheckoutPod("looping", controlplane.PodCrashLooping))
	r.Endpoints("database", 1, 0)
	d.WaitLog("looping", "would")
	d.Stop()

	if len(r.Audit(r.user, nil)) == 0 {
		t.Error("the audit log has nothing from the daemon")
	}
	if writes := r.Audit(r.user, controlplane.Request.Write); len(writes) > 0 {
		t.Errorf("writes = %v, want none", writes)
	}
	if files, err := os.ReadDir(stateDir); err != nil || len(files) > 0 {
		t.Errorf("the state directory has %v (error %v), want nothing", files, err)
	}
}
