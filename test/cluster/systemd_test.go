//go:build cluster && linux

package cluster_test

import (
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/cluster"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/manual"
)

// When the load balancer dies, the host's own daemon loses it too.
func TestPackagedConfigSeesADeadLoadBalancer(t *testing.T) {
	t.Parallel()
	w := startWeb(t)
	d := installInDryRun(t, w.ControlPlane)
	d.waitAllUp()
	harness.Must(t, hasAll(d.node.Run("systemctl is-enabled blackwatch; blackwatch status"), "enabled", "dry run"))
	d.leaveDryRun()

	o := w.cutOff(w.Nodes()...)
	o.watchUntil(graceOutage)
	d.waitProbe("load-balancer", "Black")
	d.waitProbe("apiserver", "Up")
	d.wait(func(s harness.Status) error {
		return hasAll(s.Target(d.target).Probe("load-balancer").Message,
			"on this host: kubelet, etcd, kube-apiserver, kube-controller-manager, kube-scheduler answer")
	})
	o.end()
	o.wantSavedByKeeping()
	d.waitAllUp()

	d.node.Run("systemctl reload blackwatch; dpkg --purge blackwatch")
	if d.node.PID("blackwatch") != 0 {
		t.Error("the daemon runs on after the package was purged")
	}
}

// With no worker left that answers, those that are gone look like those that are cut off.
// The guide's release command is the way out.
func TestReleaseLetsTheClusterDealWithDestroyedWorkers(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	c := cluster.Start(t, 2)
	d := install(t, c.ControlPlane)
	for _, worker := range c.Workers {
		worker.Destroy()
	}
	d.waitKept(2)

	d.node.Run(manual.Read(t, hostsGuide).Commands("--for 1h"))
	c.Kubectl("wait", "node/w1", "node/w2", "--for=condition=Ready=Unknown", "--timeout="+harness.Patience.String())
	d.waitProbe("kubelets", "Black")
	harness.Must(t, noKeptTaint(t, c))
	harness.Must(t, d.status().DependentIs(d.target, "controller-manager", "Normal"))
}
