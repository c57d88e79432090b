package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const bypassPlainProbe = "  - {name: apiserver, apiserver: {}}\n"

// command starts `blackwatch bypass` for the rig's webhook, and waits until the bypass is in force.
func (r *remedyWebhookRig) command(server string, args ...string) *harness.Daemon {
	r.t.Helper()
	command := harness.Command{Args: append([]string{"bypass", r.name, "--kubeconfig", r.Kubeconfig(r.user, server)}, args...)}.Start(r.t, "")
	command.WaitLog("the control plane passes")
	return command
}

func TestBypassCommandRetriesTheRemoval(t *testing.T) {
	r := newRemedyWebhookRig(t)
	r.backend.Set(controlplane.WebhookRefuse)
	link := r.Proxy()

	command := r.command(link.URL, "--for", "8s")
	link.Set(controlplane.Refuse)
	command.WaitLog("trying again")
	link.Set(controlplane.Pass)
	if code := command.Wait(); code != 0 {
		t.Errorf("exit code = %d, want 0", code)
	}
	harness.Must(t, r.untouched())

	command = r.command(link.URL)
	link.Set(controlplane.Refuse)
	command.Signal(syscall.SIGINT)
	command.WaitLog("interrupt again", "--undo")
	command.Signal(syscall.SIGINT)
	command.Wait()
	harness.Must(t, r.bypassed())
}

func TestBypassCommandsOnOneMachineLeaveEachOtherAlone(t *testing.T) {
	first := newRemedyWebhookRig(t)
	second := newRemedyWebhookRigOn(t, first.Sub(t))
	first.backend.Set(controlplane.WebhookRefuse)
	second.backend.Set(controlplane.WebhookRefuse)
	first.command(first.URL)
	version := first.configuration().ResourceVersion

	command := second.command(second.URL)
	command.Stop()
	harness.MustRun(t, "bypass", second.name, "--undo", "--kubeconfig", second.vars["KUBECONFIG"])
	harness.Must(t, second.untouched())
	if first.configuration().ResourceVersion != version {
		t.Errorf("the other command's bypass was touched:\n%s", command.Logs())
	}
}

// The control plane is private, since any other test's daemon would remove the bypass.
func TestAKilledCommandsBypassIsRemovedOrPagedFor(t *testing.T) {
	t.Parallel()
	r := newRemedyWebhookRigOn(t, harness.Private(t))
	as := func(grants ...controlplane.Grant) *remedyRig {
		rig := newRemedyRig(t, r.Cluster)
		rig.runAs(r.User(grants...))
		return rig
	}
	var paged atomic.Bool
	pager := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, call *http.Request) {
		if body, _ := io.ReadAll(call.Body); strings.Contains(string(body), "BlackwatchBypassExpired") {
			paged.Store(true)
		}
	}))
	defer pager.Close()
	reader := as(controlplane.Allow("", controlplane.Rule("list", registrationv1.GroupName, "*")))
	stranger, dry, fleet := as(), as(controlplane.Everything()), as(controlplane.Everything())
	paging := reader.start(bypassPlainProbe + "notify: [{webhook: '" + pager.URL + "'}]\n")
	stranger.start(bypassPlainProbe)
	wouldRemove := dry.start(bypassPlainProbe, "--dry-run")
	harness.Start(t, harness.Config(`
management: {kubeconfig: %[1]s}
targets:
- name: fleet
  discover: {secrets: {name: "{cluster}-kubeconfig"}}
  internal: {secret: {name: "{cluster}-kubeconfig"}}
  interval: 500ms
  initialDelay: 0s
  probes: [{name: apiserver, apiserver: {}}]
`, as(controlplane.Everything()).vars["KUBECONFIG"]))
	r.Manifest("{apiVersion: v1, kind: Secret, metadata: {name: one-kubeconfig}, stringData: {kubeconfig: %q}}", fleet.user.Kubeconfig(r.URL))

	r.backend.Set(controlplane.WebhookRefuse)
	r.command(r.URL, "--for", "8s").Kill()
	r.backend.Set(controlplane.WebhookAllow)

	undo := `undo: +blackwatch bypass ` + r.name + ` --undo --kubeconfig=`
	causesWaitMetric(t, paging, fmt.Sprintf(`blackwatch_webhook_bypass_expired{target="prod",webhook=%q} 1`, r.name))
	checkSays(t, checkWith("--kubeconfig", r.vars["KUBECONFIG"]), 1, "has expired", undo)
	checkSays(t, checkWith("--config", paging.ConfigPath), 1, "has expired", undo)
	remedyWaitAction(paging, "unbypass", "failed", "grant patch")
	remedyWaitAction(wouldRemove, "unbypass", "dry-run", "would have removed")
	harness.Eventually(t, func() error {
		if !paged.Load() {
			return errors.New("nobody has been paged")
		}
		return nil
	})
	harness.Must(t, errors.Join(r.bypassed(), reader.wroteNothing(), dry.wroteNothing()))
	for _, rig := range []*remedyRig{reader, stranger} {
		if refused := r.Audit(rig.user, controlplane.Request.Refused); len(refused) > 0 {
			t.Errorf("refused: %v", refused)
		}
	}
	probed := r.Audit(fleet.user, func(q controlplane.Request) bool { return strings.HasPrefix(q.URI, "/readyz") })
	polled := r.Audit(fleet.user, func(q controlplane.Request) bool { return q.Group == registrationv1.GroupName })
	if len(probed) == 0 || len(polled) > 0 {
		t.Errorf("a fleet's target was probed %d times, and asked %v", len(probed), polled)
	}

	// A dead webhook on everything takes access reviews away too.
	everything := r.Webhook()
	everything.Set(controlplane.WebhookRefuse)
	harness.Must(t, r.RegisterWebhook(t.Context(), everything.Validating("all.example.com", controlplane.WebhookRule("*", "*", "*"))))
	remover := r.start(bypassPlainProbe)
	remedyWaitAction(remover, "unbypass", "done", "its time is over")
	harness.Must(t, r.untouched())
	remedyWait(paging, func(s remedyStatus) bool { return len(s.Bypasses) == 0 })
}

