package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A causesRig is a private control plane, and two ways to look at it.
type causesRig struct {
	*harness.Cluster
	t *testing.T
	// admin may do everything. So may blind, but for reading the apiserver's metrics.
	admin, blind string
	blindUser    *controlplane.User
}

func newCausesRig(t *testing.T, apiServerFlags ...string) *causesRig {
	r := &causesRig{Cluster: harness.Private(t, apiServerFlags...), t: t}
	r.blindUser = r.User(controlplane.Allow("", controlplane.Rule("*", "*", "*")))
	r.admin, r.blind = r.Kubeconfig(r.Admin, r.URL), r.Kubeconfig(r.blindUser, r.URL)
	return r
}

// repeat calls work until the test ends or the returned function is called.
func causesRepeat(t *testing.T, pause time.Duration, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			work(ctx)
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// lead creates a controller's Lease, and renews it through the client that as returns at the time.
func (r *causesRig) lead(name string, as func() kubernetes.Interface) (stop func()) {
	return r.leadIn(metav1.NamespaceSystem, name, as)
}

func (r *causesRig) leadIn(namespace, name string, as func() kubernetes.Interface) (stop func()) {
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: new(int32(9)), RenewTime: new(metav1.NowMicro())},
	}
	_, err := r.Client.CoordinationV1().Leases(namespace).Create(r.t.Context(), lease, metav1.CreateOptions{})
	harness.Must(r.t, err)
	return causesRepeat(r.t, 500*time.Millisecond, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		leases := as().CoordinationV1().Leases(namespace)
		if lease, err := leases.Get(ctx, name, metav1.GetOptions{}); err == nil {
			lease.Spec.RenewTime = new(metav1.NowMicro())
			_, _ = leases.Update(ctx, lease, metav1.UpdateOptions{}) // the tests make it fail
		}
	})
}

func causesAs(client kubernetes.Interface) func() kubernetes.Interface {
	return func() kubernetes.Interface { return client }
}

// causesCheck runs check once.
func causesCheck(t *testing.T, args ...string) (code int, target harness.Target) {
	t.Helper()
	result := harness.Run(t, append([]string{"check", "-o", "json"}, args...)...)
	status, err := harness.ParseStatus([]byte(result.Stdout))
	harness.Must(t, err)
	return result.Code, status.Targets[0]
}

// causesFirst returns an error unless the first finding has this id and state, and all the words in its summary.
func causesFirst(target harness.Target, id, state string, words ...string) error {
	if len(target.Findings) == 0 {
		return fmt.Errorf("no finding, want %s: %+v", id, target.Probes)
	}
	f := target.Findings[0]
	if f.ID != id || f.State != state || f.Look == "" || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(f.Summary, word) }) {
		return fmt.Errorf("want first the %s finding %s, saying %q: %+v", state, id, words, target.Findings)
	}
	return nil
}

// finds runs check until its first finding is as for causesFirst.
func (r *causesRig) finds(kubeconfig, id, state string, words ...string) (target harness.Target) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		_, target = causesCheck(r.t, "--kubeconfig", kubeconfig)
		return causesFirst(target, id, state, words...)
	})
	r.t.Logf("%+v", target.Findings[0])
	return target
}

// healthy runs check until it has no finding and no warning.
func (r *causesRig) healthy(kubeconfig string) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		code, target := causesCheck(r.t, "--kubeconfig", kubeconfig)
		if code != 0 || len(target.Findings) > 0 || slices.ContainsFunc(target.Probes, func(p harness.Probe) bool { return len(p.Warnings) > 0 }) {
			return fmt.Errorf("exit code %d on a healthy cluster: %+v", code, target)
		}
		return nil
	})
}

// guard starts a daemon that restarts a Deployment when kube-controller-manager is silent. The Deployment is in
// another cluster, so that no fault of this one can be what stops the restart.
func (r *causesRig) guard(kubeconfig, moreProbes string) (d *harness.Daemon, restarted func() bool) {
	return r.guardLease("name: kube-controller-manager", kubeconfig, moreProbes)
}

