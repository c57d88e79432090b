package e2e

import (
	"errors"
	"os"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestRBACGrantsNoMoreThanTheConfigUses(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	group := controlplane.UniqueName("zoo") + ".example.com"
	mice, err := c.InstallCRD(t.Context(), controlplane.CRD{Group: group, Kind: "Mouse", Plural: "mice", Scale: true})
	harness.Must(t, err)
	c.Manifest("{apiVersion: %s/v1, kind: Mouse, metadata: {name: held}, spec: {replicas: 2}}", group)
	c.Deployment("held", 2)
	backend := c.Webhook()
	c.Register(backend.Validating("mice."+group, controlplane.WebhookRule("CREATE UPDATE", group, "mice")))
	c.Register(backend.Validating("secrets."+group, controlplane.WebhookRule("UPDATE", "", "secrets")))

	user, balancer := c.User(), c.Proxy()
	vars := map[string]string{"NS": c.Namespace, "GROUP": group, "INTERNAL": c.Kubeconfig(user, c.URL), "EXTERNAL": c.Kubeconfig(user, balancer.URL)}
	text := harness.Config("%s", os.Expand(coreTarget+`  - {name: mice, webhooks: {names: [mice.$GROUP]}}
  dependents:
  - {name: deployment, workload: {kind: Deployment, namespace: $NS, name: held}, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}}
  - {name: mouse, workload: {apiVersion: $GROUP/v1, kind: Mouse, namespace: $NS, name: held}, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}}
  webhookBypass: {webhooks: [mice.$GROUP]}`, func(name string) string { return vars[name] }))
	path, admin := harness.File(t, "config.yaml", text), c.Kubeconfig(c.Admin, c.URL)

	// An identity that has no role yet cannot read the webhooks, and says what that costs.
	coreWantText(t, "notes", harness.MustRun(t, "rbac", "--config", path, "--user", "x").Stderr, "built-in resources only", "webhookBypass gets no patch", "--kubeconfig")
	for server, reads := range map[string]bool{c.URL: true, "https://" + harness.FreeAddress(t): false} {
		byKubectl := harness.Command{Args: []string{"rbac", "--config", path, "--user", "x"}, Env: []string{"KUBECONFIG=" + c.Kubeconfig(c.Admin, server)}}.Run(t)
		if (byKubectl.Stderr == "") != reads || strings.Contains(byKubectl.Stderr, "connection refused") {
			t.Errorf("with kubectl at %s, notes = %q", server, byKubectl.Stderr)
		}
	}
	secrets := harness.MustRun(t, "rbac", "--config", harness.File(t, "config.yaml", strings.Replace(text, "[mice.", "[secrets.", 1)), "--group", "x", "--kubeconfig", admin)
	if strings.Contains(secrets.Stdout, "- secrets\n") || !strings.Contains(secrets.Stderr, "will not be tried") {
		t.Errorf("for a webhook on Secrets:\n%s", secrets.Output())
	}

	reader := c.User(controlplane.Everything())
	printed := harness.MustRun(t, "rbac", "--config", path, "--user", user.Name, "--kubeconfig", c.Kubeconfig(reader, c.URL))
	if writes := c.Audit(reader, func(r controlplane.Request) bool { return r.Write() || r.DryRun() }); len(writes) > 0 || printed.Stderr != "" {
		t.Errorf("rbac wrote %v, and noted %q", writes, printed.Stderr)
	}
	user = c.User()
	rbacApply(t, c, user, "--config", path, "--kubeconfig", admin)
	d := harness.Start(t, strings.NewReplacer(vars["INTERNAL"], c.Kubeconfig(user, c.URL), vars["EXTERNAL"], c.Kubeconfig(user, balancer.URL)).Replace(text))
	d.WaitProbe("prod", "mice", "Up")
	balancer.Set(controlplane.Refuse)
	c.WaitReplicas("held", 0)
	d.WaitDependent("prod", "mouse", "Held")
	balancer.Set(controlplane.Pass)
	c.WaitReplicas("held", 2)
	d.WaitLog("released Mouse")
	backend.Set(controlplane.WebhookRefuse)
	d.WaitProbe("prod", "mice", "Black")
	backend.Set(controlplane.WebhookAllow)
	d.WaitProbe("prod", "mice", "Up")
	d.Stop()
	gardenerNoneRefused(t, c, user)

	for _, denied := range []authorizationv1.ResourceAttributes{
		{Verb: "patch", Group: "apps", Resource: "deployments", Namespace: c.Namespace, Name: "another"},
		{Verb: "patch", Group: "apps", Resource: "deployments", Namespace: "default", Name: "held"},
		{Verb: "delete", Group: "apps", Resource: "deployments", Namespace: c.Namespace, Name: "held"},
		{Verb: "patch", Group: "admissionregistration.k8s.io", Resource: "validatingwebhookconfigurations", Name: "secrets." + group},
		{Verb: "create", Resource: "pods", Namespace: c.Namespace},
		{Verb: "list", Resource: "secrets", Namespace: c.Namespace},
	} {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &denied}}
		review, err := user.Client().AuthorizationV1().SelfSubjectAccessReviews().Create(t.Context(), review, metav1.CreateOptions{})
		if harness.Must(t, err); review.Status.Allowed {
			t.Errorf("the roles allow %v", denied)
		}
	}
	harness.Eventually(t, func() error {
		mouse := &unstructured.Unstructured{}
		mouse.SetGroupVersionKind(mice.GroupVersion().WithKind("Mouse"))
		mouse.SetGenerateName("real-")
		_, err := dynamic.NewForConfigOrDie(user.RESTConfig()).Resource(mice).Namespace(c.Namespace).Create(t.Context(), mouse, metav1.CreateOptions{})
		if err == nil || !strings.Contains(err.Error(), "only dry runs") {
			return errors.Join(errors.New("the policy did not refuse a real write"), err)
		}
		return nil
	})
}

