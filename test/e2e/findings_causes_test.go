package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestATunnelWithNoAgentIsOneCause(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "tunnel") // a socket's path must be short
	harness.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "proxy")
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "currently no tunnels available", http.StatusInternalServerError)
	}))
	harness.Must(t, proxy.Listener.Close())
	proxy.Listener, err = net.Listen("unix", socket)
	harness.Must(t, err)
	proxy.Start()
	t.Cleanup(proxy.Close)
	c := harness.Private(t, "--egress-selector-config-file="+harness.File(t, "egress.yaml", fmt.Sprintf(`
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- {name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}}`, socket)))

	newAddon(t, c, "metrics").api()
	for name, resource := range map[string]string{"a": "pods", "b": "ingresses.networking.k8s.io", "c": "jobs.batch"} {
		newAddon(t, c, name).webhook("Validating", "validate", resource)
	}
	args := []string{"--kubeconfig", c.Kubeconfig(c.User(controlplane.Everything()), c.URL)}
	oneCause := func(evidence string) {
		t.Helper()
		harness.Eventually(t, func() error {
			f := checkFinds(t, args, 2, "Black tunnel").Findings[0]
			if len(f.Effects) != 4 || f.Blocks[0] != "pods" || !strings.Contains(f.Evidence[0], evidence) {
				return fmt.Errorf("want three webhooks and an API to follow from %q: %+v", evidence, f)
			}
			return nil
		})
	}
	oneCause("proxy error")
	proxy.Close()
	oneCause("dial unix")
}

const policyManifest = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: rule}
spec:
  matchConstraints: {resourceRules: [{operations: [CREATE, UPDATE], apiGroups: [%q], apiVersions: ["*"], resources: [%q]}]}
  validations: [{expression: %q}]
  %s
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: everywhere}
spec: {policyName: rule, validationActions: [Deny, Audit], %s}`

func TestAPolicyIsNamedOnlyWhenItBlocksTheCluster(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	args := []string{"--kubeconfig", c.Kubeconfig(c.User(controlplane.Everything()), c.URL), "--only", "webhooks"}
	reader := []string{"--kubeconfig", c.Kubeconfig(c.User(controlplane.Allow("", controlplane.Rule("get list", "*", "*"))), c.URL), "--only", "webhooks"}
	const id = "validatingadmissionpolicy/rule"
	finds := func(state, reason, blocks string) (f harness.Finding) {
		t.Helper()
		harness.Eventually(t, func() error {
			f = checkFinds(t, args, slices.Index([]string{"Up", "Degraded", "Black"}, state), state+" "+id).Findings[0]
			if f.Reason != reason || f.Blocks[0] != blocks || !strings.Contains(f.Summary, "rule (binding everywhere)") {
				return fmt.Errorf("finding = %+v, want %s on %s", f, reason, blocks)
			}
			return nil
		})
		return f
	}
	// The repair and its undo go through a shell, as when a person pastes them.
	repairs := func(f harness.Finding) {
		t.Helper()
		paste := func(command string) {
			out, err := exec.CommandContext(t.Context(), "sh", "-c", `kubectl() { printf '%s\n' "$@"; }; `+command).Output()
			harness.Must(t, err)
			words := strings.Fields(string(out))
			if len(words) != 7 || words[0] != "--kubeconfig="+args[1] || words[1] != "patch" {
				t.Fatalf("the shell reads %s as %q", command, words)
			}
			resource := strings.NewReplacer("policybinding", "policybindings", "policy", "policies").Replace(words[2])
			harness.Must(t, c.Client.AdmissionregistrationV1().RESTClient().Patch(types.MergePatchType).
				Resource(resource).Name(words[3]).Body([]byte(words[6])).Do(t.Context()).Error())
		}
		paste(f.Repair)
		checkFinds(t, args, 0)
		paste(f.Undo)
		finds(f.State, f.Reason, f.Blocks[0])
	}

	c.Manifest(policyManifest, "", "pods", "has(object.metadata.labels.team)", "", "")
	checkSays(t, checkWith(args...), 0, `warning: ValidatingAdmissionPolicy rule \(binding everywhere\) denies our sample pod`)
	c.Manifest(policyManifest, "", "pods", "false", "", "")
	repairs(finds("Black", "PolicyDeniesAll", "pods"))
	checkFinds(t, reader, 2, "Black "+id)
	c.Manifest(policyManifest, "*", "*", "request.operation == 'DELETE'", "", "")
	finds("Black", "PolicyDeniesAll", "every resource")
	c.Manifest(policyManifest, "", "pods", "true", "paramKind: {apiVersion: v1, kind: ConfigMap}", "paramRef: {name: gone, namespace: default, parameterNotFoundAction: Deny}")
	repairs(finds("Black", "PolicyMisconfigured", "pods"))

	// A ban on another kind is a choice, and a rule that the existing pods meet is a policy at work.
	c.Manifest(policyManifest, "networking.k8s.io", "ingresses", "false", "", "")
	checkFinds(t, args, 0)
	harness.Eventually(t, func() error {
		_, err := c.CreatePod(t.Context(), controlplane.Pod{Namespace: c.Namespace, Name: "web", Labels: map[string]string{"team": "a"}})
		return err
	})
	c.Manifest(policyManifest, "", "pods", "has(object.metadata.labels.owner)", "", "")
	finds("Degraded", "PolicyDeniesPods", "pods")
	c.Manifest(policyManifest, "", "pods", "has(object.metadata.labels.team)", "", "")
	if warnings := checkFinds(t, args, 0).Probe("webhooks").Warnings; len(warnings) > 0 {
		t.Errorf("warnings = %q, want none while the existing pod is allowed", warnings)
	}
}

func TestOneOutageWithFourSymptomsPagesOnce(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	c.Leader("manager")
	c.Leader("scheduler")
	c.Kubelets(controlplane.KubeletOptions{})
	backend, chat := c.Webhook(), newNotifyReceiver(t, nil)
	harness.Must(t, c.RegisterWebhook(t.Context(), backend.Validating("policy.example.com", controlplane.WebhookRule("*", "*", "*"))))
	d := harness.Start(t, harness.Config(`
