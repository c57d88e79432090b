package e2e

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

// inShell runs a line as somebody would who has blackwatch installed, and no kubeconfig.
func inShell(t *testing.T, line string) harness.Command {
	t.Helper()
	bin := t.TempDir()
	harness.Must(t, os.Symlink(harness.Binary(t), filepath.Join(bin, "blackwatch")))
	return harness.Command{Path: "/bin/sh", Args: []string{"-c", "exec " + line}, Env: []string{"PATH=" + bin + ":" + os.Getenv("PATH")}}
}

func paste(t *testing.T, line string) string {
	t.Helper()
	result := inShell(t, line).Run(t)
	if result.Code != 0 || strings.TrimSpace(line) == "" {
		t.Fatalf("%q exited with %d:\n%s", line, result.Code, result.Output())
	}
	return result.Stdout
}

// offeredCommand waits for the page to offer a command that matches a pattern. `status` must have the same.
func offeredCommand(t *testing.T, d *harness.Daemon, target, pattern string) (command string) {
	t.Helper()
	harness.Eventually(t, func() error {
		_, page := d.Get("/?target=" + target)
		for _, code := range regexp.MustCompile(`<code>(.*?)</code>`).FindAllStringSubmatch(page, -1) {
			if command = html.UnescapeString(regexp.MustCompile(`</?span>`).ReplaceAllString(code[1], "")); regexp.MustCompile(pattern).MatchString(command) {
				return fleetMentions("status", []string{harness.MustRun(t, "status", "--address", d.Address, "--target", target).Stdout}, command)
			}
		}
		return fmt.Errorf("no command matches %s:\n%s", pattern, d.Status())
	})
	return command
}

// A bypass is offered for a webhook that blocks its own repair, so this one covers the whole cluster.
func pageOfADeadWebhook(t *testing.T, core *coreRig, tab pageTab) {
	need.Programs(t, "kubectl")
	r := &remedyWebhookRig{remedyRig: newRemedyRig(t, core.Cluster), name: "policy.example.com", backend: core.Webhook()}
	everything := r.backend.Validating(r.name, controlplane.WebhookRule("*", "*", "*"))
	everything.NamespaceSelector = &metav1.LabelSelector{}
	r.Register(everything)
	r.before = r.configuration()
	defer r.backend.Set(controlplane.WebhookAllow)
	// As on a host whose kubeconfig names a load balancer that is down.
	kubeconfig, err := os.ReadFile(r.Kubeconfig(r.user, "https://"+harness.FreeAddress(t)))
	harness.Must(t, err)
	d := harness.Start(t, harness.Config(`
targets:
- name: prod
  internal: {kubeconfig: %q, server: %q, serverName: localhost}
  interval: 500ms
  initialDelay: 0s
  probes: [{name: renewal, leaseRenewal: {namespace: %s}}, {name: admission, webhooks: {names: [%s]}}]`, harness.File(t, "the admin's $HOME.conf", string(kubeconfig)), r.URL, r.Namespace, r.name))
	d.WaitProbe("prod", "renewal", "Up")
	r.backend.Set(controlplane.WebhookRefuse)
	d.WaitProbe("prod", "renewal", "Black")
	d.WaitProbe("prod", "admission", "Black")

	tab.Open("http://" + d.Address + "/")
	tab.showsAtOnce("webhook", "Black", "webhook "+r.name, "Lease renewals are refused")

	coreWantText(t, "what look prints", paste(t, offeredCommand(t, d, "prod", `^kubectl `)), r.name)
	repair := inShell(t, offeredCommand(t, d, "prod", `^blackwatch bypass `)).Start(t, "")
	harness.Eventually(t, r.bypassed)
	repair.Kill()
	tab.showsAtOnce("bypassed", "Bypassed webhook "+r.name, "at most", "To undo it", "--undo")
	paste(t, tab.text(`document.querySelector(".doing code").textContent`))
	harness.Must(t, r.untouched())
}

// outsideThePod runs a line as somebody would who has no blackwatch, and a kubectl that can only enter the daemon's pod.
func outsideThePod(t *testing.T, line string) harness.Command {
	t.Helper()
	pod, err := os.Hostname()
	harness.Must(t, err)
	bin := t.TempDir()
	harness.Must(t, os.WriteFile(filepath.Join(bin, "kubectl"), fmt.Appendf(nil, `#!/bin/sh
[ "$1" = exec ] && shift || exit 99
[ "$1" = -it ] && shift
[ "$1 $2 $3 $4" = "--namespace=ops %s -- blackwatch" ] && shift 4 || exit 99
exec %q "$@"
`, pod, harness.Binary(t)), 0o700))
	return harness.Command{Path: "/bin/sh", Args: []string{"-c", "exec " + line}, Env: []string{"PATH=" + bin}}
}

