package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const (
	remedyEntry = "blackwatch.dev/bypass"

	remedyRenewalProbe  = "  - {name: renewal, leaseRenewal: {namespace: $NS}}\n"
	remedyWebhooksProbe = "  - {name: admission, webhooks: {names: [$WEBHOOK]}}\n"
	remedyBypass        = "  webhookBypass: {webhooks: [$WEBHOOK], maxDuration: 1h}\n"
)

// A remedyWebhookRig has a validating webhook whose configuration has its name.
type remedyWebhookRig struct {
	*remedyRig
	name    string
	backend *controlplane.Webhook
	before  *registrationv1.ValidatingWebhookConfiguration
}

// newRemedyWebhookRig starts a parallel test with a live webhook on the namespace's Leases and ConfigMaps.
func newRemedyWebhookRig(t *testing.T, conditions ...registrationv1.MatchCondition) *remedyWebhookRig {
	t.Helper()
	t.Parallel()
	return newRemedyWebhookRigOn(t, harness.SharedForBypasses(t), conditions...)
}

func newRemedyWebhookRigOn(t *testing.T, c *harness.Cluster, conditions ...registrationv1.MatchCondition) *remedyWebhookRig {
	t.Helper()
	r := &remedyWebhookRig{remedyRig: newRemedyRig(t, c)}
	r.name, r.backend = r.Namespace+".example.com", r.Webhook()
	r.vars["WEBHOOK"] = r.name
	entry := r.backend.Validating(r.name, controlplane.WebhookRule("CREATE UPDATE", "*", "configmaps leases"))
	entry.MatchConditions = conditions
	r.Register(entry)
	r.before = r.configuration()
	return r
}

func (r *remedyWebhookRig) configuration() *registrationv1.ValidatingWebhookConfiguration {
	r.t.Helper()
	c, err := r.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(r.t.Context(), r.name, metav1.GetOptions{})
	harness.Must(r.t, err)
	return c
}

// bypassed checks that the webhook is as it was, but for one more entry.
func (r *remedyWebhookRig) bypassed() error {
	webhooks := r.configuration().Webhooks
	conditions := webhooks[0].MatchConditions
	if len(conditions) == 0 || conditions[len(conditions)-1].Name != remedyEntry {
		return fmt.Errorf("no bypass among %v", conditions)
	}
	webhooks[0].MatchConditions = append([]registrationv1.MatchCondition(nil), conditions[:len(conditions)-1]...)
	return remedyDiff(r.before.Webhooks, webhooks)
}

// shownActive looks only at the rig's webhook, since a daemon also shows other tests' bypasses.
func (r *remedyWebhookRig) shownActive(s remedyStatus) bool {
	return slices.Contains(s.Bypasses, remedyBypassStatus{Webhook: r.name, Active: true})
}

func (r *remedyWebhookRig) closed() error {
	return remedyDiff(r.before.Webhooks, r.configuration().Webhooks)
}

func (r *remedyWebhookRig) untouched() error {
	return errors.Join(r.closed(), remedyDiff(r.before.Annotations, r.configuration().Annotations))
}

func remedyDiff[T any](want, got T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("(-want +got):\n%s", diff)
	}
	return nil
}

// create makes a ConfigMap as that user, in those groups.
func (r *remedyWebhookRig) create(dryRun []string, user string, groups ...string) error {
	config := r.Admin.RESTConfig()
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: append(groups, "system:masters")}
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "try-"}}
	_, err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(r.Namespace).Create(r.t.Context(), object, metav1.CreateOptions{DryRun: dryRun})
	return err
}

func (r *remedyWebhookRig) wantRefused(who string, err error) {
	r.t.Helper()
	if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("failed calling webhook %q", r.name)) {
		r.t.Errorf("%s: error = %v, want the dead webhook's", who, err)
	}
}

func TestBypassExemptsOnlyRealWritesOfTheControlPlane(t *testing.T) {
	r := newRemedyWebhookRig(t)
	d := r.start(remedyWebhooksProbe + remedyBypass)
	d.WaitProbe("prod", "admission", "Up")
	r.backend.Set(controlplane.WebhookRefuse)
	harness.Eventually(t, r.bypassed)
	remedyWait(d, r.shownActive)

	for _, who := range [][]string{
		{"system:kube-controller-manager"}, {"system:kube-scheduler"}, {"system:apiserver"},
		{"kubelet", "system:nodes"}, {"controller", "system:serviceaccounts:kube-system"},
	} {
		harness.Eventually(t, func() error { return r.create(nil, who[0], who[1:]...) })
		r.wantRefused("a dry run of "+who[0], r.create([]string{metav1.DryRunAll}, who[0], who[1:]...))
	}
	r.wantRefused("an administrator", r.create(nil, "alice"))
	r.wantRefused("another namespace", r.create(nil, "system:serviceaccount:kube-system-2:a", "system:serviceaccounts:kube-system-2"))
	harness.Consistently(t, remedyQuiet, func() error { return d.Status().ProbeIs("prod", "admission", "Black") })

	r.backend.Set(controlplane.WebhookDeny) // a denial is a live webhook
	harness.Eventually(t, r.untouched)
	remedyWaitAction(d, "unbypass", "done", "answers again")
	if writes := r.writes(); len(writes) != 2 {
		t.Errorf("writes = %v, want one to add and one to remove", writes)
	}
}