notify: [{webhook: %q, interval: 1500ms}]
targets:
- name: c
  internal: {kubeconfig: %s}
  interval: 200ms
  probes:
  - {name: admission, webhooks: {}, failureThreshold: 10}
  - {name: renewal, leaseRenewal: {}, failureThreshold: 3}
  - {name: manager, controllerLease: {namespace: %s, name: manager, staleAfter: 6s}}
  - {name: scheduler, controllerLease: {namespace: %[3]s, name: scheduler, staleAfter: 6s}}
  - {name: kubelets, nodeLeases: {gracePeriod: 8s}}`, chat.URL, c.Kubeconfig(c.User(controlplane.Everything()), c.URL), c.Namespace))
	all := func(state string) {
		t.Helper()
		for _, name := range strings.Fields("admission renewal manager scheduler kubelets") {
			d.WaitProbe("c", name, state)
		}
	}
	all("Up")
	backend.Set(controlplane.WebhookRefuse)
	all("Black")
	harness.Must(t, rootsAre(d.Status().Target("c").Findings, "Black host/"+strings.TrimPrefix(backend.URL, "https://")))
	// Two repeats later, the alerts have taken in all four.
	heard := len(chat.all())
	harness.Eventually(t, func() error {
		if len(chat.all()) < heard+2 {
			return errors.New("the alert has not been repeated")
		}
		return nil
	})
	chat.wait("FIRING c: admission is Black: webhook policy.example.com is unreachable")
	harness.Must(t, c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), "policy.example.com", metav1.DeleteOptions{}))
	all("Up")
	chat.wait("RESOLVED")
	d.Stop()
	calls := strings.Join(chat.all(), "\n")
	if alerts := slices.Compact(regexp.MustCompile(`"labels":{[^}]*}`).FindAllString(calls, -1)); len(alerts) != 1 {
		t.Errorf("alerts = %q, want one:\n%s", alerts, calls)
	}
}
