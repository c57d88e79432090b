package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// reportWaitMatch waits until what the daemon serves at path matches every pattern.
func reportWaitMatch(t *testing.T, d *harness.Daemon, path string, patterns ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		_, body := d.Get(path)
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(body) {
				return fmt.Errorf("%s does not match %s:\n%s", path, pattern, body)
			}
		}
		return nil
	})
}

// reportEverything returns all that the daemon shows, by where it shows it.
func reportEverything(t *testing.T, d *harness.Daemon) map[string]string {
	t.Helper()
	shown := map[string]string{
		"the log":        d.Logs(),
		"status":         harness.MustRun(t, "status", "--address", d.Address).Output(),
		"status -o json": harness.MustRun(t, "status", "--address", d.Address, "-o", "json").Output(),
	}
	for _, path := range []string{"/", "/status", "/metrics", "/healthz", "/readyz"} {
		_, shown[path] = d.Get(path)
	}
	return shown
}

func TestReportFollowsAHold(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	config := coreTarget + coreKubeletsProbe + coreHeld("load-balancer", "web")
	r.kubelets(0)
	d := r.start(config)
	reportWaitMatch(t, d, "/metrics", `^blackwatch_can_act{target="prod"} 1$`, `^blackwatch_leader 1$`,
		`^blackwatch_node_leases_expired_ratio{probe="kubelets",target="prod"} `,
		`^blackwatch_probe_last_run_timestamp_seconds{kind="apiserver",probe="apiserver",target="prod"} `,
		`^blackwatch_condition{condition="APIServerAvailable",status="True",target="prod"} 1$`)

	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")
	reportWaitMatch(t, d, "/metrics",
		`^blackwatch_probe_state{kind="apiserver",probe="load-balancer",state="Black",target="prod"} 1$`,
		`^blackwatch_dependent_held{dependent="web",target="prod"} 1$`,
		`^blackwatch_dependent_held_since_timestamp_seconds{dependent="web",target="prod"} `,
		`^blackwatch_actions_total{action="hold",outcome="done",target="prod"} 1$`)
	reportWaitMatch(t, d, "/", `<title>1 Black`, `<rect class="up"[^>]*></rect><rect class="black"`, `>web</td><td><span class="state held">`, `>hold web</td>`)

	table := harness.MustRun(t, "status", "--address", d.Address).Stdout
	for _, row := range []string{`^prod +load-balancer +Black +\w+s `, `^  Held +web, since .* until .* at most `, `^  To stop +blackwatch release --config=`} {
		if !regexp.MustCompile("(?m)" + row).MatchString(table) {
			t.Errorf("no row matches %s in:\n%s", row, table)
		}
	}
	status, err := harness.ParseStatus([]byte(harness.MustRun(t, "status", "--address", "http://"+d.Address, "--target", "prod", "-o", "json").Stdout))
	harness.Must(t, err)
	harness.Must(t, status.DependentIs("prod", "web", "Held"))
	coreWantText(t, "the JSON", string(status.Raw), `"heldUntil": "`)
	if got := harness.Run(t, "status", "--address", d.Address, "--target", "nope"); got.Code == 0 || !strings.Contains(got.Stderr, `no target "nope"`) {
		t.Errorf("status of a target that does not exist: %+v", got)
	}

	r.restore(d)
	d.WaitDependent("prod", "web", "Normal")
	reportWaitMatch(t, d, "/metrics", `^blackwatch_dependent_held{dependent="web",target="prod"} 0$`,
		`^blackwatch_actions_total{action="release",outcome="done",target="prod"} 1$`)
	if _, metrics := d.Get("/metrics"); strings.Contains(metrics, "held_since") {
		t.Error("the time of the hold outlived it")
	}

	d.Reload("targets: [")
	reportWaitMatch(t, d, "/metrics", `^blackwatch_config_last_reload_successful 0$`)
	reportWaitMatch(t, d, "/", `Config refused`)
	d.Reload(r.config(strings.Replace(config, "name: prod", "name: renamed", 1)))
	reportWaitMatch(t, d, "/metrics", `^blackwatch_can_act{target="renamed"} `, `^blackwatch_config_last_reload_successful 1$`)
	harness.Eventually(t, func() error {
		if _, metrics := d.Get("/metrics"); strings.Contains(metrics, `"prod"`) {
			return errors.New("series outlived their target")
		}
		return nil
	})
}

