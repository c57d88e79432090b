package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const screenLines = 24

// fitsOneScreen leaves out the line of progress, which a terminal erases.
func fitsOneScreen(t *testing.T, result harness.Result) {
	t.Helper()
	if lines := strings.Count(result.Stdout, "\n"); lines > screenLines {
		t.Errorf("%d lines do not fit one screen:\n%s", lines, result.Output())
	}
}

func testAllContexts(t *testing.T, c *harness.Cluster, user *controlplane.User) {
	const arn = "arn:aws:eks:eu-west-1:1:cluster/Prod"
	dead := c.Proxy()
	dead.Set(controlplane.Refuse)
	kubeconfig := user.KubeconfigObject(c.URL)
	kubeconfig.Clusters["dead"] = user.KubeconfigObject(dead.URL).Clusters[controlplane.KubeconfigName]
	kubeconfig.AuthInfos["expired"] = &clientcmdapi.AuthInfo{Token: "expired"}
	healthy := kubeconfig.Contexts[controlplane.KubeconfigName]
	kubeconfig.CurrentContext, kubeconfig.Contexts = "", map[string]*clientcmdapi.Context{"a-healthy": healthy, arn: healthy}
	allContexts := func(args ...string) harness.Command {
		return checkWith(append(args, "--all-contexts", "--kubeconfig", checkKubeconfig(t, kubeconfig))...)
	}
	checkSays(t, allContexts(), 0, `^Up +a-healthy +\d+ Up\nUp +`+arn+` +\d+ Up\n\n2 contexts: 2 Up\.`)

	kubeconfig.Contexts["expired"] = &clientcmdapi.Context{Cluster: healthy.Cluster, AuthInfo: "expired"}
	kubeconfig.Contexts["stale"] = &clientcmdapi.Context{Cluster: "deleted", AuthInfo: healthy.AuthInfo}
	kubeconfig.Contexts["z-dead"] = &clientcmdapi.Context{Cluster: "dead", AuthInfo: healthy.AuthInfo}
	checkSays(t, allContexts(), 2,
		`^Black +z-dead +the apiserver is unreachable\nUnknown +expired .*\nUnknown +stale +no usable credential.*\nUp .*\nUp .*\n\n5 contexts: 1 Black, 2 Unknown, 2 Up\.`)

	status, err := harness.ParseStatus([]byte(checkSays(t, allContexts("-o", "json"), 2).Stdout))
	harness.Must(t, err)
	var names []string
	for _, target := range status.Targets {
		names = append(names, target.Name)
	}
	if want := []string{"z-dead", "expired", "stale", "a-healthy", arn}; !slices.Equal(names, want) {
		t.Errorf("targets = %q, want %q", names, want)
	}

	delete(kubeconfig.Contexts, "z-dead")
	checkSays(t, allContexts("--only", "apiserver"), 3, `4 contexts: 2 Unknown, 2 Up`)
	checkSays(t, allContexts("--context", "stale"), 3, `either it or --context`)
	clear(kubeconfig.Contexts)
	for i := range 24 {
		kubeconfig.Contexts[fmt.Sprint("namespace-", i)] = healthy
	}
	checkSays(t, allContexts(), 0, `24 contexts: 24 Up`) // all at once, they would overload it
	kubeconfig.Contexts = nil
	checkSays(t, allContexts(), 3, `finds no context`)
}

func testManyTargets(t *testing.T, c *harness.Cluster, user *controlplane.User) {
	dead := c.Proxy()
	dead.Set(controlplane.Refuse)
	const targets, deadOne = 12, 7
	config := "targets:"
	for i := range targets {
		server := c.URL
		if i == deadOne {
			server = dead.URL
		}
		config += fmt.Sprintf("\n- {name: c%d, internal: {kubeconfig: %s}, probes: [{name: api, apiserver: {}}, {name: groups, discovery: {}}]}", i, c.Kubeconfig(user, server))
	}
	result := checkSays(t, checkWith("--config", harness.File(t, "config.yaml", harness.Config("%s", config))), 2,
		`^== c7\nRoot cause: the apiserver is unreachable`, `(?m)^12 targets: 1 Black, 11 Up\.`)
	if lines := regexp.MustCompile(`(?m)^Up +c\d+ +2 Up$`).FindAllString(result.Stdout, -1); len(lines) != targets-1 {
		t.Errorf("%d healthy targets have a line:\n%s", len(lines), result.Stdout)
	}
	fitsOneScreen(t, result)
}

