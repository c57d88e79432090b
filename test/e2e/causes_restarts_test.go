package e2e

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestALoneControllerProbeRestartsOnlyWhatIsAtFault(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	stopManager := r.lead("kube-controller-manager", causesAs(r.Client))
	var throttled atomic.Bool
	front := r.Interceptor(func(w http.ResponseWriter, req *http.Request, apiserver http.Handler) {
		if throttled.Load() && strings.HasSuffix(req.URL.Path, "/leases") {
			controlplane.Throttle(w)
		} else {
			apiserver.ServeHTTP(w, req)
		}
	})
	d, restarted := r.guard(r.Kubeconfig(r.User(controlplane.Everything()), front.URL), "")
	d.WaitProbe("prod", "manager", "Up")

	lift := r.deny("leaders", "leases", `object.metadata.name == "kube-controller-manager"`, "Forbidden")
	causesWithheld(d, "leaders-binding")
	lift()
	d.WaitProbe("prod", "manager", "Up")

	throttled.Store(true)
	stopManager()
	causesWithheld(d, "Leases cannot be read")
	causesSpared(t, restarted)
	throttled.Store(false)
	causesRestarted(t, restarted)
}

func TestAControllerThatRecoversInMidLookIsSpared(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	r.lead("kube-controller-manager", causesAs(r.Client))
	looking := make(chan struct{}, 1)
	front := r.Interceptor(func(w http.ResponseWriter, req *http.Request, apiserver http.Handler) {
		apiserver.ServeHTTP(w, req)
		if strings.HasSuffix(req.URL.Path, "kube-node-lease/leases") && len(looking) == 0 {
			looking <- struct{}{}
		}
	})
	// Without the metrics, it watches for as long as nobody renews.
	d, restarted := r.guard(r.Kubeconfig(r.blindUser, front.URL), "")
	d.WaitProbe("prod", "manager", "Up")

	harness.Must(t, r.ExceedEtcdQuota(t.Context()))
	select {
	case <-looking:
	case <-time.After(time.Minute):
		t.Fatal("the Leases of others are not read")
	}
	harness.Must(t, r.DisarmEtcdAlarm(t.Context()))
	causesSpared(t, restarted)
	d.WaitProbe("prod", "manager", "Up")
	causesSpared(t, restarted)
}

func TestAWebhookOnOneControllersLeaseBarsItsRestart(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	stopOperator := r.leadIn(r.Namespace, "operator", causesAs(r.Client))
	stopManager := r.lead("kube-controller-manager", causesAs(r.Client))
	backend := r.hookLeases()
	lease := "name: operator, namespace: " + r.Namespace
	d, restarted := r.guardLease(lease, r.admin, causesRenewal)
	alone, restartedAlone := r.guardLease(lease, r.admin, "")

	for mode, why := range map[controlplane.WebhookMode]string{controlplane.WebhookRefuse: "fails at webhook leases.example.com", controlplane.WebhookHang: "takes over"} {
		d.WaitProbe("prod", "manager", "Up")
		alone.WaitProbe("prod", "manager", "Up")
		backend.Set(mode)
		causesWithheld(d, why)
		causesWithheld(alone, why)
		backend.Set(controlplane.WebhookAllow)
	}
	d.WaitProbe("prod", "manager", "Up")
	alone.WaitProbe("prod", "manager", "Up")
	causesSpared(t, func() bool { return restarted() || restartedAlone() })

	// The counts do not say whose renewals it refuses, and it might exempt us on another's Lease.
	both, restartedManager := r.guard(r.admin, causesRenewal+"\n  - {name: operator, controllerLease: {staleAfter: 9s, "+lease+"}}")
	backend.Set(controlplane.WebhookRefuse)
	both.WaitProbe("prod", "operator", "Black")
	stopManager()
	causesWithheld(both, "has refused requests for Leases")
	causesSpared(t, restartedManager)

	stopOperator()
	backend.Set(controlplane.WebhookAllow)
	causesRestarted(t, restarted, restartedAlone, restartedManager)
}

func TestAFullPriorityLevelSparesOnlyWhomItStarves(t *testing.T) {
	t.Parallel()
	const queued = "type: Queue, queuing: {queues: 1, handSize: 1, queueLengthLimit: 50}"
	t.Run("an operator that waits in its queue", func(t *testing.T) {
		t.Parallel()
		r := newCausesRig(t, "--request-timeout=10m")
		operator := r.User(controlplane.Everything())
		r.lead("kube-controller-manager", causesAs(r.Client))
		r.leadIn(r.Namespace, "operator", causesAs(operator.Client()))
		lease := "name: operator, namespace: " + r.Namespace
		d, restarted := r.guardLease(lease, r.admin, causesRenewal)
		alone, restartedAlone := r.guardLease(lease, r.admin, "")
		d.WaitProbe("prod", "manager", "Up")
		alone.WaitProbe("prod", "manager", "Up")

		r.starve(queued, operator)
		causesWithheld(d, "priority level controllers is full")
		causesWithheld(alone, "priority level controllers is full")
		causesSpared(t, func() bool { return restarted() || restartedAlone() })
	})
	t.Run("but no wedged controller outside it", func(t *testing.T) {
		t.Parallel()
		r := newCausesRig(t, "--request-timeout=10m")
		stopManager := r.lead("kube-controller-manager", causesAs(r.Client))
		d, restarted := r.guard(r.admin, causesRenewal)
		_, restartedAlone := r.guard(r.admin, "")
		r.starve("type: Reject")
		causesWaitFinding(d, "prioritylevelconfiguration/controllers", "Degraded")

		stopManager()
		causesRestarted(t, restarted, restartedAlone)
	})
}

func TestAnObjectThatIsTooLargeIsNotEtcdsFault(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	// Nothing else is written but the apiserver's own Leases, which are seconds apart.
	large := &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: "large"},
		Template:   corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a", Args: []string{strings.Repeat("x", 1_700_000)}}}}},
	}
	create := func(ctx context.Context) error {
		_, err := r.Client.CoreV1().PodTemplates(r.Namespace).Create(ctx, large, metav1.CreateOptions{})
		return err
	}
	if err := create(t.Context()); err == nil || !strings.Contains(err.Error(), "etcdserver: request is too large") {
		t.Fatalf("the object is not refused by etcd: %v", err)
	}
	causesRepeat(t, 300*time.Millisecond, func(ctx context.Context) { _ = create(ctx) })
	for range 2 {
		if code, target := causesCheck(t, "--kubeconfig", r.admin); code != 0 {
			t.Errorf("exit code %d: %+v", code, target.Findings)
		}
	}
}
