//go:build cluster && linux

package cluster_test

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/cluster"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

func TestChartRunsTheImageThroughAHoldAndAChangeOfLeader(t *testing.T) {
	t.Parallel()
	need.Programs(t, "helm")
	c := cluster.Start(t, 2)
	for _, n := range c.Nodes() {
		n.Import(released(t, "blackwatch-image.tar"))
	}
	c.Apply(deployment("autoscaler", 2, idle, "nodeName: cp"))
	c.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: blackwatch, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	waitPods(t, c, "app=autoscaler", 2, podIsReady)

	helm := exec.CommandContext(t.Context(), "helm", "install", "blackwatch", harness.RepoPath(t, "deploy/helm"), "--kubeconfig", c.Kubeconfig,
		"--namespace=blackwatch", "--set=image.tag=0.0.0,service.openReport=true", "--values=-", "--wait")
	helm.Stdin = strings.NewReader("config:\n  targets:\n  - name: cluster\n    internal: {}" + strings.ReplaceAll(holdAutoscaler, "\n", "\n  "))
	if output, err := helm.CombinedOutput(); err != nil {
		t.Fatalf("helm install: %v\n%s", err, output)
	}
	pods := waitPods(t, c, "app.kubernetes.io/name=blackwatch", 2, podIsReady)
	var daemons []*daemon
	for _, pod := range pods {
		d := &daemon{t: t, node: c.ControlPlane, address: pod.Status.PodIP + ":9643", target: "cluster"}
		d.waitAllUp()
		daemons = append(daemons, d)
	}
	harness.Must(t, hasAll(c.Kubectl("exec", "--namespace=blackwatch", "deploy/blackwatch", "--", "blackwatch", "status"), "kubelets", "autoscaler"))
	var leader int
	harness.Eventually(t, func() error {
		if leader = slices.IndexFunc(daemons, func(d *daemon) bool { return d.details().Leader }); leader < 0 {
			return errors.New("no pod leads")
		}
		return nil
	})

	c.CutOff(c.Workers...)
	daemons[leader].waitDependent("autoscaler", "Held")
	waitPods(t, c, "app=autoscaler", 0, podIsReady)

	// Through the runtime, since the leader's kubelet may be among those that are cut off.
	node := c.Nodes()[slices.IndexFunc(c.Nodes(), func(n *cluster.Node) bool { return n.Name == pods[leader].Spec.NodeName })]
	node.Run("ctr --namespace k8s.io tasks kill --signal SIGSTOP " + strings.TrimPrefix(pods[leader].Status.ContainerStatuses[0].ContainerID, "containerd://"))
	successor := daemons[1-leader]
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
	helm = exec.CommandContext(t.Context(), "helm", "uninstall", "blackwatch", "--kubeconfig", c.Kubeconfig, "--namespace=blackwatch", "--timeout=90s")
	if output, err := helm.CombinedOutput(); err != nil {
		t.Fatalf("helm uninstall in mid-outage: %v\n%s%s", err, output, c.Kubectl("get", "pods", "--namespace=blackwatch", "--output=wide"))
	}
	waitPods(t, c, "app=autoscaler", 2, podIsReady)
}
