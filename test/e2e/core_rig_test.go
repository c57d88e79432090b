package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const (
	coreMeltdownKey = "dependency-watchdog.gardener.cloud/meltdown-protection-active"
	coreReplicasKey = "dependency-watchdog.gardener.cloud/replicas"
	coreIgnoreKey   = "dependency-watchdog.gardener.cloud/ignore-scaling"

	// coreQuiet is how long a test watches for what must not happen: many rounds of probing.
	coreQuiet = 4 * time.Second

	// coreTarget opens the target "prod"; more probes may follow.
	coreTarget = `
targets:
- name: prod
  internal: {kubeconfig: $INTERNAL}
  external: {kubeconfig: $EXTERNAL}
  interval: 500ms
  timeout: 5s
  initialDelay: 0s
  failureThreshold: 2
  probes:
  - {name: apiserver, apiserver: {via: internal}}
  - {name: load-balancer, apiserver: {via: external}}
`
	coreKubeletsProbe = `  - {name: kubelets, nodeLeases: {gracePeriod: 8s, failureFraction: 0.6, nodeSelector: "$NODES"}}
`
	coreKubeletsThreshold = 6 * time.Second // three quarters of that grace period
)

// A coreRig is a cluster that the daemon reaches directly and through a load balancer.
type coreRig struct {
	*harness.Cluster
	t        *testing.T
	user     *controlplane.User
	balancer *controlplane.Proxy
	vars     map[string]string // for $NAME in a config
}

func newCoreRig(t *testing.T, c *harness.Cluster) *coreRig {
	t.Helper()
	c.Workloads()
	r := &coreRig{Cluster: c, t: t, user: c.User(controlplane.Everything()), balancer: c.Proxy()}
	r.vars = map[string]string{"NS": c.Namespace, "INTERNAL": c.Kubeconfig(r.user, c.URL), "EXTERNAL": c.Kubeconfig(r.user, r.balancer.URL)}
	return r
}

// coreParallel starts a parallel test on the shared control plane.
func coreParallel(t *testing.T) *coreRig {
	t.Helper()
	t.Parallel()
	return newCoreRig(t, harness.Shared(t))
}

// coreAlone starts a parallel test on a control plane of its own.
func coreAlone(t *testing.T) *coreRig {
	t.Helper()
	t.Parallel()
	return newCoreRig(t, harness.Private(t))
}

// coreHeld is a list of dependents: Deployments that are held, all at one level, while any of the probes is Black.
func coreHeld(probes string, deployments ...string) string {
	text := "  dependents:\n"
	for _, name := range deployments {
		text += fmt.Sprintf("  - {workload: {kind: Deployment, namespace: $NS, name: %s}, dependsOn: [%s], scaleDown: {}, scaleUp: {}}\n", name, probes)
	}
	return text
}

func (r *coreRig) config(text string) string {
	return harness.Config("%s", os.Expand(text, func(name string) string { return r.vars[name] }))
}

// start runs the daemon, and waits until every probe of "prod" is Up.
func (r *coreRig) start(text string, args ...string) *harness.Daemon {
	r.t.Helper()
	d := harness.Start(r.t, r.config(text), args...)
	coreWaitAllUp(d)
	return d
}

func coreWaitAllUp(d *harness.Daemon) {
	d.WaitStatus(func(s harness.Status) error {
		probes := s.Target("prod").Probes
		if len(probes) == 0 {
			return errors.New("the status has no probes for prod")
		}
		var errs []error
		for _, probe := range probes {
			errs = append(errs, s.ProbeIs("prod", probe.Name, "Up"))
		}
		return errors.Join(errs...)
	})
}

func (r *coreRig) kubelets(skew time.Duration) *controlplane.Kubelets {
	r.t.Helper()
	kubelets := r.Kubelets(controlplane.KubeletOptions{Count: 5, Period: time.Second, Skew: skew})
	r.vars["NODES"] = kubelets.Selector
	return kubelets
}

// intercept sends the internal connection through an interceptor.
func (r *coreRig) intercept(intercept controlplane.Interceptor) {
	r.t.Helper()
	r.vars["INTERNAL"] = r.Kubeconfig(r.user, r.Interceptor(intercept).URL)
}

func coreIsWrite(request *http.Request, resource string) bool {
	return request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") && strings.Contains(request.URL.Path, "/"+resource+"/")
}

// blackOut breaks the load balancer, and waits until the daemon has seen it.
func (r *coreRig) blackOut(d *harness.Daemon) {
	r.t.Helper()
	r.balancer.Set(controlplane.Refuse)
	d.WaitProbe("prod", "load-balancer", "Black")
}

// restore mends the load balancer, and waits until the daemon has seen it.
func (r *coreRig) restore(d *harness.Daemon) {
	r.t.Helper()
	r.balancer.Set(controlplane.Pass)
	d.WaitProbe("prod", "load-balancer", "Up")
}

// scaled returns a check that the namespace has seen exactly these changes of
// replicas, such as "web 3->0", in this order.
func (r *coreRig) scaled(want ...string) func() error {
	return func() error {
		var got []string
		for _, scaling := range r.Workloads().Scalings() {
			got = append(got, scaling.String())
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("changes of replicas = %q, want %q", got, want)
		}
		return nil
	}
}

// released returns a check that a Deployment has that many replicas and is not marked as held.
func (r *coreRig) released(name string, replicas int32) func() error {
	return func() error {
		if _, marked := r.GetDeployment(name).Annotations[coreMeltdownKey]; marked {
			return fmt.Errorf("%s is still marked as held", name)
		}
		return r.HasReplicas(name, replicas)()
	}
}

func (r *coreRig) waitPodGone(name string) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		if r.PodExists(name) {
			return fmt.Errorf("pod %s is still there", name)
		}
		return nil
	})
}

func (r *coreRig) podsExist(names ...string) func() error {
	return func() error {
		for _, name := range names {
			if !r.PodExists(name) {
				return fmt.Errorf("pod %s was deleted", name)
			}
		}
		return nil
	}
}

func coreWantText(t *testing.T, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.ToLower(got), strings.ToLower(part)) {
			t.Errorf("%s = %q, want it to mention %q", what, got, part)
		}
	}
}
