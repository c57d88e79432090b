package e2e

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const webhookKinds = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.reach.example.com}
spec:
  group: reach.example.com
  names: {kind: %[2]s, plural: %[1]ss}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec: {type: object, %[3]s}
`

// TestWebhookIsReachedWhateverItsRules has its own control plane, since some of these rules are cluster-wide.
func TestWebhookIsReachedWhateverItsRules(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	c.Manifest(webhookKinds, "widget", "Widget", `required: [size, mode, host, ports], properties: {size: {type: integer, minimum: 3},
            mode: {type: string, enum: [fast]}, host: {type: string, minLength: 9}, ports: {type: array, minItems: 1, items: {type: integer}}}`)
	c.Manifest(webhookKinds, "riddle", "Riddle", `required: [answer], properties: {answer: {type: string, pattern: "^sesame$"}}`)
	c.Manifest(`
{apiVersion: reach.example.com/v1, kind: Riddle, metadata: {name: one}, spec: {answer: sesame}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: plain, labels: {skip: "yes"}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: plain}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: no-service-account, labels: {inject: enabled}}}`, c.Namespace)
	c.Deployment("web", 1)
	selecting := func(selector string, edit webhookEdit, field func(*registrationv1.ValidatingWebhook) **metav1.LabelSelector) webhookEdit {
		return func(w *registrationv1.ValidatingWebhook) {
			edit(w)
			var err error
			*field(w), err = metav1.ParseToLabelSelector(selector)
			harness.Must(t, err)
		}
	}
	objects := func(w *registrationv1.ValidatingWebhook) **metav1.LabelSelector { return &w.ObjectSelector }
	namespaces := func(w *registrationv1.ValidatingWebhook) **metav1.LabelSelector { return &w.NamespaceSelector }

	rules := map[string]webhookEdit{
		"update":         webhookOn("UPDATE", "apps", "deployments"),
		"update-secret":  webhookOn("UPDATE", "", "secrets"),
		"update-custom":  webhookOn("UPDATE", "reach.example.com", "riddles"),
		"status":         webhookOn("UPDATE", "apps", "deployments/status"),
		"scale":          webhookOn("UPDATE", "*", "*/scale"),
		"eviction":       webhookOn("CREATE", "", "pods/eviction"),
		"binding":        webhookOn("CREATE", "", "pods/binding"),
		"from-schema":    webhookOn("CREATE", "reach.example.com", "widgets"),
		"from-a-sibling": webhookOn("CREATE", "reach.example.com", "riddles"),
		"labelled":       selecting("team in (a,b),tier,!skip", webhookOn("CREATE", "", "configmaps"), objects),
		"relabelled":     selecting("team=c,!skip", webhookOn("UPDATE", "", "configmaps"), objects),
		"injector":       selecting("inject=enabled", webhookOn("CREATE", "", "pods"), namespaces),
		"new-namespace":  selecting("tenant=x", webhookOn("CREATE", "", "namespaces"), namespaces),
		"under-our-bypass": func(w *registrationv1.ValidatingWebhook) {
			webhookOn("CREATE", "policy", "poddisruptionbudgets")(w)
			webhookCondition("blackwatch.dev/bypass", `request.dryRun || request.userInfo.username != "system:kube-scheduler"`)(w)
		},
	}
	for group, resources := range map[string]string{
		"":                          "pods podtemplates replicationcontrollers services persistentvolumeclaims persistentvolumes nodes secrets",
		"apps":                      "deployments statefulsets daemonsets replicasets",
		"batch":                     "jobs cronjobs",
		"autoscaling":               "horizontalpodautoscalers",
		"networking.k8s.io":         "ingresses ingressclasses networkpolicies",
		"discovery.k8s.io":          "endpointslices",
		"storage.k8s.io":            "storageclasses",
		"node.k8s.io":               "runtimeclasses",
		"rbac.authorization.k8s.io": "roles rolebindings clusterrolebindings",
		"apiextensions.k8s.io":      "customresourcedefinitions",
	} {
		for resource := range strings.FieldsSeq(resources) {
			rules[resource] = webhookOn("CREATE", group, resource)
		}
	}

	r := newWebhookRig(t, c, webhookGrantsWithoutMetrics())
	backends := map[string]*controlplane.Webhook{}
	for name, edit := range rules {
		backends[name] = r.validating(name, controlplane.WebhookAllow, edit)
	}
	harness.Eventually(t, func() error {
		r.expect(wantedProbe{state: "Up", reason: "WebhooksAnswer", bypassed: true})
		for name, backend := range backends {
			if len(backend.Calls()) == 0 {
				return fmt.Errorf("webhook %s is called healthy, but was never called", name)
			}
		}
		return nil
	})
	for _, backend := range backends {
		backend.Set(controlplane.WebhookRefuse)
	}
	r.expect(wantedProbe{state: "Black", culprits: slices.SortedFunc(maps.Keys(backends), func(a, b string) int { return strings.Compare(r.name(a), r.name(b)) })})
	for _, backend := range backends {
		backend.Set(controlplane.WebhookAllow)
	}
	harness.Must(t, c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), r.name("under-our-bypass"), metav1.DeleteOptions{}))

	t.Run("conversion", func(t *testing.T) { testConversionWebhook(t, c.Sub(t)) })
	t.Run("discovery", func(t *testing.T) { testBrokenAggregatedAPIs(t, c.Sub(t)) })
}

func testConversionWebhook(t *testing.T, c *harness.Cluster) {
	backend := c.Server(http.HandlerFunc(serveAddon))
	const name = "gadgets.reach.example.com"
	c.Manifest(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: reach.example.com
  names: {kind: Gadget, plural: gadgets}
  scope: Namespaced
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s}}`, name, backend.URL, base64.StdEncoding.EncodeToString(c.CA.PEM))

	r := newWebhookRig(t, c)
	r.names = []string{name}
	config := harness.File(t, "config.yaml", r.config(""))
	checkUntil(t, "p", wantedProbe{state: "Up", reason: "WebhooksAnswer"}, "--config", config)
	backend.Set(controlplane.Refuse)
	checkUntil(t, "p", wantedProbe{state: "Black", reason: "WebhookRefused", culprits: []string{name}, says: []string{"conversion webhook"}}, "--config", config)

	// With leave only to read, it takes an object to show the fault.
	c.Manifest(`{apiVersion: reach.example.com/v1, kind: Gadget, metadata: {name: one}}`)
	r.user = c.User(controlplane.Allow("", controlplane.Rule("get list", "*", "*")))
	checkUntil(t, "p", wantedProbe{state: "Black", culprits: []string{name}}, "--config", harness.File(t, "reader.yaml", r.config("")))
}