func (r *causesRig) guardLease(lease, kubeconfig, moreProbes string) (d *harness.Daemon, restarted func() bool) {
	management := harness.Shared(r.t)
	management.Deployment("manager", 1)
	d = harness.Start(r.t, harness.Config(`
management: {kubeconfig: %s}
targets:
- name: prod
  internal: {kubeconfig: %s}
  interval: 500ms
  probes:
  - {name: manager, controllerLease: {%s, staleAfter: 9s}}
%s
  dependents:
  - {name: manager, in: management, workload: {kind: Deployment, namespace: %s, name: manager}, dependsOn: [manager], restart: {when: Black}}`,
		management.Kubeconfig(management.Admin, management.URL), kubeconfig, lease, moreProbes, management.Namespace))
	return d, func() bool { return management.GetDeployment("manager").Generation > 1 }
}

func causesSpared(t *testing.T, restarted func() bool) {
	t.Helper()
	causesSparedFor(t, 3*time.Second, restarted)
}

func causesSparedFor(t *testing.T, duration time.Duration, restarted func() bool) {
	t.Helper()
	harness.Consistently(t, duration, func() error {
		if restarted() {
			return errors.New("an innocent controller was restarted")
		}
		return nil
	})
}

func causesWaitFinding(d *harness.Daemon, id, state string, words ...string) harness.Finding {
	return d.WaitStatus(func(s harness.Status) error { return causesFirst(s.Target("prod"), id, state, words...) }).Target("prod").Findings[0]
}

func causesRestarted(t *testing.T, restarted ...func() bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		if i := slices.IndexFunc(restarted, func(was func() bool) bool { return !was() }); i >= 0 {
			return fmt.Errorf("daemon %d has not restarted a wedged controller", i)
		}
		return nil
	})
}

// causesWithheld waits for a daemon of [causesRig.guard] to say why it does not restart the controller.
func causesWithheld(d *harness.Daemon, why string) {
	d.WaitStatus(func(s harness.Status) error {
		if message := s.Target("prod").Dependent("manager").Message; !strings.Contains(message, "not restarting") || !strings.Contains(message, why) {
			return fmt.Errorf("the dependent says %q, want %q", message, why)
		}
		return nil
	})
}

// starve keeps a priority level full that the users share with a hog. The response is the level's limitResponse.
func (r *causesRig) starve(response string, users ...*controlplane.User) (stop func()) {
	hog := r.User(controlplane.Everything())
	var subjects []string
	for _, user := range append(users, hog) {
		subjects = append(subjects, fmt.Sprintf("{kind: User, user: {name: %q}}", user.Name))
	}
	r.Manifest(`
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: controllers}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 1, lendablePercent: 0, borrowingLimitPercent: 0, limitResponse: {%s}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: controllers}
spec:
  matchingPrecedence: 50
  priorityLevelConfiguration: {name: controllers}
  rules:
  - subjects: [%s]
    resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]`, response, strings.Join(subjects, ", "))
	// Each upload keeps its seat for as long as its body does not end.
	var hogs []func()
	for range 8 {
		hogs = append(hogs, causesRepeat(r.t, 100*time.Millisecond, func(ctx context.Context) {
			hog.Client().CoreV1().RESTClient().Post().Namespace(r.Namespace).Resource("configmaps").MaxRetries(0).
				SetHeader("Content-Type", "application/json").Body(causesEndless{ctx.Done()}).Do(ctx)
		}))
	}
	return func() {
		for _, stop := range hogs {
			stop()
		}
	}
}

// causesEndless is a body that has nothing to give until done is closed.
type causesEndless struct{ done <-chan struct{} }

func (e causesEndless) Read([]byte) (int, error) {
	<-e.done
	return 0, http.ErrBodyReadAfterClose
}