func TestBypassOutlastsOurOwnExemptLeaseAndACrash(t *testing.T) {
	r := newRemedyWebhookRig(t, registrationv1.MatchCondition{Name: "owners", Expression: "true"})
	account, err := r.ServiceAccount(t.Context(), metav1.NamespaceSystem, r.Namespace)
	harness.Must(t, err)
	_, err = account.Grant(t.Context(), controlplane.Everything())
	harness.Must(t, err)
	r.runAs(account)
	d := r.start(remedyRenewalProbe + remedyBypass)
	d.WaitProbe("prod", "renewal", "Up")

	r.backend.Set(controlplane.WebhookRefuse)
	harness.Eventually(t, r.bypassed)
	d.WaitProbe("prod", "renewal", "Up")
	harness.Consistently(t, remedyQuiet, r.bypassed)

	d.Kill()
	r.backend.Set(controlplane.WebhookAllow)
	stranger := r.start(remedyRenewalProbe + remedyBypass)
	stranger.WaitProbe("prod", "renewal", "Up")
	harness.Consistently(t, remedyQuiet, r.bypassed)
	d.Restart()
	harness.Eventually(t, r.untouched)
	if writes := r.writes(); len(writes) != 2 {
		t.Errorf("writes = %v, want one to add and one to remove", writes)
	}
}

// The control plane is private, since other tests' daemons remove an expired bypass if its maker is slow.
func TestAnExpiredBypassIsBarredUntilTheWebhookAnswers(t *testing.T) {
	t.Parallel()
	r := newRemedyWebhookRigOn(t, harness.Private(t))
	r.backend.Set(controlplane.WebhookRefuse)
	d := r.start(remedyRenewalProbe + strings.Replace(remedyBypass, "1h", "5s", 1))
	remedyWaitAction(d, "unbypass", "done", "maxDuration is over")

	d.Restart()
	remedyWaitAction(d, "bypass", "withheld", "maxDuration is over")
	harness.Consistently(t, remedyQuiet, r.closed)

	r.backend.Set(controlplane.WebhookAllow)
	harness.Eventually(t, r.untouched)
	r.backend.Set(controlplane.WebhookRefuse)
	remedyWaitAction(d, "bypass", "done", "added a bypass")
}

func TestReleaseTakesABypassOff(t *testing.T) {
	r := newRemedyWebhookRig(t)
	r.backend.Set(controlplane.WebhookRefuse)
	d := r.start(remedyRenewalProbe + remedyBypass)
	harness.Eventually(t, r.bypassed)

	other := harness.File(t, "other.yaml", r.config(remedyRenewalProbe+strings.Replace(remedyBypass, "$WEBHOOK", "other.example.com", 1)))
	r.release(other, "1h")
	harness.Must(t, r.bypassed())

	r.release(d.ConfigPath, "1h")
	remedyWaitAction(d, "bypass", "withheld", "keeps the bypass off until")
	harness.Consistently(t, remedyQuiet, r.closed)

	r.release(d.ConfigPath, "1s")
	harness.Eventually(t, r.bypassed)
	d.Stop()
	harness.Must(t, r.bypassed())
	r.release(d.ConfigPath, "0")
	harness.Must(t, r.untouched())
}

func TestBypassGivesWayToAnOwnerWhoRevertsIt(t *testing.T) {
	r := newRemedyWebhookRig(t)
	r.backend.Set(controlplane.WebhookRefuse)
	d := r.start(remedyRenewalProbe + remedyBypass)
	revert := `[{"op": "remove", "path": "/webhooks/0/matchConditions"}, {"op": "remove", "path": "/metadata/annotations"}]`
	for range 3 {
		harness.Eventually(t, r.bypassed)
		_, err := r.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Patch(t.Context(), r.name, types.JSONPatchType, []byte(revert), metav1.PatchOptions{})
		harness.Must(t, err)
	}
	remedyWaitAction(d, "bypass", "withheld", "keeps reverting")
	harness.Consistently(t, remedyQuiet, r.closed)
	r.backend.Set(controlplane.WebhookAllow)
	harness.Eventually(t, r.untouched)
}

