package e2e

import (
	"fmt"
	"slices"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestHostsThatDisagreeActOnTheirOwnAndDoNotFight(t *testing.T) {
	leader := hostParallel(t).withUnit()
	follower := leader.peer().withUnit()
	leader.Deployment("web", 3)
	const text = "leaderElection: {namespace: $NS, name: blackwatch}" + coreTarget + hostDependents + hostHeldUnit + hostHeldWeb
	first := leader.run(text)
	hostWaitDetails(t, first, "the lead", func(s hostDetails) bool { return s.Leader })
	second := follower.run(text)

	untouched := leader.systemd.Untouched(hostUnit)
	follower.blackOut(second)
	follower.systemd.Wait(hostUnit, "inactive")
	harness.Consistently(t, coreQuiet, hostAll(untouched, leader.scaled()))

	follower.restore(second)
	untouched = follower.systemd.Untouched(hostUnit)
	leader.blackOut(first)
	leader.systemd.Wait(hostUnit, "inactive")
	harness.Eventually(t, leader.scaled("web 3->0"))
	harness.Consistently(t, coreQuiet, hostAll(untouched, leader.scaled("web 3->0")))

	first.Stop() // the new leader goes by what it sees
	harness.Eventually(t, leader.scaled("web 3->0", "web 0->3"))
	harness.Must(t, leader.systemd.Is(hostUnit, "inactive")())
}

func TestHostsThatDisagreeDoNotFightOverMarksOrABypass(t *testing.T) {
	t.Parallel()
	sick := newHostRig(newCoreRig(t, harness.SharedForBypasses(t)))
	sick.Deployment("web", 1)
	well := sick.peer()
	well.user = sick.User(controlplane.Everything())
	well.vars["INTERNAL"] = sick.Kubeconfig(well.user, sick.URL)

	// Only one host's requests meet the webhook, as when only its apiserver cannot reach it.
	webhook := sick.Webhook()
	entry := webhook.Validating(sick.Namespace+".example.com", controlplane.WebhookRule("CREATE UPDATE", "coordination.k8s.io", "leases"))
	entry.MatchConditions = []registrationv1.MatchCondition{sick.ownRequests()}
	sick.Register(entry)
	text := "leaderElection: {namespace: $NS, name: blackwatch}" + coreTarget + `  - {name: renewal, leaseRenewal: {namespace: $NS}}
  zombies: {dependsOn: [load-balancer], namespaces: [$NS]}
  webhookBypass: {webhooks: [` + entry.Name + `]}`
	leader := well.run(text)
	hostWaitDetails(t, leader, "the lead", func(s hostDetails) bool { return s.Leader })
	follower := sick.run(text)

	remedied := func(want bool) func() error {
		return func() error {
			configuration, err := sick.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), entry.Name, metav1.GetOptions{})
			harness.Must(t, err)
			bypassed := len(configuration.Webhooks[0].MatchConditions) > 1
			marked := slices.ContainsFunc(sick.GetDeployment("web").Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == "ZombieMode" })
			if bypassed != want || marked != want {
				return fmt.Errorf("bypassed = %t and marked = %t, want both %t", bypassed, marked, want)
			}
			return nil
		}
	}
	webhook.Set(controlplane.WebhookRefuse)
	sick.blackOut(follower)
	harness.Eventually(t, remedied(true))
	leader.Restart() // so that it looks for what others have left
	coreWaitAllUp(leader)
	harness.Consistently(t, coreQuiet, remedied(true))

	webhook.Set(controlplane.WebhookAllow)
	sick.restore(follower)
	harness.Eventually(t, remedied(false))
	if writes := sick.Audit(well.user, func(r controlplane.Request) bool {
		return r.Write() && r.Resource != "leases" && r.Resource != "events"
	}); len(writes) > 0 {
		t.Errorf("the host that saw no fault wrote %v", writes)
	}
}
