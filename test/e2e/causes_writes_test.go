package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const causesRenewal = "  - {name: renewal, leaseRenewal: {}}"

func TestEtcdOverItsQuotaIsTheCause(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	stopManager := r.lead("kube-controller-manager", causesAs(r.Client))
	r.healthy(r.admin)

	harness.Must(t, r.ExceedEtcdQuota(t.Context()))
	// The apiserver reads its counters one after another, so writes that go on meanwhile set them apart.
	stopWriter := causesRepeat(t, 10*time.Millisecond, func(ctx context.Context) {
		_, _ = r.Client.CoreV1().ConfigMaps(r.Namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "busy-"}}, metav1.CreateOptions{})
	})
	d, restarted := r.guard(r.admin, causesRenewal)
	_, restartedAlone := r.guard(r.admin, "")
	d.WaitProbe("prod", "manager", "Black") // this probe only infers the fault, and EtcdFull must win over it
	if f := causesWaitFinding(d, "etcd", "Black", "space quota"); f.Reason != "EtcdFull" {
		t.Errorf("reason = %s, want EtcdFull", f.Reason)
	}
	for range 5 {
		code, target := causesCheck(t, "--kubeconfig", r.admin)
		if err := causesFirst(target, "etcd", "Black", "refuses writes"); code != 2 || err != nil {
			t.Errorf("exit code %d, want 2: %v", code, err)
		}
	}
	stopWriter()
	r.finds(r.blind, "etcd", "Black", "seems to refuse writes")
	causesSpared(t, func() bool { return restarted() || restartedAlone() })
	if findings := d.Status().Target("prod").Findings; len(findings) != 1 {
		t.Errorf("want one cause: %+v", findings)
	}

	harness.Must(t, r.DisarmEtcdAlarm(t.Context()))
	r.healthy(r.admin)
	r.healthy(r.blind)
	if refused := r.Audit(r.blindUser, controlplane.Request.Refused); len(refused) > 0 {
		t.Errorf("refused: %v", refused)
	}

	// The failed writes are still counted, and explain nothing now.
	stopManager()
	causesWaitFinding(d, "controller/kube-controller-manager", "Black")
	causesRestarted(t, restarted, restartedAlone)
}

func TestEtcdThatStallsIsTheCause(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	stopManager := r.lead("kube-controller-manager", causesAs(r.Client))
	d, restarted := r.guard(r.admin, causesRenewal)
	alone, restartedAlone := r.guard(r.admin, "")
	d.WaitProbe("prod", "renewal", "Up")
	alone.WaitProbe("prod", "manager", "Up")

	between := make(chan struct{})
	causesRepeat(t, 3*time.Second, func(ctx context.Context) {
		_ = r.PauseEtcd()
		time.Sleep(7 * time.Second)
		_ = r.ResumeEtcd(ctx)
		select {
		case between <- struct{}{}:
		default:
		}
	})
	<-between
	// A real one exits when it loses its Lease, and the kubelet soon backs off from starting it.
	stopManager()
	for _, look := range []struct {
		kubeconfig string
		after      time.Duration
	}{{r.admin, 0}, {r.admin, 4 * time.Second}, {r.blind, 4 * time.Second}} {
		<-between
		time.Sleep(look.after)
		code, target := causesCheck(t, "--kubeconfig", look.kubeconfig)
		if err := causesFirst(target, "etcd", "Black"); code != 2 || err != nil {
			t.Errorf("%s after a stall: exit code %d: %v", look.after, code, err)
		}
	}
	d.WaitStatus(func(s harness.Status) error {
		if p := s.Target("prod").Probe("renewal"); p.Reason != "EtcdSlow" {
			return fmt.Errorf("renewal = %+v, want EtcdSlow", p)
		}
		return nil
	})
	causesSpared(t, func() bool { return restarted() || restartedAlone() })
}