func TestRBACNeedsOneSubjectAndSaysWhatItLeavesOut(t *testing.T) {
	t.Parallel()
	example := harness.RepoPath(t, "deploy/examples/gardener.yaml")
	for args, want := range map[string]string{
		"":                       "exactly one of",
		"--user a --group b":     "exactly one of",
		"--group system:nodes":   "an identity of its own",
		"--service-account a":    "NAMESPACE/NAME",
		"--user a --target shot": "the config has: shoots, services",
	} {
		if result := harness.Run(t, append([]string{"rbac", "--config", example}, strings.Fields(args)...)...); result.Code != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("rbac %s: exit code %d, want 1 and %q:\n%s", args, result.Code, want, result.Output())
		}
	}
	result := harness.MustRun(t, "rbac", "--config", example, "--group", "a: b")
	coreWantText(t, "output", result.Output(), "name: 'a: b'", "--target shoots")
}

// A policy engine's webhook covers everything. Dry runs on everything would take in roles and Secrets.
func TestRBACReachesAWebhookOnEverythingThroughCommonResources(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	name, backend, user := controlplane.UniqueName("engine")+".example.com", c.Webhook(), c.User()
	entry := backend.Validating(name, controlplane.WebhookRule("CREATE UPDATE", "*", "*"))
	entry.Rules[0].Scope = new(registrationv1.NamespacedScope)
	c.Register(entry)
	path := harness.File(t, "config.yaml", harness.Config(`
targets:
- {name: prod, internal: {kubeconfig: %s}, interval: 500ms, probes: [{name: engine, webhooks: {names: [%s]}}]}`, c.Kubeconfig(user, c.URL), name))
	printed := rbacApply(t, c, user, "--config", path, "--kubeconfig", c.Kubeconfig(c.Admin, c.URL)).Stdout
	for _, resource := range []string{"secrets", "roles", "rolebindings", "serviceaccounts"} {
		if strings.Contains(printed, "- "+resource+"\n") {
			t.Errorf("%s are granted:\n%s", resource, printed)
		}
	}
	d := harness.StartFile(t, path)
	d.WaitProbe("prod", "engine", "Up")
	backend.Set(controlplane.WebhookRefuse)
	d.WaitProbe("prod", "engine", "Black")
	d.Stop()
	gardenerNoneRefused(t, c, user)
}