// BenchmarkCheckWith30Webhooks times the whole command, from start to exit, on a healthy cluster.
func BenchmarkCheckWith30Webhooks(b *testing.B) {
	c := harness.Private(b)
	c.Deployment("web", 1)
	rules := []registrationv1.RuleWithOperations{
		controlplane.WebhookRule("CREATE", "", "pods"), controlplane.WebhookRule("UPDATE", "apps", "deployments"),
		controlplane.WebhookRule("*", "*", "*"), controlplane.WebhookRule("CREATE UPDATE", "", "configmaps services"),
		controlplane.WebhookRule("CREATE", "networking.k8s.io", "ingresses"),
	}
	user := c.User(controlplane.Everything())
	for i := range 30 {
		entry := c.Webhook().Validating(fmt.Sprintf("w%d.example.com", i), rules[i%len(rules)])
		if i%3 == 0 {
			webhookFailsOpen(&entry)
		}
		entry.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: c.Namespace}}
		harness.Must(b, c.RegisterWebhook(b.Context(), entry))
	}
	check := func() error {
		if result := harness.Run(b, "check", "--kubeconfig", c.Kubeconfig(user, c.URL)); result.Code != 0 || !strings.Contains(result.Stdout, "30 of 30") {
			return fmt.Errorf("exit code %d\n%s", result.Code, result.Output())
		}
		return nil
	}
	harness.Eventually(b, check)
	for b.Loop() {
		harness.Must(b, check())
	}
}