func TestAFullPriorityLevelIsNamed(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	controller := r.User(controlplane.Everything())
	r.lead("kube-controller-manager", causesAs(controller.Client()))
	r.healthy(r.admin)
	d, restarted := r.guard(r.admin, causesRenewal)
	alone, restartedAlone := r.guard(r.admin, "")
	d.WaitProbe("prod", "renewal", "Up")

	relieve := r.starve("type: Reject", controller)
	const id = "prioritylevelconfiguration/controllers"
	r.finds(r.admin, id, "Black", "priority level controllers is full")
	causesWaitFinding(d, id, "Black")
	d.WaitProbe("prod", "manager", "Black")
	causesWaitFinding(alone, id, "Black")
	causesSpared(t, func() bool { return restarted() || restartedAlone() })

	relieve()
	r.healthy(r.admin)
	d.WaitProbe("prod", "renewal", "Up")
}

// deny puts a policy and a binding in force that deny the writes for which the CEL condition holds.
func (r *causesRig) deny(name, resources, condition, reason string) (lift func()) {
	r.Manifest(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%[2]q]}]
  validations: [{expression: %[3]q, message: no way, reason: %[4]s}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s-binding}
spec: {policyName: %[1]s, validationActions: [Deny, Audit]}`, name, resources, "!("+condition+")", reason)
	return func() {
		harness.Must(r.t, r.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(r.t.Context(), name+"-binding", metav1.DeleteOptions{}))
	}
}

func TestAPolicyThatDeniesLeasesIsNamed(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	r.lead("kube-controller-manager", causesAs(r.User(controlplane.Everything()).Client()))
	r.Kubelets(controlplane.KubeletOptions{})
	named := func(kubeconfig, policy string) harness.Finding {
		t.Helper()
		target := r.finds(kubeconfig, "validatingadmissionpolicy/"+policy, "Black", policy+"-binding")
		if p := target.Probe("lease-renewal"); strings.Contains(p.Message, "grant") {
			t.Errorf("a grant would not help: %s", p.Message)
		}
		return target.Findings[0]
	}

	r.deny("everything", "*", "true", "Forbidden")
	f := named(r.admin, "everything")
	named(r.blind, "everything")
	const repair = `{"spec":{"validationActions":["Warn"]}}`
	if !strings.HasSuffix(f.Repair, "patch validatingadmissionpolicybinding everything-binding --type=merge -p '"+repair+"'") || !strings.Contains(f.Undo, `["Deny","Audit"]`) {
		t.Errorf("repair %s, undo %s", f.Repair, f.Undo)
	}
	_, err := r.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Patch(t.Context(), "everything-binding", types.MergePatchType, []byte(repair), metav1.PatchOptions{})
	harness.Must(t, err)
	r.healthy(r.admin)

	lift := r.deny("node-leases", "leases", `request.namespace == "kube-node-lease"`, "Invalid")
	named(r.blind, "node-leases")
	lift()
	r.healthy(r.admin)

	// Our dry runs pass this one.
	lift = r.deny("kubelets", "leases", `"system:nodes" in request.userInfo.groups`, "Forbidden")
	named(r.admin, "kubelets")
	lift()
	r.healthy(r.admin)

	// These refuse nobody but us.
	r.deny("holders-only", "leases", `request.namespace == "kube-node-lease" && !("system:nodes" in request.userInfo.groups)`, "Forbidden")
	r.deny("not-us", "leases", fmt.Sprintf("request.userInfo.username == %q", r.blindUser.Name), "Forbidden")
	harness.Eventually(t, func() error {
		code, target := causesCheck(t, "--kubeconfig", r.blind)
		if p := target.Probe("lease-renewal"); code != 3 || !strings.Contains(p.Message, "(binding not-us-binding) denies our Lease in kube-system, but not those of others") {
			return fmt.Errorf("exit code %d, want 3: %+v", code, p)
		}
		return nil
	})
	r.healthy(r.admin)
}

func TestAControllerThatNeverGotALeaseIsNamed(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	r.healthy(r.admin) // as on a managed control plane that hides both Leases

	r.lead("kube-scheduler", causesAs(r.Client))
	const id = "controller/kube-controller-manager"
	r.finds(r.admin, id, "Black", "has no Lease, although kube-scheduler has one")
	d, restarted := r.guard(r.admin, causesRenewal)
	causesWithheld(d, "has never held its Lease")
	causesWaitFinding(d, id, "Black")
	if d.Stop(); restarted() {
		t.Error("it was restarted, though nothing shows that it is wedged")
	}

	r.Kubelets(controlplane.KubeletOptions{Count: 1}) // a cluster with controllers should have nodes
	// One that has done its work may run without leader election, so nothing is done about it.
	_, err := r.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kube-root-ca.crt"}}, metav1.CreateOptions{})
	harness.Must(t, err)
	if p := r.finds(r.admin, id, "Degraded").Probe("kube-controller-manager"); p.State != "Unknown" {
		t.Errorf("probe = %+v, want Unknown", p)
	}

	staticPod := func(name, flag string) {
		_, err := r.Client.CoreV1().Pods(metav1.NamespaceSystem).Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name + "-host", Labels: map[string]string{"component": name}},
			Spec:       corev1.PodSpec{NodeName: "host", Containers: []corev1.Container{{Name: name, Image: name, Command: []string{name, flag}}}},
		}, metav1.CreateOptions{})
		harness.Must(t, err)
	}
	staticPod("kube-controller-manager", "--leader-elect=false")
	r.healthy(r.admin)

	harness.Must(t, r.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(t.Context(), "kube-scheduler", metav1.DeleteOptions{}))
	staticPod("kube-scheduler", "--leader-elect=true")
	target := r.finds(r.admin, "controller/kube-scheduler", "Degraded", "its pod kube-scheduler-host exists")
	if slices.ContainsFunc(target.Probes, func(p harness.Probe) bool { return p.Name == "kube-controller-manager" }) {
		t.Errorf("a controller that needs no Lease is listed: %+v", target.Probes)
	}
}

func TestNoHoldLandsWhenEtcdsAlarmIsCleared(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	kubelets := r.Kubelets(controlplane.KubeletOptions{Count: 5, Period: 3 * time.Second})
	var daemons []*harness.Daemon
	for name, more := range map[string]string{"with": causesRenewal, "without": ""} {
		r.Deployment(name, 2)
		daemons = append(daemons, harness.Start(t, harness.Config(`
