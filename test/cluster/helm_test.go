//go:build cluster && linux

package cluster_test

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/test/cluster"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/manual"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

// prepareForChart puts the image on each node, and has the chart's namespace refuse a pod that is not "restricted".
func prepareForChart(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	for _, n := range c.Nodes() {
		n.Import(released(t, "blackwatch-image.tar"))
	}
	c.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: blackwatch, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
}

func installChart(t *testing.T, c *cluster.Cluster, values string) (leader, standby replica) {
	t.Helper()
	prepareForChart(t, c)
	helm := exec.CommandContext(t.Context(), "helm", "install", "blackwatch", harness.RepoPath(t, "deploy/helm"), "--kubeconfig", c.Kubeconfig,
		"--namespace=blackwatch", "--set=image.tag=0.0.0,service.openReport=true", "--values=-", "--wait")
	helm.Stdin = strings.NewReader(values)
	if output, err := helm.CombinedOutput(); err != nil {
		t.Fatalf("helm install: %v\n%s", err, output)
	}
	return waitReplicas(t, c)
}

// waitReplicas returns the chart's two pods once they see all Up: the one that leads, and the one that stands by.
func waitReplicas(t *testing.T, c *cluster.Cluster) (leader, standby replica) {
	t.Helper()
	var replicas []replica
	for _, pod := range waitPods(t, c, "app.kubernetes.io/name=blackwatch", 2, podIsReady) {
		r := replica{daemon: &daemon{t: t, node: c.ControlPlane, address: pod.Status.PodIP + ":9643", target: "cluster"}, pod: pod}
		r.waitAllUp()
		replicas = append(replicas, r)
	}
	var leading int
	harness.Eventually(t, func() error {
		if leading = slices.IndexFunc(replicas, func(r replica) bool { return r.details().Leader }); leading < 0 {
			return errors.New("no pod leads")
		}
		return nil
	})
	return replicas[leading], replicas[1-leading]
}

type replica struct {
	*daemon
	pod corev1.Pod
}

func uninstallChart(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	helm := exec.CommandContext(t.Context(), "helm", "uninstall", "blackwatch", "--kubeconfig", c.Kubeconfig, "--namespace=blackwatch", "--timeout=90s")
	if output, err := helm.CombinedOutput(); err != nil {
		t.Fatalf("helm uninstall: %v\n%s%s", err, output, c.Kubectl("get", "pods", "--namespace=blackwatch", "--output=wide"))
	}
}

// As on a managed cluster, Blackwatch's own pods run on the workers. The outage takes the one that leads along.
func TestChartKeepsWorkersReadyWithNoAccessToTheHosts(t *testing.T) {
	t.Parallel()
	need.Programs(t, "helm", "kubectl")
	w := startWeb(t)
	w.Kubectl("taint", "node", w.ControlPlane.Name, "managed=true:NoSchedule")
	guide := manual.Follow(t, "docs/guides/managed-cluster.md")
	shell := setUpChart(t, guide, w.Cluster)
	_, standby := waitReplicas(t, w.Cluster)

	zone := slices.DeleteFunc(slices.Clone(w.Workers), func(n *cluster.Node) bool { return n.Name == standby.pod.Spec.NodeName })
	o := w.beginOutage(zone, w.CutOffWithPods(zone...))
	o.watchUntil(drillOutage)
	standby.waitKept(2)
	o.end()
	o.wantSavedByKeeping()

	removeChart(t, guide, shell, w.Cluster)
}

func TestChartRunsTheImageThroughAHoldAndAChangeOfLeader(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	need.Programs(t, "helm")
	c := cluster.Start(t, 2)
	c.Apply(deployment("autoscaler", 2, idle, "nodeName: cp"))
	waitPods(t, c, "app=autoscaler", 2, podIsReady)
	leader, successor := installChart(t, c, "config:\n  targets:\n  - name: cluster\n    internal: {}"+strings.ReplaceAll(holdAutoscaler, "\n", "\n  "))
	harness.Must(t, hasAll(c.Kubectl("exec", "--namespace=blackwatch", "deploy/blackwatch", "--", "blackwatch", "status"), "kubelets", "autoscaler"))

	c.CutOff(c.Workers...)
	leader.waitDependent("autoscaler", "Held")
	waitPods(t, c, "app=autoscaler", 0, podIsReady)

	// Through the runtime, since the leader's kubelet may be among those that are cut off.
	c.Node(leader.pod.Spec.NodeName).Run("ctr --namespace k8s.io tasks kill --signal SIGSTOP " + strings.TrimPrefix(leader.pod.Status.ContainerStatuses[0].ContainerID, "containerd://"))
	harness.Eventually(t, func() error {
		if !successor.details().Leader {
			return errors.New("the other pod does not lead")
		}
		return nil
	})
	successor.waitDependent("autoscaler", "Held")

	c.Reconnect(c.Workers...)
	waitPods(t, c, "app=autoscaler", 2, podIsReady)
	successor.waitDependent("autoscaler", "Normal")

	c.CutOff(c.Workers...)
	waitPods(t, c, "app=autoscaler", 0, podIsReady)
	uninstallChart(t, c)
	waitPods(t, c, "app=autoscaler", 2, podIsReady)
}