// The kubeconfig is a file in the pod, and names a server that is down. The webhook and the release cover the whole cluster.
func TestCommandsWorkForADaemonInAPod(t *testing.T) {
	core := coreAlone(t)
	r := &remedyWebhookRig{remedyRig: newRemedyRig(t, core.Cluster), name: "policy.example.com", backend: core.Webhook()}
	everything := r.backend.Validating(r.name, controlplane.WebhookRule("*", "*", "*"))
	everything.NamespaceSelector = &metav1.LabelSelector{}
	r.Register(everything)
	r.before = r.configuration()
	core.Deployment("api", 2)
	address := harness.FreeAddress(t)
	config := harness.File(t, "config.yaml", core.config(strings.Replace(coreTarget, "$INTERNAL}",
		fmt.Sprintf("%q, server: %q, serverName: localhost}", core.Kubeconfig(core.user, "https://"+harness.FreeAddress(t)), core.URL), 1)+
		"  - {name: renewal, leaseRenewal: {namespace: $NS}}\n  - {name: admission, webhooks: {}}\n"+coreHeld("load-balancer", "api")))
	d := harness.Command{
		Args: []string{"run", "--config", config, "--listen", address}, Env: []string{"KUBERNETES_SERVICE_HOST=127.0.0.1", "POD_NAMESPACE=ops"},
	}.Start(t, address)
	d.ConfigPath = config
	coreWaitAllUp(d)
	run := func(pattern string, wantCode int) string {
		t.Helper()
		line := offeredCommand(t, d, "prod", pattern)
		result := outsideThePod(t, line).Run(t)
		if result.Code != wantCode {
			t.Fatalf("%q exited with %d:\n%s", line, result.Code, result.Output())
		}
		return result.Stdout
	}

	r.backend.Set(controlplane.WebhookRefuse)
	d.WaitProbe("prod", "renewal", "Black")
	d.WaitProbe("prod", "admission", "Black")
	coreWantText(t, "what look prints", run(`blackwatch check `, 2), "webhook "+r.name, "--server="+core.URL)
	repair := outsideThePod(t, offeredCommand(t, d, "prod", `blackwatch bypass `)).Start(t, "")
	harness.Eventually(t, r.bypassed)
	repair.Kill()
	run(`--undo`, 0)
	harness.Must(t, r.untouched())
	r.backend.Set(controlplane.WebhookAllow)
	coreWaitAllUp(d)

	core.blackOut(d)
	core.WaitReplicas("api", 0)
	run(`release --config=`, 0)
	core.WaitReplicas("api", 2)
	run(`--for=0`, 0)
	core.WaitReplicas("api", 0)
	d.Reload("targets: [")
	run(`release --kubeconfig=.* --server=`, 0)
	core.WaitReplicas("api", 2)
}

// A release with no config covers the whole cluster, so this test has one of its own.
func TestCommandsWorkWithASecretAndABrokenConfig(t *testing.T) {
	t.Parallel()
	need.Programs(t, "kubectl")
	r := newCoreRig(t, harness.Private(t))
	pasteSubshell := func(line string) string { return paste(t, findings.Quote([]string{"sh", "-c", line}, nil)) }
	r.Deployment("web", 3)
	r.Manifest("{apiVersion: v1, kind: Secret, metadata: {name: prod}, stringData: {kubeconfig: %q, outer.conf: %q}}",
		r.user.Kubeconfig(r.URL), r.user.Kubeconfig(r.balancer.URL))
	target := strings.NewReplacer(
		"{kubeconfig: $INTERNAL}", "{secret: {namespace: $NS, name: prod}}",
		"{kubeconfig: $EXTERNAL}", "{secret: {namespace: $NS, name: prod, key: outer.conf}}").Replace(coreTarget)
	d := r.start("management: {kubeconfig: $INTERNAL}" + target + strings.Replace(coreHeld("load-balancer", "web"), "dependsOn", "in: target, dependsOn", 1))
	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")
	look := offeredCommand(t, d, "prod", `outer\.conf.* && kubectl `)

	d.Reload("targets: [")
	pasteSubshell(offeredCommand(t, d, "prod", `&& blackwatch release --kubeconfig=`))
	harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
	r.restore(d)
	coreWantText(t, "what look prints", pasteSubshell(look), "readyz check passed")

	ran := filepath.Join(t.TempDir(), "ran")
	r.Manifest("{apiVersion: v1, kind: Secret, metadata: {name: prod}, stringData: {outer.conf: %q}}", fmt.Sprintf(`{current-context: c,
  contexts: [{name: c, context: {cluster: c, user: u}}], clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}],
  users: [{name: u, user: {"exec": {apiVersion: client.authentication.k8s.io/v1beta1, command: touch, args: [%q]}}}]}`, r.URL, ran))
	result := inShell(t, findings.Quote([]string{"sh", "-c", look}, nil)).Run(t)
	if _, err := os.Stat(ran); err == nil || result.Code == 0 || !strings.Contains(result.Stdout, "exec:") {
		t.Errorf("with a tenant's plugin in the Secret: it ran: %t; exit code %d\n%s", err == nil, result.Code, result.Output())
	}
}
