package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

var (
	audienceReport     = []string{"/", "/status", "/history"}
	audienceMonitoring = []string{"/healthz", "/readyz", "/metrics"}
)

// audienceConfig returns a config file, and the kubeconfig that it has.
func audienceConfig(t *testing.T) (config, kubeconfig string) {
	c := harness.Shared(t)
	kubeconfig = c.Kubeconfig(c.User(), c.URL)
	return harness.File(t, "config.yaml", harness.Config("targets: [{name: prod, internal: {kubeconfig: %s}, probes: [{name: up, apiserver: {}}]}]", kubeconfig)), kubeconfig
}

func TestLoopbackListenersRefuseAForeignHost(t *testing.T) {
	t.Parallel()
	config, _ := audienceConfig(t)
	profiles := harness.FreeAddress(t)
	d := harness.StartFile(t, config, "--pprof", profiles)
	d.WaitReady()
	urls := []string{profiles + "/debug/pprof/"}
	for _, path := range slices.Concat(audienceReport, audienceMonitoring) {
		urls = append(urls, d.Address+path)
	}
	for _, url := range urls {
		for host, want := range map[string]int{"localhost:8080": http.StatusOK, "evil.example.com:9643": http.StatusForbidden} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+url, nil)
			harness.Must(t, err)
			request.Host = host
			reply, err := http.DefaultClient.Do(request)
			harness.Must(t, err)
			if _ = reply.Body.Close(); reply.StatusCode != want {
				t.Errorf("%s as %s: %d, want %d", url, host, reply.StatusCode, want)
			}
		}
	}
}

// podAddress exists only in an audiencePod.
const podAddress = "192.0.2.1"

// An audiencePod is a daemon in a network namespace of its own, which has no way out.
type audiencePod struct {
	t      *testing.T
	daemon *harness.Daemon
}

func startAudiencePod(t *testing.T, args []string) audiencePod {
	t.Helper()
	const network = `ip link set lo up && ip address add ` + podAddress + `/32 dev lo && exec "$@"`
	p := audiencePod{t, harness.Command{Path: "unshare", Args: append([]string{"--net", "sh", "-c", network, "sh", harness.Binary(t)}, args...)}.Start(t, "")}
	// Until it has said this, its process may still be in this machine's namespace.
	p.daemon.WaitLog("starting")
	return p
}

func (p audiencePod) run(args ...string) (string, error) {
	output, err := exec.CommandContext(p.t.Context(), "nsenter", append([]string{"--net", "--target", strconv.Itoa(p.daemon.PID())}, args...)...).CombinedOutput()
	return string(output), err
}

// answers waits until each path at an address has that status code, to a client that claims to ask for localhost.
func (p audiencePod) answers(want int, address string, paths ...string) {
	p.t.Helper()
	for _, path := range paths {
		harness.Eventually(p.t, func() error {
			got, _ := p.run("curl", "--silent", "--noproxy", "*", "--header", "Host: localhost", "--output", "/dev/null", "--write-out", "%{http_code}", "http://"+address+path)
			if got != strconv.Itoa(want) {
				return fmt.Errorf("%s%s: %s, want %d", address, path, got, want)
			}
			return nil
		})
	}
}

func TestOtherPodsGetTheReportOnlyIfTheOperatorChose(t *testing.T) {
	t.Parallel()
	need.LinuxRoot(t)
	need.Programs(t, "unshare", "nsenter", "ip", "curl")
	config, kubeconfig := audienceConfig(t)
	chart := func(values string) (args []string) {
		local := strings.NewReplacer("/etc/blackwatch/config.yaml", config, "/var/lib/blackwatch", t.TempDir())
		for _, arg := range helmObjects[appsv1.Deployment](helmRender(t, "own", values), "Deployment")[0].Spec.Template.Spec.Containers[0].Args {
			args = append(args, local.Replace(arg))
		}
		return args
	}
	upstream := func(command string, flags ...string) []string {
		return append([]string{command, "--config-file", harness.RepoPath(t, "deploy/examples/"+command+".yaml"), "--kubeconfig", kubeconfig}, flags...)
	}
	for name, test := range map[string]struct {
		args []string
		want int
	}{
		"the chart":         {chart(""), http.StatusForbidden},
		"the chart, opened": {chart("service: {openReport: true}"), http.StatusOK},
		"run --listen":      {[]string{"run", "--config", config, "--listen", ":9643"}, http.StatusOK},
		"prober":            {upstream("prober"), http.StatusForbidden},
		"weeder":            {upstream("weeder"), http.StatusForbidden},
		"prober, opened":    {upstream("prober", "--local-report=false"), http.StatusOK},
	} {
		t.Run(name, func(t *testing.T) {
			p := startAudiencePod(t, test.args)
			ports := []string{":9643"}
			if test.args[0] != "run" {
				ports = append(ports, ":9644")
				p.answers(test.want, podAddress+":8081", "/debug/pprof/")
				p.answers(http.StatusOK, "127.0.0.1:8081", "/debug/pprof/")
			}
			for _, port := range ports {
				p.answers(http.StatusOK, podAddress+port, audienceMonitoring...)
				p.answers(test.want, podAddress+port, audienceReport...)
				p.answers(http.StatusOK, "127.0.0.1"+port, audienceReport...) // as by kubectl port-forward
			}
			if output, err := p.run(harness.Binary(t), "status"); err != nil { // as by kubectl exec
				t.Errorf("status: %v: %s", err, output)
			}
			if test.want == http.StatusForbidden {
				output, _ := p.run("env", "NO_PROXY=*", "no_proxy=*", harness.Binary(t), "status", "--address", podAddress+":9643")
				coreWantText(t, "status from outside", output, "kubectl port-forward")
			}
		})
	}
}
