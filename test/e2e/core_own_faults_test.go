package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestATokenThatCannotBeSentIsNoOutage(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*testing.T, *clientcmdapi.AuthInfo){
		"it ends in a newline": func(_ *testing.T, user *clientcmdapi.AuthInfo) { user.Token += "\n" },
		"its file has two lines": func(t *testing.T, user *clientcmdapi.AuthInfo) {
			user.Token, user.TokenFile = "", harness.File(t, "token", user.Token+"\n"+user.Token+"\n")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 3)
			d := r.start(coreTarget + coreHeld("load-balancer", "web"))
			kubeconfig := r.user.KubeconfigObject(r.balancer.URL)
			for _, user := range kubeconfig.AuthInfos {
				spoil(t, user)
			}
			text, err := clientcmd.Write(*kubeconfig)
			harness.Must(t, err)
			harness.ReplaceFile(t, r.vars["EXTERNAL"], string(text))
			coreWantText(t, "the message", d.WaitProbe("prod", "load-balancer", "Unknown").Message, "line break")
			harness.Consistently(t, coreQuiet, r.scaled())

			harness.ReplaceFile(t, r.vars["EXTERNAL"], string(r.user.Kubeconfig(r.balancer.URL)))
			r.balancer.Set(controlplane.Refuse)
			r.WaitReplicas("web", 0)
		})
	}
}

func TestTwoPathsToOneAddressGetAWarning(t *testing.T) {
	r := coreParallel(t)
	const warning = "same address as the internal path"
	if status := r.start(coreTarget).Status(); strings.Contains(string(status.Raw), warning) {
		t.Errorf("a warning with a load balancer in between: %s", status.Raw)
	}
	r.vars["EXTERNAL"] = r.Kubeconfig(r.user, strings.Replace(r.URL, "127.0.0.1", "localhost", 1))
	d := r.start(coreTarget)
	coreWantText(t, "the status", string(d.Status().Raw), warning)
	coreWantText(t, "check", harness.Run(t, "check", "--verbose", "--config", d.ConfigPath).Output(), warning)
}

func TestOnlyTheLeasesOfDepartedInstancesAreCleared(t *testing.T) {
	r := coreParallel(t)
	leases := r.Client.CoordinationV1().Leases(r.Namespace)
	ours := map[string]string{"app.kubernetes.io/name": "blackwatch"}
	create := func(name, holder string, labels map[string]string, age time.Duration, seconds *int32) *coordinationv1.Lease {
		lease, err := leases.Create(t.Context(), &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: &metav1.MicroTime{Time: time.Now().Add(-age)}, LeaseDurationSeconds: seconds},
		}, metav1.CreateOptions{})
		harness.Must(t, err)
		return lease
	}
	create("blackwatch-departed", "blackwatch-departed", ours, 2*time.Hour, nil)
	create("blackwatch-cut-off", "blackwatch-cut-off", ours, 10*time.Minute, nil)
	create("blackwatch-daily", "blackwatch-daily", ours, 2*time.Hour, new(int32(3*86400)))
	create("blackwatch-leader", "a-pod", ours, 2*time.Hour, nil)
	create("blackwatch-foreign", "blackwatch-foreign", nil, 2*time.Hour, nil)
	skewed := create("blackwatch-skewed", "blackwatch-skewed", ours, 2*time.Hour, nil)
	remain := func(departed bool) func() error {
		want := []string{"blackwatch-cut-off", "blackwatch-daily", "blackwatch-foreign", "blackwatch-leader", "blackwatch-skewed"}
		return func() (err error) {
			// The instance whose clock is two hours behind renews.
			skewed.Spec.RenewTime = &metav1.MicroTime{Time: time.Now().Add(-2 * time.Hour)}
			skewed, err = leases.Update(t.Context(), skewed, metav1.UpdateOptions{})
			harness.Must(t, err)
			list, err := leases.List(t.Context(), metav1.ListOptions{})
			harness.Must(t, err)
			var names []string
			for _, lease := range list.Items {
				names = append(names, lease.Name)
			}
			if slices.Contains(names, "blackwatch-departed") != departed || slices.ContainsFunc(want, func(name string) bool { return !slices.Contains(names, name) }) {
				return fmt.Errorf("the Leases are %q; want %q, and the departed one: %t", names, want, departed)
			}
			return nil
		}
	}
	start := func(verbs string, args ...string) *controlplane.User {
		user := r.User(controlplane.Allow(r.Namespace, controlplane.Rule(verbs, "coordination.k8s.io", "leases")))
		harness.Start(t, harness.Config("targets: [{name: prod, internal: {kubeconfig: %s}, interval: 1s, probes: [{name: renewal, leaseRenewal: {namespace: %s}}]}]",
			r.Kubeconfig(user, r.URL), r.Namespace), append(args, "--state-dir", t.TempDir())...)
		return user
	}

	narrow, _, blocked := start("get create update"), start("get list create update delete", "--dry-run"), start("get list delete")
	harness.Consistently(t, 10*time.Second, remain(true))
	// A renewal that is slow makes the probe look for a cause elsewhere, which is no part of sweeping.
	refusedHere := func(request controlplane.Request) bool { return request.Refused() && request.Namespace == r.Namespace }
	if refused := r.Audit(narrow, refusedHere); len(refused) > 0 {
		t.Errorf("with no grant to sweep, these were refused: %v", refused)
	}
	if len(r.Audit(blocked, controlplane.Request.Refused)) == 0 {
		t.Error("the instance that may not renew was not refused")
	}
	start("get list create update delete")
	harness.Eventually(t, remain(false))
	harness.Consistently(t, coreQuiet, remain(false))
}
