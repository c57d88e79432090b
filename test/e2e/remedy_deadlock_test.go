package e2e

import (
	"fmt"
	"regexp"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const remedyDeadlock = `  - {name: controller, controllerLease: {name: kube-controller-manager, staleAfter: 8s}}
  - {name: renewal, leaseRenewal: {}}
  - {name: admission, webhooks: {}, interval: 2s}
  zombies: {dependsOn: [controller], namespaces: [$NS]}
`

// One outage, with the real controller-manager: marks under "*", then `check` and the bypass under "*/*".
func TestADeadWebhookIsNamedFlaggedAndBypassed(t *testing.T) {
	t.Parallel()
	r := &remedyWebhookRig{remedyRig: newRemedyRig(t, harness.Private(t)), name: "policy.example.com"}
	r.backend, r.vars["WEBHOOK"] = r.Webhook(), r.name
	manager := r.ControllerManager(append(controlplane.QuickLeaderElection(),
		"--controllers=deployment,replicaset,serviceaccount,serviceaccount-token")...)
	pods := func(want int) func() error {
		return func() error {
			list, err := r.Client.CoreV1().Pods(r.Namespace).List(t.Context(), metav1.ListOptions{})
			if err == nil && len(list.Items) != want {
				return fmt.Errorf("%d pods, want %d", len(list.Items), want)
			}
			return err
		}
	}
	r.Deployment("web", 1)
	harness.Eventually(t, pods(1))
	harness.Must(t, r.RegisterWebhook(t.Context(), r.backend.Validating(r.name, controlplane.WebhookRule("*", "*", "*"))))
	// Our own Lease dies with everyone's, and no remedy may wait for it.
	const election = "leaderElection: {namespace: kube-system, name: blackwatch, leaseDuration: 6s, renewDeadline: 4s, retryPeriod: 1s}\n"
	d := r.start(remedyDeadlock + election)
	d.WaitProbe("prod", "controller", "Up")

	r.backend.Set(controlplane.WebhookRefuse)
	harness.Eventually(t, r.marks(1, "kube-controller-manager has been silent since", r.name))
	harness.Eventually(t, func() error {
		if manager.Exits() == 0 {
			return fmt.Errorf("the controller-manager has not given up its Lease")
		}
		return nil
	})
	// Subresources still pass, so there is work waiting for the controller-manager.
	_, err := r.Client.AppsV1().Deployments(r.Namespace).Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec": {"replicas": 3}}`), metav1.PatchOptions{}, "scale")
	harness.Must(t, err)
	r.before, err = r.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Patch(t.Context(), r.name, types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/webhooks/0/rules/0/resources", "value": ["*/*"]}]`), metav1.PatchOptions{})
	harness.Must(t, err)

	check := harness.Run(t, "check", "--kubeconfig", r.vars["KUBECONFIG"])
	if !regexp.MustCompile(`(?m)^\s*Root cause:.*policy\.example\.com`).MatchString(check.Stdout) || check.Code != 2 {
		t.Errorf("check exited with %d, want 2 and the webhook as root cause:\n%s%s", check.Code, check.Stdout, check.Stderr)
	}
	harness.Must(t, pods(1)())

	d.Reload(r.config(remedyDeadlock + remedyBypass + election))
	harness.Eventually(t, r.bypassed)
	harness.Eventually(t, pods(3))
	d.WaitProbe("prod", "controller", "Up")
	r.wantRefused("an ordinary user", r.create(nil, "alice"))
	harness.Consistently(t, remedyQuiet, r.bypassed)

	r.backend.Set(controlplane.WebhookAllow)
	harness.Eventually(t, r.untouched)
	harness.Eventually(t, r.marks(0))
	if writes := r.Audit(r.user, func(request controlplane.Request) bool {
		return request.Write() && request.Resource == "validatingwebhookconfigurations"
	}); len(writes) != 2 {
		t.Errorf("writes = %v, want one to add and one to remove", writes)
	}
}
