//go:build cluster && linux

package cluster_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/cluster"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/manual"
)

// Three hosts are slow to start, so the drills follow one another on two clusters. Those that destroy a node come last.

// TestThreeHosts is not parallel itself: beside clusters that are starting, two cores would starve its etcd members.
func TestThreeHosts(t *testing.T) {
	t.Run("keep live workers Ready", threeHostsKeepLiveWorkersReady)
	t.Run("give way when workers cannot be kept", threeHostsGiveWay)
}

func threeHostsKeepLiveWorkersReady(t *testing.T) {
	t.Parallel()
	in := installOnThreeHosts(t)
	in.drill("all workers are cut off", in.cutOffAll)
	in.drill("all workers are cut off while a daemon is down", in.cutOffAllWithADaemonDown)
	in.drill("two workers of three are cut off", in.cutOffTwo)
	in.drill("one worker is cut off, and then powered off", in.cutOffOneAndPowerItOff)
}

func threeHostsGiveWay(t *testing.T) {
	t.Parallel()
	in := installOnThreeHosts(t)
	in.drill("renewing is refused", in.refuseRenewals)
	in.drill("every daemon is killed, and then release is run", in.killDaemonsAndRelease)
	in.drill("every daemon is killed, and then one is started", in.killDaemonsAndStartOne)
	in.drill("two workers of three are powered off", in.powerOffTwo)
	in.drill("a control-plane host is unplugged", in.unplugAHost)
}

const (
	// drillOutage is over two grace periods, so one renewal of ours would not be enough.
	drillOutage = 130 * time.Second

	// leaveServiceWithin is the grace period, and the 25 s by which Blackwatch may delay NotReady for a dead node.
	leaveServiceWithin = gracePeriod + 25*time.Second

	replaceWithin = 3 * time.Minute
)

// An installation is the package with its own config on each of three hosts, and a pager.
type installation struct {
	service
	daemons []*daemon
	pager   *pager
}

func installOnThreeHosts(t *testing.T) *installation {
	t.Helper()
	in := &installation{service: serveWeb(t, cluster.StartWithThreeHosts(t, 3))}
	in.pager = startPager(t, in.Cluster)
	for _, host := range in.Hosts {
		in.daemons = append(in.daemons, install(t, host, in.pager.addTo))
	}
	in.waitCalm()
	return in
}

// drill is no subtest, since the cluster's methods fail the test that started it.
func (in *installation) drill(name string, run func()) {
	in.t.Helper()
	in.t.Logf("DRILL at %s: %s", time.Now().Format(time.TimeOnly), name)
	in.pager.take()
	run()
}

// waitCalm waits until each daemon sees nothing wrong, and says that it would protect.
func (in *installation) waitCalm() {
	in.t.Helper()
	for _, d := range in.daemons {
		d.waitAllUp()
		d.waitKept(0)
		d.waitDependent("controller-manager", "Normal")
		d.waitProtected()
	}
}

func (in *installation) cutOffAll() {
	o := in.cutOff(in.Workers...)
	o.watchUntil(longOutage)
	// Neither those that renew nor a newcomer may take our renewals for the kubelets'.
	for _, d := range in.daemons {
		d.waitKept(3)
		d.waitProbe("kubelets", "Black")
	}
	in.wantCheckToSay("3 of 3 silent nodes still answer", "keeps 3 nodes Ready")
	o.watchUntil(drillOutage)
	o.end()
	o.wantSavedByKeeping()
	in.waitCalm()
	in.pager.wantOnePage("kubelets")
}

// The daemon that is down is the one beside the leading controller-manager, which no other could stop.
func (in *installation) cutOffAllWithADaemonDown() {
	lease, err := in.Client.CoordinationV1().Leases("kube-system").Get(in.t.Context(), controllerManager, metav1.GetOptions{})
	harness.Must(in.t, err)
	leader, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	down := in.Node(leader)
	down.Run(killDaemon)

	o := in.cutOff(in.Workers...)
	o.watchUntil(drillOutage)
	o.end()
	o.wantSavedByKeeping()
	down.Run("systemctl start blackwatch")
	in.waitCalm()
	in.pager.wantOnePage("kubelets")
}

func (in *installation) cutOffTwo() {
	third := in.Workers[2]
	o := in.cutOff(in.Workers[:2]...)
	o.watchUntil(graceOutage)

	// Its pods would be spread over all three workers, were those that are kept to take any.
	shop := service{Cluster: in.Cluster, t: in.t, name: "shop", address: "10.96.0.81"}
	shop.create(3)
	o.watchFor(func() error { return shop.isServedFrom(third, third, third) })

	old, began := shop.livePods(), time.Now()
	in.Kubectl("rollout", "restart", "deployment/shop")
	o.watchFor(func() error {
		if left := old.Intersection(shop.livePods()); len(left) > 0 {
			return fmt.Errorf("%d pods have not been replaced", len(left))
		}
		return shop.isServedFrom(third, third, third)
	})
	in.Kubectl("rollout", "status", "deployment/shop", "--timeout=30s")
	in.t.Logf("the rollout took %.0f s", time.Since(began).Seconds())

	deleted := waitPods(in.t, in.Cluster, "app=shop", 3, podIsReady)[0].Name
	began = time.Now()
	in.Kubectl("delete", "pod", deleted, "--wait=false")
	o.watchFor(func() error {
		if _, listed := shop.readyEndpoints()[deleted]; listed {
			return errors.New("the deleted pod is still an endpoint")
		}
		return nil
	})
	in.t.Logf("the deleted pod was out of its Service within %.0f s", time.Since(began).Seconds())
	o.watchFor(func() error { return shop.isServedFrom(third, third, third) })
	for range 20 {
		_, err := shop.request()
		harness.Must(in.t, err)
	}

	o.end()
	o.wantSavedByKeeping()
	in.waitCalm()
	in.pager.wantOnePage("kubelets")
}