func TestReportStatusCommandExplainsItsFailures(t *testing.T) {
	t.Parallel()
	stranger := newNotifyReceiver(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, `{"ok": true}`) })
	nobody := harness.FreeAddress(t)
	for want, args := range map[string][]string{
		"no daemon answers at " + nobody: {"--address", nobody},
		"did not answer with a status":   {"--address", stranger.URL},
		"neither HOST:PORT nor a URL":    {"--address", "http://"},
		"use table or json":              {"--address", nobody, "-o", "yaml"},
	} {
		if got := harness.Run(t, append([]string{"status"}, args...)...); got.Code == 0 || got.Stdout != "" || !strings.Contains(got.Stderr, want) {
			t.Errorf("status %q = %+v, want a failure with %q", args, got, want)
		}
	}
}

func TestReportKeepsClusterTextAsText(t *testing.T) {
	r := coreParallel(t)
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if !strings.HasSuffix(request.URL.Path, "/leases/leader") && !strings.HasSuffix(request.URL.Path, "/leases") {
			apiserver.ServeHTTP(w, request)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusInternalServerError)
		_ = json.NewEncoder(w).Encode(metav1.Status{Status: metav1.StatusFailure, Message: "marker<script>x</script>\x1b[2J\u009b\u202e\nforged"})
	})
	// A first look that timed out would have the same reason, and only a change of reason is logged.
	d := harness.Start(t, r.config(coreTarget+"  - {name: leader, timeout: 1m, controllerLease: {namespace: $NS, name: leader}}\n"))
	reportWaitMatch(t, d, "/", `marker&lt;script&gt;`)
	d.WaitLog("marker")

	for where, text := range reportEverything(t, d) {
		if strings.ContainsAny(text, "\x1b\u009b\u202e") || strings.Contains(text, "\nforged") {
			t.Errorf("%s passes control characters on: %q", where, text)
		}
		if where == "/" && strings.Contains(text, "<script>x") {
			t.Error("the page passes markup on")
		}
	}
}

func TestReportEvents(t *testing.T) {
	r := coreParallel(t)
	barred := r.Sub(t)
	barred.Workloads()
	r.Deployment("web", 3)
	barred.Deployment("quiet", 2)
	scale := controlplane.Rule("get list watch update patch", "apps", "deployments deployments/scale")
	user := r.User(
		controlplane.Allow(r.Namespace, scale, controlplane.Rule("create", "", "events")),
		controlplane.Allow(barred.Namespace, scale),
	)
	r.vars["INTERNAL"], r.vars["BARRED"] = r.Kubeconfig(user, r.URL), barred.Namespace
	// Events are written in order, so once web has its own, quiet's have had their turn.
	d := r.start(coreTarget + `  dependents:
  - {workload: {kind: Deployment, namespace: $BARRED, name: quiet}, dependsOn: [load-balancer], scaleDown: {level: 0}, scaleUp: {level: 0}}
  - {workload: {kind: Deployment, namespace: $NS, name: web}, dependsOn: [load-balancer], scaleDown: {level: 1}, scaleUp: {level: 1}}
`)
	waitEvent := func(reason, mention string) {
		t.Helper()
		// This is how kubectl describe finds them.
		selector := fmt.Sprintf("involvedObject.kind=Deployment,involvedObject.name=web,involvedObject.uid=%s,reason=%s", r.GetDeployment("web").UID, reason)
		harness.Eventually(t, func() error {
			events, err := r.Client.CoreV1().Events(r.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: selector})
			if err == nil && (len(events.Items) != 1 || !strings.Contains(events.Items[0].Message, mention)) {
				return fmt.Errorf("%s Events = %v, want one that mentions %q", reason, events.Items, mention)
			}
			return err
		})
	}
	r.blackOut(d)
	waitEvent("Held", "load-balancer")
	barred.WaitReplicas("quiet", 0)
	r.restore(d)
	waitEvent("Released", "")
	barred.WaitReplicas("quiet", 2)

	if refused := r.Audit(user, func(q controlplane.Request) bool { return q.Resource == "events" && q.Refused() }); len(refused) > 0 {
		t.Errorf("refused Events: %v", refused)
	}
	asked := r.Audit(user, func(q controlplane.Request) bool {
		return q.Resource == "selfsubjectaccessreviews" && strings.Contains(string(q.Body), `"events"`)
	})
	if len(asked) != 2 {
		t.Errorf("asked %d times about Events, want once for each namespace", len(asked))
	}
}