func TestBypassKeepsAMutatingConfigurationsOrderAndItsOwnersEdits(t *testing.T) {
	t.Parallel()
	r := newRemedyRig(t, harness.SharedForBypasses(t))
	live, dead := r.Webhook(), r.Webhook()
	r.vars["WEBHOOK"] = "m." + r.Namespace + ".example.com"
	want := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace}}
	for prefix, backend := range []*controlplane.Webhook{live, dead, live} {
		entry := backend.Mutating("zma"[prefix:prefix+1]+"."+r.Namespace+".example.com", controlplane.WebhookRule("CREATE UPDATE", "*", "leases"))
		entry.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: r.Namespace}}
		want.Webhooks = append(want.Webhooks, entry)
	}
	client := r.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	want, err := client.Create(t.Context(), want, metav1.CreateOptions{})
	harness.Must(t, err)
	defer func() { harness.Must(t, client.Delete(t.Context(), want.Name, metav1.DeleteOptions{})) }()

	dead.Set(controlplane.WebhookHang)
	d := r.start(remedyRenewalProbe + remedyBypass)
	remedyWaitAction(d, "bypass", "done", "mutatingwebhookconfiguration/"+want.Name)
	edit := `[{"op": "add", "path": "/webhooks/1/matchConditions/0", "value": {"name": "owners", "expression": "true"}},
		{"op": "add", "path": "/metadata/annotations/owner", "value": "me"}]`
	edited, err := client.Patch(t.Context(), want.Name, types.JSONPatchType, []byte(edit), metav1.PatchOptions{})
	harness.Must(t, err)
	if len(edited.Webhooks[0].MatchConditions)+len(edited.Webhooks[2].MatchConditions) > 0 {
		t.Errorf("a live webhook was bypassed: %+v", edited.Webhooks)
	}

	d.Reload(r.config(remedyRenewalProbe))
	want.Webhooks[1].MatchConditions = slices.Clone(edited.Webhooks[1].MatchConditions[:1])
	harness.Eventually(t, func() error {
		got, err := client.Get(t.Context(), want.Name, metav1.GetOptions{})
		return errors.Join(err, remedyDiff(want.Webhooks, got.Webhooks), remedyDiff(map[string]string{"owner": "me"}, got.Annotations))
	})
}

func TestBypassesThatAreNotMadeAreExplained(t *testing.T) {
	r := newRemedyWebhookRig(t)
	r.backend.Set(controlplane.WebhookRefuse)
	dry, resting := r.start(remedyRenewalProbe+remedyBypass, "--dry-run"), r.start(remedyRenewalProbe+remedyBypass+remedyMaintenance)
	unlisted := r.start(remedyRenewalProbe + strings.Replace(remedyBypass, "$WEBHOOK", "other.example.com", 1))
	reader := newRemedyRig(t, r.Cluster)
	reader.vars["WEBHOOK"] = r.name
	reader.runAs(r.User(controlplane.Allow("", controlplane.Rule("get list", "*", "*"), controlplane.Rule("create update", "coordination.k8s.io", "leases"))))
	powerless := reader.start(remedyRenewalProbe + remedyBypass)

	remedyWaitAction(dry, "bypass", "dry-run", "would have added a bypass")
	remedyWaitAction(resting, "bypass", "withheld", "maintenance")
	remedyWaitAction(powerless, "bypass", "failed", "cannot patch validatingwebhookconfiguration/"+r.name)
	unlisted.WaitProbe("prod", "renewal", "Black")
	harness.Consistently(t, remedyQuiet, r.wroteNothing)
}

func TestTwoInstancesShareOneBypass(t *testing.T) {
	r := newRemedyWebhookRig(t)
	r.backend.Set(controlplane.WebhookRefuse)
	maker := r.start(remedyRenewalProbe + remedyBypass)
	harness.Eventually(t, r.bypassed)
	// This one goes on blaming the webhook long after the maker has seen it recover.
	slow := r.start("  - {name: renewal, leaseRenewal: {namespace: $NS}, successThreshold: 1000}\n" + remedyBypass)
	slow.WaitProbe("prod", "renewal", "Black")
	remedyWait(slow, r.shownActive)

	r.backend.Set(controlplane.WebhookAllow)
	remedyWaitAction(maker, "unbypass", "done", "answers again")
	harness.Consistently(t, remedyQuiet, r.untouched)
	if writes := r.writes(); len(writes) != 2 {
		t.Errorf("writes = %v, want one to add and one to remove", writes)
	}
}