func (in *installation) cutOffOneAndPowerItOff() {
	o := in.cutOff(in.Workers[0])
	o.watchUntil(longOutage)
	o.wantSavedByKeeping()
	in.powerOff(in.Workers[0])
	harness.Eventually(in.t, func() error { return noKeptTaint(in.t, in.Cluster) })
}

func (in *installation) powerOffTwo() {
	third := in.Workers[2]
	o := in.powerOff(in.Workers[:2]...)
	in.wantCheckToSay("dead, or gone for everyone: w1, w2")
	eventuallyAfterBackOff(in.t, func() error { return in.isServedFrom(third, third, third) })
	took := time.Since(o.began)
	in.t.Logf("their pods were replaced after %.0f s", took.Seconds())
	if took > replaceWithin {
		in.t.Errorf("want them replaced within %s", replaceWithin)
	}
	if len(o.tainted) > 0 {
		in.t.Errorf("dead nodes were kept: %s", o.tainted)
	}
	harness.Eventually(in.t, func() error { return in.pager.wasPaged() })
	in.pager.wantOnePage("BlackwatchNodesDead")
}

// powerOff destroys workers, and returns once their pods are out of the Service.
func (in *installation) powerOff(workers ...*cluster.Node) *outage {
	in.t.Helper()
	o := in.beginOutage(workers, nil)
	for _, n := range workers {
		n.Destroy()
	}
	o.watchFor(func() error {
		for pod, node := range in.readyEndpoints() {
			if slices.Contains(workers, in.Node(node)) {
				return fmt.Errorf("pod %s on %s is still an endpoint", pod, node)
			}
		}
		return nil
	})
	took := time.Since(o.began)
	in.t.Logf("%d workers powered off: out of their Service after %.0f s. NotReady: %s", len(workers), took.Seconds(), o.notReady)
	if took > leaveServiceWithin || len(o.stopped) > 0 {
		in.t.Errorf("want them out within %s, and no controller-manager stopped. Stopped: %s", leaveServiceWithin, o.stopped)
	}
	return o
}

// The grant goes as the outage begins, so no daemon has been warned.
func (in *installation) refuseRenewals() {
	roles := in.Client.RbacV1().Roles(corev1.NamespaceNodeLease)
	role, err := roles.Get(in.t.Context(), "blackwatch-host", metav1.GetOptions{})
	harness.Must(in.t, err)
	for i := range role.Rules {
		role.Rules[i].Verbs = slices.DeleteFunc(role.Rules[i].Verbs, func(verb string) bool { return verb == "patch" })
	}
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return len(rule.Verbs) == 0 })
	_, err = roles.Update(in.t.Context(), role, metav1.UpdateOptions{})
	harness.Must(in.t, err)

	o := in.cutOff(in.Workers...)
	o.watchUntil(graceOutage)
	for _, d := range in.daemons {
		d.waitDependent("controller-manager", "Held")
	}
	if _, err := in.ControlPlane.Try("dpkg --remove blackwatch"); err == nil {
		in.t.Fatal("the package was removed during a hold")
	}
	harness.Must(in.t, in.pager.wasPaged("BlackwatchProbeBlack"))
	if in.pager.wasPaged("BlackwatchKeepAliveFailing") == nil {
		in.t.Error("the refused renewals paged by themselves, though the controller-manager is held")
	}

	harness.Must(in.t, hasAll(in.release("1h"), "host cp2: released", "host cp3: released"))
	for _, d := range in.daemons {
		d.waitDependent("controller-manager", "Overridden")
	}
	o.end()
	o.wantSavedByHold()

	in.ControlPlane.Run("kubectl --kubeconfig /etc/kubernetes/admin.conf apply -f /usr/share/blackwatch/rbac.yaml")
	in.release("0")
	in.waitCalm()
}

// release runs the command of docs/guides/hosts.md on the first host alone, with another --for.
func (in *installation) release(duration string) (output string) {
	in.t.Helper()
	command := manual.Read(in.t, hostsGuide).Commands("--for 1h")
	return in.ControlPlane.Run(strings.Replace(command, "--for 1h", "--for "+duration, 1))
}

// killDaemon gives the daemon no time to tidy up, and keeps systemd from starting it again.
const killDaemon = "systemctl kill --signal=KILL blackwatch; systemctl stop blackwatch"

