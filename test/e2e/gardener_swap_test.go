package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/gardener"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// upstreamHolds plays dependency-watchdog v1.5 and later, which annotates and then scales.
func (s *gardenerShoot) upstreamHolds(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.PatchDeployment(name, `{"metadata":{"annotations":{%q:"%d",%q:""}}}`, coreReplicasKey, *s.GetDeployment(name).Spec.Replicas, coreMeltdownKey)
		s.PatchDeployment(name, `{"spec":{"replicas":0}}`)
	}
}

// upstreamReleases scales to the recorded count and drops the mark. Every other annotation stays.
func (s *gardenerShoot) upstreamReleases(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.PatchDeployment(name, `{"spec":{"replicas":%s}}`, s.GetDeployment(name).Annotations[coreReplicasKey])
		s.PatchDeployment(name, `{"metadata":{"annotations":{%q:null}}}`, coreMeltdownKey)
	}
}

func gardenerLeads(t *testing.T, d *harness.Daemon, want bool) func() error {
	return fleetCheck(t, d, func(report fleetReport) error {
		if report.Leader != want {
			return fmt.Errorf("leader = %t, want %t", report.Leader, want)
		}
		return nil
	})
}

func TestGardenerSwapRollbackAndTakeoverInMidHold(t *testing.T) {
	t.Parallel()
	seed := newGardenerSeed(t)
	all := []string{gardenerKCM, gardenerMCM, gardenerCA}
	start := func(more ...string) *harness.Daemon {
		return seed.startProber(t, gardenerQuickConfig(), append(more, "-leader-elect-lease-duration", "6s", "-leader-elect-renew-deadline", "4s", "-leader-elect-retry-period", "500ms")...)
	}
	// Upstream holds the first shoot and we the second. The third recovers while upstream is back.
	theirs, ours, handedBack := seed.shoot(t, controlplane.KubeletOptions{}), seed.shoot(t, controlplane.KubeletOptions{}), seed.shoot(t, controlplane.KubeletOptions{})
	for _, shoot := range []*gardenerShoot{theirs, ours, handedBack} {
		shoot.kubelets.CutOff()
	}
	theirs.upstreamHolds(all...)

	t.Log("a dry run beside upstream")
	seed.prober = start("--dry-run")
	harness.Eventually(t, ours.kubeletsAre("Black"))
	seed.prober.WaitLog(ours.Namespace, gardenerKCM, "dry")
	seed.prober.Stop()
	if writes := seed.cluster.Audit(seed.Prober, controlplane.Request.Write); len(writes) > 0 {
		t.Fatalf("the dry run wrote: %s", writes)
	}

	t.Log("swap")
	seed.prober = start()
	harness.Eventually(t, ours.held(all...))
	harness.Eventually(t, handedBack.held(all...))
	harness.Eventually(t, theirs.kubeletsAre("Black"))
	seed.prober.Stop()
	harness.Must(t, errors.Join(theirs.held(all...)(), ours.held(all...)()))

	t.Log("rollback")
	handedBack.kubelets.Reconnect()
	handedBack.upstreamReleases(all...)
	harness.Must(t, handedBack.restored(all...)())
	// Our record is still on it, and must not pass for a hold.
	handedBack.PatchDeployment(gardenerMCM, `{"spec":{"replicas":0}}`)

	t.Log("swap again, with a standby")
	leader := start()
	harness.Eventually(t, gardenerLeads(t, leader, true))
	first := gardenerWantLeader(t, seed, gardener.ProberLease)
	seed.prober = start()
	harness.Eventually(t, ours.kubeletsAre("Black"))
	harness.Must(t, errors.Join(gardenerLeads(t, seed.prober, false)(), theirs.held(all...)(), ours.held(all...)()))

	t.Log("takeover")
	leader.Kill()
	theirs.kubelets.Reconnect()
	harness.Eventually(t, theirs.restored(all...))
	if second := gardenerWantLeader(t, seed, gardener.ProberLease); second == first {
		t.Errorf("the Lease still names %s", first)
	}
	harness.Must(t, ours.held(all...)())
	ours.kubelets.Reconnect()
	harness.Eventually(t, ours.restored(all...))
	harness.Must(t, handedBack.released(gardenerMCM, 0)())

	for _, shoot := range []*gardenerShoot{theirs, ours} {
		if scalings := shoot.Workloads().Scalings(); len(scalings) > 2*len(all) {
			t.Errorf("changes of replicas = %s, want each down once and up once", scalings)
		}
	}
	gardenerNoneRefused(t, seed.cluster, seed.Prober)
}

const (
	gardenerV1Config = `
internalKubeConfigSecretName: internal-probe
externalKubeConfigSecretName: external-probe
probeInterval: 500ms
initialDelay: 0s
dependentResourceInfos:
- ref: {apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager}
  scaleUp: {level: 0}
  scaleDown: {level: 0}
`
	gardenerV0Config = `
apiVersion: v1
kind: ConfigMap
metadata: {name: dependency-watchdog-probe-config}
data:
  dep-config.yaml: |
    probes:
    - name: shoot-kube-apiserver
      probe:
        internal: {kubeconfigSecretName: internal-probe}
        external: {kubeconfigSecretName: external-probe}
        periodSeconds: 1
        initialDelaySeconds: 1
      dependantScales:
      - scaleRef: {apiVersion: apps/v1, kind: Deployment, name: machine-controller-manager}
`
)

