package e2e

import (
	"errors"
	"fmt"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const (
	coreDatabaseProbe = "  - {name: database, endpoints: {namespace: $NS, service: database}}\n"
	coreCheckoutPods  = `  - {name: checkout, pods: {namespace: $NS, selectors: [{matchLabels: {app: checkout}}]}, dependsOn: [database], restart: {when: Recovered, window: 5m}}
`
)

func coreCheckoutPod(name string, state controlplane.PodState) controlplane.Pod {
	return controlplane.Pod{Name: name, Owner: name, State: state, Labels: map[string]string{"app": "checkout"}}
}

// loseDatabase leaves the Service with no ready endpoint, and waits until the daemon has seen it.
func (r *coreRig) loseDatabase(d *harness.Daemon) {
	r.t.Helper()
	r.Endpoints("database", 0, 1)
	d.WaitProbe("prod", "database", "Black")
}

// rollouts returns a check of how often the daemon has restarted a Deployment.
func (r *coreRig) rollouts(name string, want int) func() error {
	return func() error {
		writes := r.Audit(r.user, func(request controlplane.Request) bool {
			return request.Write() && request.Resource == "deployments" && request.Name == name && request.Code < 300
		})
		if len(writes) != want {
			return fmt.Errorf("writes to %s = %v, want %d", name, writes, want)
		}
		if want > 0 && len(r.GetDeployment(name).Spec.Template.Annotations) == 0 {
			return errors.New("the pod template is unchanged")
		}
		return nil
	}
}

func TestRecoveredServiceRestartsItsCrashLoopingPods(t *testing.T) {
	r := coreParallel(t)
	r.Endpoints("database", 1, 0)
	d := r.start(coreTarget + coreDatabaseProbe + "  dependents:\n" + coreCheckoutPods)
	r.loseDatabase(d)
	r.Pod(coreCheckoutPod("looping", controlplane.PodCrashLooping))
	r.Pod(coreCheckoutPod("init-looping", controlplane.PodInitCrashLooping))
	r.Pod(coreCheckoutPod("healthy", controlplane.PodRunning))
	r.Pod(coreCheckoutPod("latecomer", controlplane.PodRunning))
	r.Pod(controlplane.Pod{Name: "unrelated", Owner: "unrelated", State: controlplane.PodCrashLooping})

	r.Endpoints("database", 0, 0) // an empty slice is no recovery
	harness.Consistently(t, coreQuiet, r.podsExist("looping", "init-looping"))

	// One ready endpoint in any slice is.
	harness.Must(t, r.SetEndpoints(t.Context(), controlplane.Endpoints{Namespace: r.Namespace, Service: "database", Slice: "second", Ready: 1, NotReady: 2}))
	r.waitPodGone("looping")
	r.waitPodGone("init-looping")

	_, err := r.SetPodState(t.Context(), r.Namespace, "latecomer", controlplane.PodCrashLooping)
	harness.Must(t, err)
	r.waitPodGone("latecomer")
	harness.Must(t, r.podsExist("healthy", "unrelated")())
}

func TestPodsAreLeftAloneOnceTheWindowHasClosed(t *testing.T) {
	r := coreParallel(t)
	r.Endpoints("database", 1, 0)
	d := r.start(coreTarget + coreDatabaseProbe + `
  dependents:
  - {name: checkout, pods: {namespace: $NS, selectors: [{matchLabels: {app: checkout}}]}, dependsOn: [database], restart: {when: Recovered, window: 3s}}`)
	r.loseDatabase(d)
	r.Pod(coreCheckoutPod("early", controlplane.PodCrashLooping))
	r.Pod(coreCheckoutPod("late", controlplane.PodRunning))
	r.Endpoints("database", 1, 0)
	r.waitPodGone("early")
	harness.Consistently(t, coreQuiet, r.podsExist("late"))

	_, err := r.SetPodState(t.Context(), r.Namespace, "late", controlplane.PodCrashLooping)
	harness.Must(t, err)
	harness.Consistently(t, coreQuiet, r.podsExist("late"))
}

func TestRecoveredServiceRestartsAWorkloadOnce(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.Endpoints("database", 1, 0)
	d := r.start(coreTarget + coreDatabaseProbe + `
  dependents:
  - {workload: {kind: Deployment, namespace: $NS, name: web}, dependsOn: [database], restart: {when: Recovered, window: 5m}}`)
	harness.Consistently(t, coreQuiet, r.rollouts("web", 0)) // a start is not a recovery
	r.loseDatabase(d)
	r.Endpoints("database", 1, 0)
	harness.Eventually(t, r.rollouts("web", 1))
	harness.Consistently(t, coreQuiet, r.rollouts("web", 1))
	harness.Must(t, r.scaled()())
}

func TestSilentControllerIsRestartedOnlyWhileLeasesCanBeRenewed(t *testing.T) {
	r := coreAlone(t) // the webhook covers kube-system
	r.Deployment("operator", 1)
	leader, webhook := r.Leader("operator"), r.Webhook()
	harness.Must(t, r.RegisterWebhook(t.Context(), webhook.Validating("leases.example.com", controlplane.WebhookRule("*", "coordination.k8s.io", "leases"))))
	d := r.start(coreTarget + `
  - {name: leader, controllerLease: {namespace: $NS, name: operator, staleAfter: 6s}}
  - {name: renewal, leaseRenewal: {}}
  dependents:
  - {workload: {kind: Deployment, namespace: $NS, name: operator}, dependsOn: [leader], restart: {when: Black, cooldown: 1h}}`)

	webhook.Set(controlplane.WebhookRefuse)
	coreWantText(t, "culprits", fmt.Sprint(d.WaitProbe("prod", "renewal", "Black").Culprits), "leases.example.com")
	d.WaitProbe("prod", "leader", "Black")
	harness.Consistently(t, coreQuiet, r.rollouts("operator", 0))
	coreWantText(t, "message", d.Status().Target("prod").Dependent("operator").Message, "renew")

	leader.Pause() // now it is the controller's own fault
	webhook.Set(controlplane.WebhookAllow)
	harness.Eventually(t, r.rollouts("operator", 1))
	leader.Resume()
	coreWaitAllUp(d)
}
