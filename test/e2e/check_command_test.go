package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// checkSays runs a command until it exits with code and its output matches every pattern.
func checkSays(t *testing.T, command harness.Command, code int, patterns ...string) (result harness.Result) {
	t.Helper()
	harness.Eventually(t, func() error {
		result = command.Run(t)
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(result.Output()) {
				return fmt.Errorf("no match for %s in\n%s", pattern, result.Output())
			}
		}
		if result.Code != code {
			return fmt.Errorf("exit code %d, want %d\n%s", result.Code, code, result.Output())
		}
		return nil
	})
	return result
}

func checkWith(args ...string) harness.Command {
	return harness.Command{Args: append([]string{"check"}, args...)}
}

func checkKubeconfig(t *testing.T, kubeconfig *clientcmdapi.Config) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	harness.Must(t, clientcmd.WriteToFile(*kubeconfig, path))
	return path
}

func TestCheckWithNoConfig(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	user := c.User(controlplane.Everything())
	kubeconfig := c.Kubeconfig(user, c.URL)

	t.Run("probes of a config that match nothing", func(t *testing.T) {
		config := harness.File(t, "config.yaml", harness.Config(`
targets: [{name: c, internal: {kubeconfig: %s}, probes: [{name: kubelets, nodeLeases: {}}, {name: named, webhooks: {names: [gone.example.com]}}]}]`, kubeconfig))
		checkSays(t, checkWith("--config", config), 3, `Unknown +kubelets`, `no kubelet to watch`, `Unknown +named`, `no webhook is named gone.example.com`)
	})
	t.Run("healthy", func(t *testing.T) {
		result := checkSays(t, checkWith("--kubeconfig", kubeconfig), 0,
			`(?m)^Up +apiserver `, `Up +discovery `, `Up +webhooks `, `Up +lease-renewal `)
		for _, unwanted := range []string{"kube-scheduler", "node-leases", "workloads", "0 of 0", "\x1b", "Root cause"} {
			if strings.Contains(result.Stdout, unwanted) {
				t.Errorf("the output has %q:\n%s", unwanted, result.Output())
			}
		}
	})
	t.Run("as a kubectl plugin, with a KUBECONFIG of two files", func(t *testing.T) {
		plugin := filepath.Join(t.TempDir(), "kubectl-blackwatch")
		harness.Must(t, os.Symlink(harness.Binary(t), plugin))
		rest, users := user.KubeconfigObject(c.URL), clientcmdapi.NewConfig()
		users.AuthInfos, rest.AuthInfos, rest.CurrentContext = rest.AuthInfos, nil, ""
		env := []string{"KUBECONFIG=" + checkKubeconfig(t, rest) + ":" + checkKubeconfig(t, users)}
		checkSays(t, harness.Command{Path: plugin, Env: env, Args: []string{"--context", "test"}}, 0, `Up +webhooks`)
		checkSays(t, harness.Command{Path: plugin, Env: env, Args: []string{"check", "--context=test", "-o", "json"}}, 0, `"targets"`)
		checkSays(t, harness.Command{Path: plugin, Env: env}, 3, `no current context: give --context`)
	})
	t.Run("a path is down", func(t *testing.T) {
		path := c.Proxy()
		path.Set(controlplane.Refuse)
		checkSays(t, checkWith("--kubeconfig", kubeconfig, "--external-server", path.URL), 2, `^Root cause: the apiserver is unreachable \(external-apiserver\)`, `Up +webhooks`)
		checkSays(t, checkWith("--kubeconfig", c.Kubeconfig(user, path.URL)), 2, `^Root cause: the apiserver is unreachable\n`, `Unknown +webhooks`)
	})
	t.Run("not permitted", func(t *testing.T) {
		checkSays(t, checkWith("--kubeconfig", c.Kubeconfig(c.User(), c.URL)), 3, `Unknown +nodes +not permitted: grant list nodes`, `Up +.*discovery`)
	})
	t.Run("a client certificate near expiry", func(t *testing.T) {
		certificate := c.CA.Issue(controlplane.CertificateRequest{User: "oncall", Groups: []string{"system:masters"}, NotAfter: time.Now().Add(time.Hour)})
		expiring := user.KubeconfigObject(c.URL)
		expiring.AuthInfos[controlplane.KubeconfigName] = &clientcmdapi.AuthInfo{ClientCertificateData: certificate.CertPEM, ClientKeyData: certificate.KeyPEM}
		checkSays(t, checkWith("--kubeconfig", checkKubeconfig(t, expiring)), 0, `warning: our client certificate expires on`)
	})
	t.Run("the shipped roles", func(t *testing.T) { testShippedRoles(t, c.Sub(t)) })

	t.Run("pods cannot be created", func(t *testing.T) {
		c := c.Sub(t)
		c.ControllerManager(controlplane.QuickLeaderElection()...)
		backend := c.Webhook()
		backend.Set(controlplane.WebhookRefuse)
		c.Register(backend.Validating("pods.example.com", controlplane.WebhookRule("CREATE", "", "pods")))
		checkSays(t, checkWith("--kubeconfig", kubeconfig), 2, `Up +kube-controller-manager`)
		c.Deployment("web", 1)
		checkSays(t, checkWith("--kubeconfig", kubeconfig, "-n", c.Namespace), 2,
			`(?m)^Root cause: webhook pods.example.com is unreachable → .*web`, `Black +workloads-`+c.Namespace)
		harness.Must(t, c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), "pods.example.com", metav1.DeleteOptions{}))

		harness.Must(t, c.RegisterWebhook(t.Context(), backend.Validating("policy.example.com", controlplane.WebhookRule("*", "*", "*/*"))))
		config := harness.File(t, "config.yaml", harness.Config(`
targets:
- name: prod
  internal: {kubeconfig: %s}
  probes:
  - {name: controller-manager, controllerLease: {name: kube-controller-manager, staleAfter: 4s}}
  - {name: renewal, leaseRenewal: {}}
  - {name: admission, webhooks: {}}`, kubeconfig))
		checkSays(t, checkWith("--config", config), 2,
			`^Root cause: webhook policy.example.com is unreachable → Lease renewals are refused → kube-controller-manager has been silent for \d+s\n`,
			`look: +kubectl --kubeconfig=\S+ get validatingwebhookconfiguration/policy.example.com`,
			`policy.example.com could black-hole the cluster: it fails closed and covers Leases, nodes, kube-system`)
	})

	if writes := c.Audit(user, controlplane.Request.Write); len(writes) > 0 {
		t.Errorf("check wrote: %v", writes)
	}
}

