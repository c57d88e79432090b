package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const causesNoAdmin = `!("system:masters" in request.userInfo.groups)`

// losing returns a kubeconfig for which those requests of a sort get a 503 that lost picks by their number.
func (r *causesRig) losing(method, suffix string, lost func(nth int32) bool) string {
	var seen atomic.Int32
	front := r.Interceptor(func(w http.ResponseWriter, req *http.Request, apiserver http.Handler) {
		if req.Method == method && strings.HasSuffix(req.URL.Path, suffix) && lost(seen.Add(1)) {
			http.Error(w, "upstream connect error", http.StatusServiceUnavailable)
		} else {
			apiserver.ServeHTTP(w, req)
		}
	})
	return r.Kubeconfig(r.User(controlplane.Everything()), front.URL)
}

// guardOperator is like guard for the Lease "operator" in the rig's namespace, and waits for it to be Up.
func (r *causesRig) guardOperator(kubeconfig, moreProbes string) (d *harness.Daemon, restarted func() bool) {
	d, restarted = r.guardLease("name: operator, namespace: "+r.Namespace, kubeconfig, moreProbes)
	d.WaitProbe("prod", "manager", "Up")
	return d, restarted
}

// hookLeases puts a webhook on the renewals in the rig's namespace.
func (r *causesRig) hookLeases(conditions ...registrationv1.MatchCondition) *controlplane.Webhook {
	backend := r.Webhook()
	hook := backend.Validating("leases.example.com", controlplane.WebhookRule("UPDATE", "coordination.k8s.io", "leases"))
	hook.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: r.Namespace}}
	hook.TimeoutSeconds, hook.MatchConditions = new(int32(10)), conditions
	r.Register(hook)
	return backend
}

func TestALostRequestDoesNotConvictAController(t *testing.T) {
	t.Parallel()
	first, second := func(nth int32) bool { return nth == 1 }, func(nth int32) bool { return nth == 2 }
	t.Run("a list, under a policy", func(t *testing.T) {
		t.Parallel()
		r := newCausesRig(t)
		stop := r.leadIn(r.Namespace, "operator", causesAs(r.User(controlplane.Everything()).Client()))
		d, restarted := r.guardOperator(r.losing("GET", "kube-system/leases", second), "")
		r.deny("leaders", "leases", `object.metadata.name == "operator"`, "Forbidden")
		causesWithheld(d, "leaders-binding")
		causesSpared(t, restarted)
		stop()
		causesRestarted(t, restarted)
	})
	t.Run("a dry run, behind a dead webhook", func(t *testing.T) {
		t.Parallel()
		r := newCausesRig(t)
		r.leadIn(r.Namespace, "operator", causesAs(r.Client))
		backend := r.hookLeases()
		d, restarted := r.guardOperator(r.losing("PUT", "leases/operator", first), "")
		backend.Set(controlplane.WebhookRefuse)
		causesWithheld(d, "fails at webhook")
		causesSpared(t, restarted)
	})
	t.Run("the metrics, at a full priority level", func(t *testing.T) {
		t.Parallel()
		r := newCausesRig(t, "--request-timeout=10m")
		operator := r.User(controlplane.Everything())
		r.leadIn(r.Namespace, "operator", causesAs(operator.Client()))
		d, restarted := r.guardOperator(r.losing("GET", "/metrics", first), "")
		r.starve("type: Reject", operator)
		causesWithheld(d, "priority level controllers is full")
		causesSpared(t, restarted)
	})
	t.Run("metrics that stay lost", func(t *testing.T) {
		t.Parallel()
		r := newCausesRig(t)
		stop := r.leadIn(r.Namespace, "operator", causesAs(r.Client))
		var back atomic.Bool
		d, restarted := r.guardOperator(r.losing("GET", "/metrics", func(int32) bool { return !back.Load() }), "")
		stop()
		causesWithheld(d, "metrics could not be read")
		causesSpared(t, restarted)
		back.Store(true)
		causesRestarted(t, restarted)
	})
}