func testCredentialPlugins(t *testing.T, c *harness.Cluster, user *controlplane.User) {
	const gives = `echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}'`
	for name, tc := range map[string]struct {
		script   string
		code     int
		mostRuns int
	}{
		"works":       {fmt.Sprintf(gives, user.Token), 0, 1},
		"fails":       {"exit 1", 3, 2},
		"is rejected": {fmt.Sprintf(gives, "expired"), 3, 2},
	} {
		log := filepath.Join(t.TempDir(), "runs")
		kubeconfig := user.KubeconfigObject(c.URL)
		kubeconfig.Contexts["second"] = kubeconfig.Contexts[controlplane.KubeconfigName]
		kubeconfig.AuthInfos[controlplane.KubeconfigName] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			Command: "sh", Args: []string{"-c", `echo >>"$0"; ` + tc.script, log},
		}}
		result := checkWith("--all-contexts", "--kubeconfig", checkKubeconfig(t, kubeconfig)).Run(t)
		runs, err := os.ReadFile(log)
		harness.Must(t, err)
		if result.Code != tc.code || len(runs) > tc.mostRuns {
			t.Errorf("a plugin that %s ran %d times, and check exits with %d:\n%s", name, len(runs), result.Code, result.Output())
		}
	}
}

func testReaders(t *testing.T, c *harness.Cluster) {
	c.Kubelets(controlplane.KubeletOptions{Count: 2})
	c.Register(c.Webhook().Validating("reader.example.com", controlplane.WebhookRule("CREATE", "", "pods")))
	c.Manifest(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: kube-system, name: dns}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}}`)
	const verbs = "get list watch"
	for seen, grant := range map[string]controlplane.Grant{
		"node-leases":           controlplane.Allow("", controlplane.Rule(verbs, "*", "*")),
		"workloads-kube-system": controlplane.Allow("", controlplane.Rule(verbs, "apps", "*"), controlplane.Rule(verbs, "", "pods namespaces events")),
	} {
		reader := c.Kubeconfig(c.User(grant), c.URL)
		result := checkSays(t, checkWith("--kubeconfig", reader), 3, `Up +`+seen, `^Cannot tell: not permitted to run .*lease-renewal`)
		if lines := regexp.MustCompile(`(?m)^.*(permitted|grant|Cannot tell).*$`).FindAllString(result.Output(), -1); len(lines) != 1 {
			t.Errorf("%d lines tell of what may not be seen:\n%s", len(lines), result.Output())
		}
		fitsOneScreen(t, result)
		checkSays(t, checkWith("--kubeconfig", reader, "--verbose"), 3, `Unknown +lease-renewal +not permitted: grant`)
	}
	// Whoever leaves out the dry runs has been shown all that they asked for.
	reader := c.Kubeconfig(c.User(controlplane.Allow("", controlplane.Rule(verbs, "*", "*"))), c.URL)
	checkSays(t, checkWith("--kubeconfig", reader, "--skip", "lease-renewal,webhooks"), 0)
}

func testHeldNodes(t *testing.T, c *harness.Cluster, user *controlplane.User) {
	c.Kubelets(controlplane.KubeletOptions{Count: 2})
	path, kubeconfig := c.Proxy(), c.Kubeconfig(user, c.URL)
	path.Set(controlplane.Refuse)
	daemon := harness.Start(t, harness.Config(`
targets:
- name: prod
  internal: {kubeconfig: %s}
  external: {kubeconfig: %s}
  probes: [{name: lb, apiserver: {via: external}, interval: 200ms}]
  dependents:
  - name: autoscaler
    annotation: {object: {apiVersion: v1, kind: Node, all: true}, key: example.com/keep, value: "true"}
    dependsOn: [lb]
    scaleDown: {}
    scaleUp: {}`, kubeconfig, c.Kubeconfig(user, path.URL)))
	const held = `annotation example.com/keep on 2 Nodes`
	checkSays(t, checkWith("--kubeconfig", kubeconfig), 1, held)
	path.Set(controlplane.Pass)
	daemon.WaitProbe("prod", "lb", "Up")
	fitsOneScreen(t, checkSays(t, checkWith("--kubeconfig", kubeconfig), 0))
}

func TestCheckFitsOneScreen(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	user := c.User(controlplane.Everything())
	t.Run("all contexts", func(t *testing.T) { testAllContexts(t, c.Sub(t), user) })
	t.Run("many targets", func(t *testing.T) { testManyTargets(t, c.Sub(t), user) })
	t.Run("credential plugins", func(t *testing.T) { testCredentialPlugins(t, c.Sub(t), user) })
	t.Run("users who may only read", func(t *testing.T) { testReaders(t, c.Sub(t)) })
	t.Run("held nodes", func(t *testing.T) { testHeldNodes(t, c.Sub(t), user) })
}
