package e2e

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// namesake adds a configuration, called before the rig's own, whose webhook differs only in its backend.
func (r *remedyWebhookRig) namesake() *remedyWebhookRig {
	r.t.Helper()
	twin := &remedyWebhookRig{remedyRig: r.remedyRig, name: "a." + r.name, backend: r.Webhook()}
	entry := *r.before.Webhooks[0].DeepCopy()
	entry.ClientConfig.URL = &twin.backend.URL
	client := r.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	var err error
	twin.before, err = client.Create(r.t.Context(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: twin.name}, Webhooks: []registrationv1.ValidatingWebhook{entry},
	}, metav1.CreateOptions{})
	harness.Must(r.t, err)
	r.t.Cleanup(func() { harness.Must(r.t, client.Delete(context.Background(), twin.name, metav1.DeleteOptions{})) })
	return twin
}

func TestOnlyTheDeadOnesOfWebhooksWithOneNameAreBypassed(t *testing.T) {
	t.Parallel()
	for name, probe := range map[string]string{"webhooks": remedyWebhooksProbe, "leaseRenewal": remedyRenewalProbe} {
		t.Run(name, func(t *testing.T) {
			r := newRemedyWebhookRig(t)
			twin := r.namesake()
			r.start(probe + remedyBypass)
			r.backend.Set(controlplane.WebhookRefuse)
			harness.Eventually(t, r.bypassed)
			harness.Consistently(t, remedyQuiet, twin.untouched)

			twin.backend.Set(controlplane.WebhookHang)
			harness.Eventually(t, twin.bypassed)
			harness.Must(t, r.bypassed())

			r.backend.Set(controlplane.WebhookAllow)
			harness.Eventually(t, r.untouched)
			harness.Must(t, twin.bypassed())
			twin.backend.Set(controlplane.WebhookAllow)
			harness.Eventually(t, twin.untouched)
		})
	}
}

func TestADeadNamesakeBehindAnotherIsBypassedToo(t *testing.T) {
	r := newRemedyWebhookRig(t)
	first := r.Webhook()
	entry := first.Mutating(r.name, r.before.Webhooks[0].Rules...)
	entry.NamespaceSelector = r.before.Webhooks[0].NamespaceSelector
	client := r.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	_, err := client.Create(t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: r.name}, Webhooks: []registrationv1.MutatingWebhook{entry},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	defer func() { harness.Must(t, client.Delete(t.Context(), r.name, metav1.DeleteOptions{})) }()

	first.Set(controlplane.WebhookRefuse)
	d := r.start(remedyWebhooksProbe + remedyBypass)
	remedyWaitAction(d, "bypass", "done", "mutatingwebhookconfiguration/"+r.name)
	harness.Consistently(t, remedyQuiet, r.untouched)
	r.backend.Set(controlplane.WebhookRefuse)
	harness.Eventually(t, r.bypassed)
	harness.Eventually(t, func() error { return r.create(nil, "system:kube-controller-manager") })

	// The field manager that gets a dry run past is of no use to a real write.
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "real"}}
	_, err = r.Client.CoreV1().ConfigMaps(r.Namespace).Create(t.Context(), object, metav1.CreateOptions{FieldManager: "blackwatch-past-bypass"})
	r.wantRefused("a real write", err)
}

func TestBypassCommandTellsWebhooksWithOneNameApart(t *testing.T) {
	r := newRemedyWebhookRig(t)
	twin := r.namesake()
	r.backend.Set(controlplane.WebhookRefuse)
	command := r.command(r.URL)
	command.WaitLog(twin.name + " is not seen to be dead")
	harness.Must(t, errors.Join(r.bypassed(), twin.untouched()))
	command.Stop()

	// A bad reply does not say who sent it.
	r.backend.Set(controlplane.WebhookError)
	noMetrics := r.Interceptor(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if request.URL.Path == "/metrics" {
			http.Error(w, "no", http.StatusForbidden)
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	written := len(r.writes())
	result := harness.Run(t, "bypass", r.name, "--kubeconfig", r.Kubeconfig(r.user, noMetrics.URL))
	if result.Code != 1 || !strings.Contains(result.Output(), "do not show which is dead") || len(r.writes()) > written {
		t.Errorf("exit code %d after %v:\n%s", result.Code, r.writes()[written:], result.Output())
	}

	twin.backend.Set(controlplane.WebhookError)
	r.command(r.URL)
	harness.Eventually(t, func() error { return errors.Join(r.bypassed(), twin.bypassed()) })
}
