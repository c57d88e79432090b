package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A webhookRig registers webhooks in one namespace, and checks just those through the binary.
type webhookRig struct {
	*harness.Cluster
	t     *testing.T
	user  *controlplane.User
	names []string
	// server is the URL by which the binary reaches the apiserver.
	server string
}

func newWebhookRig(t *testing.T, c *harness.Cluster, grants ...controlplane.Grant) *webhookRig {
	if len(grants) == 0 {
		grants = append(grants, controlplane.Everything())
	}
	r := &webhookRig{Cluster: c, t: t, user: c.User(grants...), server: c.URL}
	t.Cleanup(func() {
		if writes := c.Audit(r.user, controlplane.Request.Write); len(writes) > 0 {
			t.Errorf("the probe sent more than dry runs: %v", writes)
		}
	})
	return r
}

// webhookGrantsWithoutMetrics allows all but /metrics, which is not a resource.
func webhookGrantsWithoutMetrics() controlplane.Grant {
	return controlplane.Allow("", controlplane.Rule("*", "*", "*"))
}

type webhookEdit func(*registrationv1.ValidatingWebhook)

func webhookFailsOpen(w *registrationv1.ValidatingWebhook) {
	w.FailurePolicy = new(registrationv1.Ignore)
}

func webhookOn(operations, group, resources string) webhookEdit {
	return func(w *registrationv1.ValidatingWebhook) {
		w.Rules = []registrationv1.RuleWithOperations{controlplane.WebhookRule(operations, group, resources)}
	}
}

func webhookCondition(name, expression string) webhookEdit {
	return func(w *registrationv1.ValidatingWebhook) {
		w.MatchConditions = []registrationv1.MatchCondition{{Name: name, Expression: expression}}
	}
}

func webhookService(namespace, name string, port int32) webhookEdit {
	return func(w *registrationv1.ValidatingWebhook) {
		w.ClientConfig.URL, w.ClientConfig.Service = nil, &registrationv1.ServiceReference{Namespace: namespace, Name: name, Port: &port}
	}
}

func (r *webhookRig) name(short string) string { return short + "." + r.Namespace + ".example.com" }

func (r *webhookRig) entry(short string, mode controlplane.WebhookMode, edits []webhookEdit) (*controlplane.Webhook, registrationv1.ValidatingWebhook) {
	backend := r.Webhook()
	backend.Set(mode)
	entry := backend.Validating(r.name(short), controlplane.WebhookRule("CREATE", "", "configmaps"))
	entry.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: r.Namespace}}
	for _, edit := range edits {
		edit(&entry)
	}
	r.names = append(r.names, entry.Name)
	return backend, entry
}

// validating registers a webhook, which unless edited fails closed on the creation of ConfigMaps.
func (r *webhookRig) validating(short string, mode controlplane.WebhookMode, edits ...webhookEdit) *controlplane.Webhook {
	backend, entry := r.entry(short, mode, edits)
	r.Register(entry)
	return backend
}

// mutating is like validating. The apiserver calls these in the order of their names.
func (r *webhookRig) mutating(short string, mode controlplane.WebhookMode, edits ...webhookEdit) *controlplane.Webhook {
	backend, v := r.entry(short, mode, edits)
	entry := backend.Mutating(v.Name, v.Rules...)
	entry.ClientConfig, entry.FailurePolicy, entry.NamespaceSelector = v.ClientConfig, v.FailurePolicy, v.NamespaceSelector
	configurations := r.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	_, err := configurations.Create(r.t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: v.Name}, Webhooks: []registrationv1.MutatingWebhook{entry},
	}, metav1.CreateOptions{})
	harness.Must(r.t, err)
	r.t.Cleanup(func() { _ = configurations.Delete(context.Background(), v.Name, metav1.DeleteOptions{}) })
	return backend
}

func (r *webhookRig) config(more string) string {
	return harness.Config(`
targets:
- name: c
  internal: {kubeconfig: %s}
  interval: 200ms
  failureThreshold: 1
  probes:
  - {name: p, webhooks: {names: [%s]}}
%s`, r.Kubeconfig(r.user, r.server), strings.Join(r.names, ", "), more)
}

// expect checks until the result is as wanted, since the apiserver takes a moment to notice a new webhook.
func (r *webhookRig) expect(want wantedProbe) harness.Probe {
	r.t.Helper()
	want.culprits = slices.Clone(want.culprits)
	for i, short := range want.culprits {
		want.culprits[i] = r.name(short)
	}
	return checkUntil(r.t, "p", want, "--config", harness.File(r.t, "config.yaml", r.config("")))
}

// wantedProbe is what a check should say of one probe. An empty reason is any.
type wantedProbe struct {
	state, reason string
	culprits      []string
	// says are parts of the message or the warnings.
	says []string
	// bypassed makes the check Degraded though the probe is Up.
	bypassed bool
}

func (w wantedProbe) compare(got harness.Probe) error {
	text := got.Message + "\n" + strings.Join(got.Warnings, "\n")
	if got.State != w.state || w.reason != "" && got.Reason != w.reason || !slices.Equal(got.Culprits, w.culprits) ||
		slices.ContainsFunc(w.says, func(part string) bool { return !strings.Contains(text, part) }) {
		return fmt.Errorf("got %+v\nwant %+v", got, w)
	}
	return nil
}

// checkUntil runs `check` until the probe is as wanted and the exit code agrees. The other probes must be no worse.
func checkUntil(t *testing.T, probe string, want wantedProbe, args ...string) (got harness.Probe) {
	t.Helper()
	harness.Eventually(t, func() error {
		result := harness.Run(t, append([]string{"check", "-o", "json"}, args...)...)
		status, err := harness.ParseStatus([]byte(result.Stdout))
		if err != nil || len(status.Targets) != 1 {
			t.Fatalf("check printed no report of one target: %v\n%s", err, result.Output())
		}
		got = status.Targets[0].Probe(probe)
		if err := want.compare(got); err != nil {
			return err
		}
		code := slices.Index([]string{"Up", "Degraded", "Black", "Unknown"}, want.state)
		if want.bypassed {
			code = 1
		}
		if result.Code != code {
			return fmt.Errorf("exit code %d, want %d\n%s", result.Code, code, status)
		}
		return nil
	})
	return got
}