func TestARefusalThatOnlyTheCountsShowSparesItsVictim(t *testing.T) {
	t.Parallel()
	t.Run("one leader of two", func(t *testing.T) {
		t.Parallel()
		r := newCausesRig(t)
		stop := r.lead("kube-controller-manager", causesAs(r.Client))
		r.lead("kube-scheduler", causesAs(r.Client))
		d, restarted := r.guard(r.admin, causesRenewal)
		alone, restartedAlone := r.guard(r.admin, "")
		alone.WaitProbe("prod", "manager", "Up")
		d.WaitProbe("prod", "manager", "Up")

		r.deny("leaders", "leases", `object.metadata.name == "kube-controller-manager"`, "Forbidden")
		d.WaitProbe("prod", "renewal", "Black")
		harness.Consistently(t, 25*time.Second, func() error {
			if renewal := d.Status().Target("prod").Probe("renewal"); renewal.State != "Black" || restarted() || restartedAlone() {
				return fmt.Errorf("restarted: %t and %t; leaseRenewal is %s", restarted(), restartedAlone(), renewal.State)
			}
			return nil
		})
		stop()
		causesRestarted(t, restarted, restartedAlone)
	})
	t.Run("a dead webhook that exempts us", func(t *testing.T) {
		t.Parallel()
		r := newCausesRig(t)
		stop := r.leadIn(r.Namespace, "operator", causesAs(r.User(controlplane.Everything()).Client()))
		backend := r.hookLeases(registrationv1.MatchCondition{Name: "no-admin", Expression: causesNoAdmin})
		d, restarted := r.guardOperator(r.admin, causesRenewal)
		backend.Set(controlplane.WebhookRefuse)
		causesWithheld(d, "has refused requests for Leases")
		causesSparedFor(t, 12*time.Second, restarted)
		stop()
		causesRestarted(t, restarted)
	})
	t.Run("a holder that asks less often than a watch lasts", func(t *testing.T) {
		t.Parallel()
		r := newCausesRig(t)
		leases := r.User(controlplane.Everything()).Client().CoordinationV1().Leases(r.Namespace)
		lease, err := leases.Create(t.Context(), &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: "operator"},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("a"), LeaseDurationSeconds: new(int32(35)), RenewTime: new(metav1.NowMicro())},
		}, metav1.CreateOptions{})
		harness.Must(t, err)
		var next time.Time
		stop := causesRepeat(t, 500*time.Millisecond, func(ctx context.Context) {
			if time.Now().Before(next) {
				return
			}
			lease.Spec.RenewTime = new(metav1.NowMicro())
			if renewed, err := leases.Update(ctx, lease, metav1.UpdateOptions{}); err == nil {
				lease = renewed
			} else {
				next = time.Now().Add(25 * time.Second)
			}
		})
		d, restarted := r.guardOperator(r.admin, "")
		r.deny("leaders", "leases", `object.metadata.name == "operator" && `+causesNoAdmin, "Forbidden")
		causesWithheld(d, "may not be its own fault")
		causesSparedFor(t, 15*time.Second, restarted)
		stop()
		causesRestarted(t, restarted)
	})
}

func TestADeniedDryRunSparesAControllerUnlessTheCountsShowThatItDoesNotAsk(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	stop := r.leadIn(r.Namespace, "operator", causesAs(r.Client))
	// The holder may be asking this other apiserver, whose counts we do not see.
	system := r.Client.CoordinationV1().Leases(metav1.NamespaceSystem)
	_, err := system.Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "apiserver-other", Labels: map[string]string{"apiserver.kubernetes.io/identity": "kube-apiserver"}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("other"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	d, restarted := r.guardOperator(r.admin, "")
	confined := r.User(controlplane.Allow(r.Namespace, controlplane.Rule("get list update", "coordination.k8s.io", "leases")))
	blind, restartedBlind := r.guardOperator(r.Kubeconfig(confined, r.URL), "")

	lift := r.deny("leaders", "leases", `object.metadata.name == "operator"`, "Forbidden")
	stop()
	causesWithheld(d, "denies a dry run of its renewal")
	causesWithheld(blind, "grant get /metrics")
	causesSpared(t, restarted)

	harness.Must(t, system.Delete(t.Context(), "apiserver-other", metav1.DeleteOptions{}))
	causesRestarted(t, restarted)
	lift()
	causesSpared(t, restartedBlind)
}

func TestCheckNamesThePolicyThatSilencesAnAddOn(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	r.leadIn(r.Namespace, "operator", causesAs(r.Client))
	r.deny("leaders", "leases", `object.metadata.name == "operator"`, "Forbidden")
	for _, more := range []string{"", causesRenewal} {
		file := harness.File(t, "config.yaml", harness.Config(`
targets:
- name: prod
  internal: {kubeconfig: %s}
  probes:
  - {name: manager, controllerLease: {name: operator, namespace: %s, staleAfter: 9s}}
%s`, r.admin, r.Namespace, more))
		harness.Eventually(t, func() error {
			_, target := causesCheck(t, "--config", file)
			return causesFirst(target, "validatingadmissionpolicy/leaders", "Black", "leaders-binding")
		})
	}
}