func TestCheckThatCannotRunExitsWith3(t *testing.T) {
	t.Parallel()
	const secret = "s3cret-token"
	for mend, args := range map[string][]string{
		"give --kubeconfig or --config": {},
		"no such file":                  {"--kubeconfig", "absent"},
		"not a valid kubeconfig":        {"--kubeconfig", harness.File(t, "kubeconfig", "users: "+secret)},
		"unknown flag":                  {"--colour"},
		"unknown command":               {"prod"},
		"use text or json":              {"-o", "yaml"},
		"either it or --context":        {"--config", "x", "--context", "y"},
		"nothing to watch":              {"--config", harness.File(t, "config.yaml", harness.Config("targets: []"))},
	} {
		result := checkWith(args...).Run(t)
		if result.Code != 3 || result.Stdout != "" || !strings.Contains(result.Stderr, mend) || strings.Contains(result.Stderr, secret) {
			t.Errorf("check %v = %+v, want code 3 and only %q", args, result, mend)
		}
	}
}

func TestCheckShowsProgressWhileAWebhookHangs(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, harness.Shared(t))
	r.validating("a", controlplane.WebhookHang)
	result := checkSays(t, checkWith("--config", harness.File(t, "config.yaml", r.config(""))), 2, `^Root cause: webhook a\.\S+ hangs until its timeout\n`)
	if !strings.Contains(result.Stderr, "waiting for") {
		t.Errorf("standard error = %q, want progress", result.Stderr)
	}
}