targets:
- name: prod
  internal: {kubeconfig: %s}
  interval: 1s
  probes:
  - {name: kubelets, nodeLeases: {gracePeriod: 12s}}
%s
  dependents: [{workload: {kind: Deployment, namespace: %s, name: %s}, dependsOn: [kubelets], scaleDown: {level: 0}, scaleUp: {level: 0}}]`,
			r.admin, more, r.Namespace, name)))
	}
	allUp := func() {
		for _, d := range daemons {
			d.WaitProbe("prod", "kubelets", "Up")
		}
	}
	allUp()

	harness.Must(t, r.ExceedEtcdQuota(t.Context()))
	for _, d := range daemons {
		d.WaitStatus(func(s harness.Status) error {
			if p := s.Target("prod").Probe("kubelets"); !strings.Contains(p.Message, "storage refuses writes") {
				return fmt.Errorf("kubelets = %+v, want their silence put down to storage", p)
			}
			return nil
		})
	}
	// As real ones do in their back-off, the kubelets take a while to notice.
	kubelets.CutOff()
	harness.Must(t, r.DisarmEtcdAlarm(t.Context()))
	time.Sleep(2 * time.Second)
	kubelets.Reconnect()
	allUp()
	for _, name := range []string{"with", "without"} {
		if generation := r.GetDeployment(name).Generation; generation != 1 {
			t.Errorf("the dependent %s a leaseRenewal probe was written to", name)
		}
	}

	kubelets.CutOff()
	r.WaitReplicas("with", 0)
	r.WaitReplicas("without", 0)
}