func TestGardenerOlderConfigsAndConversion(t *testing.T) {
	t.Parallel()
	seed := newGardenerSeed(t)
	shoot := seed.shoot(t, controlplane.KubeletOptions{})
	balancer := shoot.Proxy()
	fleetSecret(shoot.Cluster, "internal-probe", "", map[string][]byte{"kubeconfig": shoot.token.Kubeconfig(shoot.URL)})
	fleetSecret(shoot.Cluster, "external-probe", "", map[string][]byte{"kubeconfig": shoot.token.Kubeconfig(balancer.URL)})

	// The current generation, converted and run as a native config, has the autoscaler to itself.
	current, _, _ := strings.Cut(gardenerQuickConfig(), "- ref:")
	current += "- {ref: {apiVersion: apps/v1, kind: Deployment, name: cluster-autoscaler}, scaleUp: {level: 0}, scaleDown: {level: 0}}\n"
	native := harness.MustRun(t, "convert", "--config", harness.File(t, "current.yaml", current)).Stdout
	if !strings.Contains(native, "management: {}") {
		t.Fatalf("the converted config does not use the pod's service account:\n%s", native)
	}
	native = strings.Replace(native, "management: {}", "management: {kubeconfig: "+shoot.Kubeconfig(seed.Prober, shoot.URL)+"}", 1)
	seed.prober = harness.Start(t, native)
	harness.Eventually(t, shoot.kubeletsAre("Up"))

	for _, config := range []string{gardenerV1Config, gardenerV0Config} {
		harness.MustRun(t, "validate", "--config", harness.File(t, "old.yaml", config))
		d := seed.startProber(t, config, "--enable-leader-election=false")
		harness.Eventually(t, fleetTargetIn(t, d, shoot.Namespace, func(target fleetTarget) error { return target.probesAre("apiserver", "Up") }))
	}
	balancer.Set(controlplane.Refuse)
	shoot.kubelets.CutOff()
	harness.Eventually(t, shoot.held(gardenerKCM, gardenerMCM, gardenerCA))
	balancer.Set(controlplane.Pass)
	shoot.kubelets.Reconnect()
	harness.Eventually(t, shoot.restored(gardenerKCM, gardenerMCM, gardenerCA))
	gardenerNoneRefused(t, shoot.Cluster, seed.Prober)
	gardenerNoneRefused(t, shoot.Cluster, shoot.token)

	_, err := shoot.Client.CoordinationV1().Leases(gardener.Namespace).Get(t.Context(), gardener.ProberLease, metav1.GetOptions{})
	if err == nil {
		t.Error("a Lease was taken with leader election off")
	}
}

func TestGardenerFlags(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	prober, weeder := harness.File(t, "prober.yaml", gardener.ProberConfig), harness.File(t, "weeder.yaml", gardener.WeederConfig)
	metrics, health, pprof := harness.FreeAddress(t), harness.FreeAddress(t), harness.FreeAddress(t)
	ports := []string{"-metrics-bind-addr", metrics, "-health-bind-addr=" + health, "--pprof-bind-addr", pprof}

	for want, args := range map[string][]string{
		"--config-file":      {"prober"},
		"swapped":            {"prober", "--config-file", weeder},
		"for the weeder":     {"weeder", "--config-file", prober},
		"no-such-flag":       {"weeder", "--config-file", weeder, "--no-such-flag"},
		"equals sign":        {"prober", "--config-file", prober, "--dry-run", "false"},
		"console or json":    {"prober", "--config-file", prober, "--zap-encoder=xml"},
		"--zap-log-level is": {"prober", "--config-file", prober, "--zap-log-level=loud"},
		"renewDeadline":      {"prober", "--config-file", prober, "--enable-leader-election", "--leader-elect-renew-deadline=1m"},
	} {
		if got := harness.Run(t, slices.Concat(args[:1], ports, args[1:])...); got.Code == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%q: exit code %d and %q, want a failure that mentions %q", args, got.Code, got.Stderr, want)
		}
	}
	coreWantText(t, "help", harness.MustRun(t, slices.Concat([]string{"prober"}, ports, []string{"-h"})...).Stdout, ":9643", ":9644", ":8081", "garden")

	// With no grants it finds nothing, says why, and serves all the same.
	d := harness.Command{Env: []string{"KUBECONFIG=" + c.Kubeconfig(c.User(), c.URL)}, Args: slices.Concat([]string{"prober"}, ports, []string{
		"-config-file", prober, "-concurrent-reconciles=1", "-kube-api-qps=20.0", "-kube-api-burst", "100", "-leader-election-namespace=garden",
		"-zap-devel", "-zap-log-level=2", "-zap-stacktrace-level=error", "-zap-time-encoding=iso8601",
	})}.Start(t, metrics)
	harness.Eventually(t, fleetCheck(t, d, func(report fleetReport) error { return fleetMentions("problems", report.Problems, "clusters") }))
	for _, url := range []string{metrics + "/metrics", health + "/healthz", pprof + "/debug/pprof/"} {
		reply, err := (&http.Client{Timeout: time.Minute}).Get("http://" + url)
		harness.Must(t, err)
		_ = reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			t.Errorf("%s: %s", url, reply.Status)
		}
	}
	d.Stop()
	if !strings.HasPrefix(d.Logs(), "{") {
		t.Errorf("the log is not JSON, as upstream's is by default:\n%s", d.Logs())
	}
}
