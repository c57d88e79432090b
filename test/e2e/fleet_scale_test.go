package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const fleetHeld = `  dependents:
  - {name: autoscaler, workload: {kind: Deployment, name: %q}, dependsOn: [balancer], scaleDown: {}, scaleUp: {}}
`

func fleetScalesDeployments(namespace string) controlplane.Grant {
	return controlplane.Allow(namespace, controlplane.Rule("get list watch update patch", "apps", "deployments deployments/scale"))
}

func TestFleetWatchesDoNotGrowWithTargets(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	manager, tenant := c.User(fleetReadsSecrets(""), fleetScalesDeployments("")), c.User()
	dependents := fmt.Sprintf(fleetHeld, "fleet-autoscaler") +
		`  - {name: own, workload: {kind: Deployment, name: "{cluster}-own"}, dependsOn: [balancer], scaleDown: {}, scaleUp: {}}`
	d := harness.Start(t, fleetConfig(c, manager, "fleet="+c.Namespace, nil, dependents))

	balancer := c.Proxy()
	balancer.Set(controlplane.Refuse)
	for i := range 5 {
		own, cluster := c.Sub(t), fmt.Sprint("cluster", i)
		own.Workloads()
		own.Deployment("fleet-autoscaler", 1)
		own.Deployment(cluster+"-own", 1)
		fleetPair(own, cluster, "fleet: "+c.Namespace, tenant.Kubeconfig(c.URL), tenant.Kubeconfig(balancer.URL))
		own.WaitReplicas("fleet-autoscaler", 0)
		own.WaitReplicas(cluster+"-own", 0)
	}

	// One for the Secrets, and one for the name that all targets share.
	if watches := c.Audit(manager, func(r controlplane.Request) bool { return r.Verb == "watch" }); len(watches) != 2 {
		t.Errorf("watches = %s, want 2", watches)
	}
	harness.Eventually(t, fleetCheck(t, d, func(report fleetReport) error {
		if report.Watches != 2 {
			return fmt.Errorf("%d watches are reported, want 2", report.Watches)
		}
		return nil
	}))
}

func TestFleetWarnsOfManyNamespacesAndOutlivesForbiddenOnes(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	namespaces := []string{c.Namespace}
	for i := range 50 {
		namespaces = append(namespaces, fmt.Sprint("forbidden-", i))
	}
	kubeconfig := c.User().Kubeconfig(c.URL)
	fleetPair(c, "one", "fleet: a", kubeconfig, kubeconfig)
	d := harness.Start(t, fleetConfig(c, c.User(fleetReadsSecrets(c.Namespace)), "fleet", namespaces, ""))
	d.WaitProbe("fleet/"+c.Namespace+"/one", "apiserver", "Up")
	harness.Eventually(t, fleetCheck(t, d, func(report fleetReport) error {
		return errors.Join(fleetMentions("warnings", report.Warnings, "51 namespaces"), fleetMentions("problems", report.Problems, "forbidden-0"))
	}))
}

func TestFleetFindsTargetsAmongSecretsTooLargeForOneReply(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	for i := range 14 {
		fleetSecret(c, fmt.Sprint("large-", i), "fleet: a", map[string][]byte{"filler": make([]byte, 1<<20)})
	}
	kubeconfig := c.User().Kubeconfig(c.URL)
	fleetPair(c, "one", "fleet: a", kubeconfig, kubeconfig)
	d := harness.Start(t, fleetConfig(c, c.User(fleetReadsSecrets(c.Namespace)), "fleet", []string{c.Namespace}, ""))
	d.WaitProbe("fleet/one", "apiserver", "Up")
}

func TestFleetSplitsBySelectorEachPartWithItsOwnLease(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	c.Workloads()
	tenant, balancer := c.User(), c.Proxy()
	manager := c.User(fleetReadsSecrets(c.Namespace), fleetScalesDeployments(c.Namespace),
		controlplane.Allow(c.Namespace, controlplane.Rule("create get update", "coordination.k8s.io", "leases")))
	place := func(cluster, shard string) {
		fleetPair(c, cluster, "shard: "+shard, tenant.Kubeconfig(c.URL), tenant.Kubeconfig(balancer.URL))
	}
	balancer.Set(controlplane.Refuse)
	daemons := map[string]*harness.Daemon{}
	for _, shard := range []string{"a", "b"} {
		c.Deployment(shard, 3)
		place(shard, shard)
		daemons[shard] = harness.Start(t, fleetConfig(c, manager, "shard="+shard, []string{c.Namespace},
			fmt.Sprintf(fleetHeld+"leaderElection: {namespace: %s, name: shard-%s}", "{cluster}", c.Namespace, shard)))
	}
	for shard, d := range daemons {
		harness.Eventually(t, fleetHasTargets(t, d, "fleet/"+shard))
		d.WaitDependent("fleet/"+shard, "autoscaler", "Held")
	}

	// A cluster that moves in mid-hold is released by the part that it moves to.
	place("a", "b")
	harness.Eventually(t, fleetHasTargets(t, daemons["a"]))
	balancer.Set(controlplane.Pass)
	c.WaitReplicas("a", 3)
	c.WaitReplicas("b", 3)
	gardenerNoneRefused(t, c, manager)
}

func TestFleetSaysBeforehandThatItCannotActButNeverWaitsForTheAnswer(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	c.Workloads()
	c.Deployment("autoscaler", 3)
	tenant, balancer := c.User(), c.Proxy()
	fleetPair(c, "one", "fleet: a", tenant.Kubeconfig(c.URL), tenant.Kubeconfig(balancer.URL))
	config := func(manager *controlplane.User, server string) string {
		return harness.Config("management: {kubeconfig: %s}"+fleetOfPairs+fleetHeld, c.Kubeconfig(manager, server), "fleet", ", namespaces: ["+c.Namespace+"]", "autoscaler")
	}

	reader := c.User(fleetReadsSecrets(c.Namespace), controlplane.Allow(c.Namespace, controlplane.Rule("get list watch", "apps", "deployments deployments/scale")))
	d := harness.Start(t, config(reader, c.URL))
	harness.Eventually(t, fleetTargetIn(t, d, c.Namespace, func(target fleetTarget) error {
		if target.CanAct {
			return errors.New("canAct is true")
		}
		return fleetMentions("cannotAct", target.CannotAct, "patch deployments")
	}))
	d.Stop()

	noReviews := c.Interceptor(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		if strings.Contains(r.URL.Path, "/selfsubject") {
			http.Error(w, `failed calling webhook "dead.example.com"`, http.StatusInternalServerError)
			return
		}
		apiserver.ServeHTTP(w, r)
	})
	harness.Start(t, config(c.User(fleetReadsSecrets(c.Namespace), fleetScalesDeployments(c.Namespace)), noReviews.URL))
	balancer.Set(controlplane.Refuse)
	c.WaitReplicas("autoscaler", 0)
}
