package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

// helmRelease is what the chart renders.
type helmRelease struct {
	t       *testing.T
	text    string
	objects []unstructured.Unstructured
}

func helmTemplate(t *testing.T, namespace, values string) (string, error) {
	t.Helper()
	if testing.Short() {
		t.Skip("test of the chart skipped by -short")
	}
	need.Programs(t, "helm")
	var stderr bytes.Buffer
	helm := exec.CommandContext(t.Context(), "helm", "template", "blackwatch", harness.RepoPath(t, "deploy/helm"), "--namespace", namespace, "--values", "-")
	helm.Stdin, helm.Stderr = strings.NewReader(values), &stderr
	helm.Env = []string{"HOME=" + t.TempDir()}
	text, err := helm.Output()
	if err != nil {
		return "", fmt.Errorf("helm template: %w: %s", err, &stderr)
	}
	return string(text), nil
}

func helmRender(t *testing.T, namespace, values string) helmRelease {
	t.Helper()
	text, err := helmTemplate(t, namespace, values)
	harness.Must(t, err)
	release := helmRelease{t: t, text: text}
	for decoder := k8syaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return release
		}
		harness.Must(t, err)
		release.objects = append(release.objects, object)
	}
}

// helmObjects returns the release's objects of one kind.
func helmObjects[T any](r helmRelease, kind string) (found []T) {
	r.t.Helper()
	for _, object := range r.objects {
		if object.GetKind() == kind {
			var typed T
			harness.Must(r.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
			found = append(found, typed)
		}
	}
	return found
}

func (r helmRelease) config() string {
	r.t.Helper()
	return helmObjects[struct {
		Data map[string]string `json:"data"`
	}](r, "ConfigMap")[0].Data["config.yaml"]
}

// grants returns a sorted line for each rule: "namespace: verbs resources [names]".
func (r helmRelease) grants() (lines []string) {
	r.t.Helper()
	for _, role := range append(helmObjects[rbacv1.Role](r, "Role"), helmObjects[rbacv1.Role](r, "ClusterRole")...) {
		for _, rule := range role.Rules {
			line := fmt.Sprintf("%s: %s %s %s", role.Namespace, strings.Join(rule.Verbs, ","), strings.Join(slices.Concat(rule.Resources, rule.NonResourceURLs), ","), strings.Join(rule.ResourceNames, ","))
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestChartGrantsOnlyWhatTheConfigUses(t *testing.T) {
	t.Parallel()
	const listsWebhooks = ": list mutatingwebhookconfigurations,validatingwebhookconfigurations"
	const weeder = `
config:
  targets:
  - name: etcd
    discover: {services: [etcd]}
    probes: [{name: etcd, endpoints: {service: etcd}}]
    dependents: [{name: clients, pods: {selectors: [{matchLabels: {a: b}}]}, dependsOn: [etcd], restart: {when: Recovered}}]
`
	for name, c := range map[string]struct {
		values string
		want   []string
	}{
		"by default it can only keep nodes Ready": {"", []string{
			": get,patch,keep-alive nodes", "kube-node-lease: patch,keep-alive leases", "kube-node-lease: create,delete,write leases blackwatch-keep-alive-released",
			": get /metrics", ": list apiservices", ": list certificatesigningrequests", ": list nodes", listsWebhooks,
			": get /readyz/*,/openid/v1/jwks,/.well-known/openid-configuration", ": list namespaces kube-system",
			"default: get services kubernetes", "default: list endpointslices", "kube-system: get pods/log", "kube-system: get services", "kube-system: list endpointslices", "kube-system: list pods",
			": get services", ": list customresourcedefinitions", ": list endpointslices", ": list namespaces", ": list validatingadmissionpolicies,validatingadmissionpolicybindings",
			": list pods", ": list deployments,statefulsets,daemonsets,replicasets", ": list jobs", "kube-system: get configmaps kube-root-ca.crt",
			"kube-system: list deployments,statefulsets,daemonsets", "kube-system: list events",
			// With no "write", the policy lets these through only as dry runs.
			": create configmaps,pods,services,persistentvolumeclaims,namespaces,nodes,pods/status,nodes/status",
			": create deployments,statefulsets,daemonsets,replicasets", ": create ingresses", ": create jobs,cronjobs", ": create leases",
			"kube-system: get,update leases kube-controller-manager", "kube-system: get,update leases kube-scheduler",
			"kube-node-lease: get namespaces", "kube-node-lease: list leases", "kube-system: get,list,create,update,delete,limited-write leases",
			"kube-system: get leases kube-controller-manager,kube-scheduler", "kube-system: list leases",
		}},
		"discovery everywhere": {weeder, []string{": list,delete,limited-write pods", ": list,watch endpointslices"}},
		"a list of namespaces gets Roles": {weeder + "namespaces: [a, b]", []string{
			"a: list,delete,limited-write pods", "a: list,watch endpointslices",
			"b: list,delete,limited-write pods", "b: list,watch endpointslices",
		}},
		"another cluster needs only its Secret here": {`
config:
  targets:
  - name: far
    internal: {secret: {namespace: a, name: far}}
    probes: [{name: kubelets, nodeLeases: {}}, {name: admission, webhooks: {}}]
    dependents: [{workload: {kind: Deployment, namespace: b, name: c}, in: target, dependsOn: [kubelets], scaleDown: {}, scaleUp: {}}]
    zombies: {dependsOn: [kubelets]}
    webhookBypass: {webhooks: [a.b.c]}
`, []string{"a: list,watch secrets far"}},
		"every Node, a field, and the node proxy": {`
config:
  targets:
  - name: here
    internal: {}
    probes: [{name: up, nodeLeases: {askNodes: proxy}}]
    dependents:
    - {annotation: {object: {apiVersion: v1, kind: Node, all: true}, key: a}, dependsOn: [up], scaleDown: {}, scaleUp: {}}
    - {field: {object: {apiVersion: batch/v1, kind: CronJob, namespace: a, name: b}, path: spec.suspend, value: true}, dependsOn: [up], scaleDown: {}, scaleUp: {}}
`, []string{
			listsWebhooks, ": get nodes/proxy", ": get,list,watch,patch,write nodes", ": list certificatesigningrequests", ": list nodes",
			"a: create events", "a: get,list,watch,patch,write cronjobs b", "kube-node-lease: get namespaces", "kube-node-lease: list leases",
		}},
		"plurals, and no scale for a restart": {`
config:
  targets:
  - name: here
    internal: {}
    probes: [{name: up, resources: {apiVersion: x.io/v1, kind: Policy, namespace: a}}]
    dependents:
    - {workload: {apiVersion: x.io/v1, kind: Prometheus, namespace: a, name: p}, dependsOn: [up], scaleDown: {}, scaleUp: {}}
    - {workload: {kind: DaemonSet, namespace: a, name: d}, dependsOn: [up], restart: {when: Recovered}}
`, []string{
			"a: create events", "a: get,list,watch,patch,write daemonsets d", "a: get,list,watch,patch,write prometheuses p",
			"a: get,patch prometheuses/scale p", "a: list pods", "a: list policies", listsWebhooks,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			release := helmRender(t, "own", c.values)
			want := append(c.want, "own: create leases", "own: get,update,write leases blackwatch")
			slices.Sort(want)
			if err := remedyDiff(want, release.grants()); err != nil {
				t.Error(err)
			}
			if result := harness.Run(t, "validate", "--config", harness.File(t, "config.yaml", release.config())); result.Code != 0 {
				t.Errorf("the rendered config is not valid: %s", result.Output())
			}
		})
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	const probing = "config: {targets: [{name: a, internal: {}, probes: [{name: a, webhooks: {}}]}]}\n"
	for values, want := range map[string]string{
		"namespace: [a]":        "namespace",
		"namespaces: all":       "namespaces",
		"config: {targets: []}": "targets",
		strings.Replace(probing, "webhooks", "webhook", 1):                                "'webhook' not allowed",
		strings.Replace(probing, "webhooks: {}", "webhooks: ", 1):                         "probes/0/webhooks",
		strings.Replace(probing, "{}}", "{}, nodes: {}}", 1):                              "probes/0",
		strings.Replace(probing, "name: a, ", "", 1):                                      "missing property 'name'",
		strings.Replace(probing, "internal: {}", "interval: 30", 1):                       "targets/0/interval",
		strings.Replace(probing, "internal: {}", "interval: 1d", 1):                       "targets/0/interval",
		strings.Replace(probing, "webhooks: {}", "apiserver: {via: both}", 1):             "apiserver/via",
		strings.Replace(probing, "}]}]}", "}], webhookBypass: {webhooks: [a.b.c]}}]}", 1): "set rbac.webhookConfigurations",
		probing + `rbac: {dryRunRules: [{apiGroups: [""], resources: [secrets]}]}`:        "secrets",
		probing + `rbac: {dryRunRules: [{apiGroups: [apps], resources: ["*"]}]}`:          `"*"`,
	} {
		if _, err := helmTemplate(t, "own", values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want one about %s", values, err, want)
		}
	}
}

// helmExample returns a shipped config as the chart's values.
func helmExample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(harness.RepoPath(t, "deploy/examples/"+name))
	harness.Must(t, err)
	return "config:\n  " + strings.ReplaceAll(string(text), "\n", "\n  ")
}

func TestChartTakesWhatTheLoaderTakes(t *testing.T) {
	t.Parallel()
	for _, values := range []string{
		helmExample(t, "gardener.yaml"), helmExample(t, "gardener-health.yaml"), helmExample(t, "cluster-api.yaml"), helmExample(t, "services.yaml"),
		helmExample(t, "autoscalers.yaml"), helmExample(t, "maintenance.yaml"), helmExample(t, "gitops.yaml"), helmExample(t, "managed.yaml"), `
config:
  x-shared: &probe {nodeLeases: {failureFraction: "0.5"}}
  leaderElection: {leaseDuration: 30s}
  notify:
  targets:
  - {name: 7, internal: {}, initialDelay: 0, interval: , failureThreshold: "2", dependents: , probes: [{name: a, <<: *probe}]}`,
	} {
		harness.MustRun(t, "validate", "--config", harness.File(t, "config.yaml", helmRender(t, "own", values).config()))
	}
}

func TestChartShipsTheTestedAlertRules(t *testing.T) {
	t.Parallel()
	type rules struct {
		Spec map[string]any `json:"spec"`
	}
	text, err := os.ReadFile(harness.RepoPath(t, "deploy/monitoring/alerts.yaml"))
	harness.Must(t, err)
	var want rules
	harness.Must(t, yaml.Unmarshal(text, &want.Spec))
	got := helmObjects[rules](helmRender(t, "own", "prometheusRule: {enabled: true}"), "PrometheusRule")
	if err := remedyDiff([]rules{want}, got); err != nil {
		t.Errorf("copy deploy/monitoring/alerts.yaml to deploy/helm/files: %v", err)
	}
}