// killDaemonsInMidOutage returns once all workers are kept and tainted, and no daemon runs.
func (in *installation) killDaemonsInMidOutage() *outage {
	in.t.Helper()
	o := in.cutOff(in.Workers...)
	o.watchFor(func() error {
		if len(o.tainted) != len(in.Workers) {
			return fmt.Errorf("tainted: %s", o.tainted)
		}
		return nil
	})
	for _, host := range in.Hosts {
		host.Run(killDaemon)
	}
	if noKeptTaint(in.t, in.Cluster) == nil {
		in.t.Fatal("no taint is left to clear")
	}
	return o
}

func (in *installation) killDaemonsAndRelease() {
	o := in.killDaemonsInMidOutage()
	killed := time.Now()
	o.watchFor(func() error { return in.isServedFrom() })
	took := time.Since(killed)
	in.t.Logf("Kubernetes had taken over %.0f s after the kill: %s", took.Seconds(), o)
	if took > graceOutage+monitorPeriod || len(o.notReady) != len(in.Workers) {
		in.t.Error("want every worker NotReady and out of the Service, about a grace period after the kill")
	}

	harness.Must(in.t, hasAll(in.release("0"), "Not searched: host cp2", "Not searched: host cp3"))
	harness.Must(in.t, noKeptTaint(in.t, in.Cluster))
	o.end()
	for _, host := range in.Hosts {
		host.Run("systemctl start blackwatch")
	}
	in.waitCalm()

	// Pods that were evicted may have come back on one worker.
	in.Kubectl("wait", "nodes", "--all", "--for=condition=Ready", "--timeout="+harness.Patience.String())
	harness.Eventually(in.t, func() error {
		if taints := in.Kubectl("get", "nodes", "--selector=!node-role.kubernetes.io/control-plane", "--output=jsonpath={..taints}"); taints != "" {
			return errors.New("the workers have the taints " + taints)
		}
		return nil
	})
	in.Kubectl("scale", "deployment/web", "--replicas=0")
	in.Kubectl("wait", "pod", "--selector=app=web", "--for=delete", "--timeout="+harness.Patience.String())
	in.Kubectl("scale", "deployment/web", fmt.Sprint("--replicas=", len(in.Workers)))
	in.waitOnEachWorker()
}

// The outage is over before a daemon starts, so only the taints tell it that there was one.
func (in *installation) killDaemonsAndStartOne() {
	o := in.killDaemonsInMidOutage()
	o.reconnect()
	ended := time.Now()
	for _, n := range in.Workers {
		o.watchFor(func() error { return renewedSince(in.t, in.Cluster, corev1.NamespaceNodeLease, n.Name, ended) })
	}

	started := time.Now()
	in.Hosts[1].Run("systemctl start blackwatch")
	o.watchFor(func() error { return noKeptTaint(in.t, in.Cluster) })
	in.t.Logf("the taints were gone %.0f s after the start", time.Since(started).Seconds())
	o.wantSavedByKeeping()
	for _, host := range in.Hosts {
		host.Run("systemctl start blackwatch")
	}
	in.waitCalm()
}

func (in *installation) unplugAHost() {
	lost, others := in.Hosts[2], in.daemons[:2]
	isAboutLost := func(f harness.Finding) bool { return strings.Contains(f.Summary, lost.Name) }
	lost.Unplug()
	unplugged := time.Now()
	eventuallyAfterBackOff(in.t, func() error { return in.pager.wasPaged(lost.Name) })
	in.t.Logf("paged after %.0f s", time.Since(unplugged).Seconds())
	for _, d := range others {
		d.wait(func(s harness.Status) error {
			if !slices.ContainsFunc(s.Target(d.target).Findings, isAboutLost) {
				return fmt.Errorf("no finding on %s names %s:\n%s", d.node.Name, lost.Name, s.Raw)
			}
			return nil
		})
	}
	in.pager.wantOnePage(lost.Name)

	lost.PlugIn()
	for _, d := range others {
		d.wait(func(s harness.Status) error {
			if slices.ContainsFunc(s.Target(d.target).Findings, isAboutLost) {
				return fmt.Errorf("a finding on %s still names %s:\n%s", d.node.Name, lost.Name, s.Raw)
			}
			return nil
		})
	}
}

// wantCheckToSay runs check with no config, as somebody who has just been paged would.
func (in *installation) wantCheckToSay(parts ...string) {
	in.t.Helper()
	output := in.ControlPlane.Run("blackwatch check --kubeconfig /etc/kubernetes/admin.conf -o json || true")
	status, err := harness.ParseStatus([]byte(output))
	harness.Must(in.t, err)
	probes := status.Targets[0].Probes
	i := slices.IndexFunc(probes, func(p harness.Probe) bool { return p.Kind == "nodeLeases" })
	if i < 0 || probes[i].State == "Up" || hasAll(probes[i].Message, parts...) != nil {
		in.t.Errorf("check says:\n%swant the nodes' Leases not Up, with %q", status, parts)
	}
}