func TestABypassInForceIsShownAndLeftToItsMaker(t *testing.T) {
	r := newRemedyWebhookRig(t)
	onlooker := newRemedyRig(t, r.Cluster)
	d := onlooker.start(bypassPlainProbe)
	r.backend.Set(controlplane.WebhookRefuse)
	r.command(r.URL).Kill()

	remedyWait(d, r.shownActive)
	checkSays(t, checkWith("--config", d.ConfigPath, "--verbose"), 1, `undo: +blackwatch bypass `+r.name+` --undo`)
	harness.Consistently(t, remedyQuiet, r.bypassed)
}

// The control plane is private, since other tests' daemons would write too.
func TestAnEntryWithAMadeUpEndGoesAndNothingElseDoes(t *testing.T) {
	t.Parallel()
	r := newRemedyWebhookRigOn(t, harness.Private(t), registrationv1.MatchCondition{Name: "owners", Expression: "true"})
	r.start(bypassPlainProbe)
	longAgo := time.Now().Add(-25 * time.Hour).Format(time.RFC3339)
	record := fmt.Sprintf(`{%q: {"since": %q, "expires": "9999-01-01T00:00:00Z"}, "owners": 5}`, r.name, longAgo)
	patch := fmt.Sprintf(`[{"op": "add", "path": "/webhooks/0/matchConditions/-", "value": {"name": %[1]q, "expression": "true"}},
		{"op": "add", "path": "/metadata/annotations", "value": {%[1]q: %q}}]`, remedyEntry, record)
	_, err := r.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Patch(t.Context(), r.name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	harness.Must(t, err)
	harness.Eventually(t, r.untouched)
}

func TestRemediesThatLeftTheConfigWhileNoDaemonRanAreRemoved(t *testing.T) {
	r := newRemedyWebhookRig(t)
	r.Deployment("web", 1)
	const remedies = remedyWebhooksProbe + remedyBypass + "  zombies: {dependsOn: [admission], namespaces: [$NS]}\n"
	d := r.start(remedies, "--state-dir", t.TempDir())
	r.backend.Set(controlplane.WebhookRefuse)
	harness.Eventually(t, r.bypassed)
	harness.Eventually(t, r.marks(1))

	// What one target of a config covers, another of the same cluster leaves alone.
	d.Kill()
	written := len(r.writes())
	harness.ReplaceFile(t, d.ConfigPath, r.config(remedies+"- {name: second, internal: {kubeconfig: $KUBECONFIG}, probes: [{name: apiserver, apiserver: {}}]}\n"))
	d.Restart()
	d.WaitProbe("prod", "admission", "Black")
	harness.Consistently(t, remedyQuiet, func() error {
		if later := r.writes()[written:]; len(later) > 0 {
			return fmt.Errorf("the daemon wrote: %v", later)
		}
		return nil
	})

	d.Kill()
	harness.ReplaceFile(t, d.ConfigPath, r.config(bypassPlainProbe))
	d.Restart()
	harness.Eventually(t, r.untouched)
	harness.Eventually(t, r.marks(0))
}

func TestReleaseOfANamedTargetKeepsRemediesOffBeforehand(t *testing.T) {
	r := newRemedyWebhookRig(t)
	r.Deployment("web", 1)
	d := r.start(remedyWebhooksProbe + remedyBypass + "  zombies: {dependsOn: [admission], namespaces: [$NS]}\n")
	r.release(d.ConfigPath, "1h")
	harness.Must(t, r.untouched())

	harness.MustRun(t, "release", "--config", d.ConfigPath, "--target", "prod", "--for", "1h")
	r.backend.Set(controlplane.WebhookRefuse)
	remedyWaitAction(d, "bypass", "withheld", "keeps the bypass off until")
	remedyWaitAction(d, "mark", "withheld", "keeps zombie marks off until")
	harness.Must(t, errors.Join(r.closed(), r.marks(0)()))

	r.release(d.ConfigPath, "0")
	harness.Eventually(t, r.bypassed)
	harness.Eventually(t, r.marks(1))
}
