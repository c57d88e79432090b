//go:build cluster && linux

package cluster_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/test/cluster"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// prefersW1 lets a pod move once its node has been lost for 15 s.
const prefersW1 = `tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}]
      affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [w1]}]}}]}}`

func TestWorkersThatAnswerAreHeldForAndDestroyedOnesAreNot(t *testing.T) {
	t.Parallel()
	w := startWeb(t)
	w.Apply(deployment("mover", 1, idle, prefersW1))
	waitPods(t, w.Cluster, "app=mover", 1, func(pod corev1.Pod) bool { return podIsReady(pod) && pod.Spec.NodeName == "w1" })
	d := install(t, w.Cluster, func(config string) string {
		return strings.Replace(config, "failureFraction: 0.6", "askNodes: port\n      requireAlive: true", 1)
	})
	// An administrator may use the node proxy.
	check := func() string {
		return w.ControlPlane.Run("blackwatch check --kubeconfig /etc/kubernetes/admin.conf -o json || true")
	}

	o := w.cutOff(w.Workers...)
	o.watchUntil(graceOutage)
	const alive = "3 of 3 silent nodes still answer"
	harness.Must(t, hasAll(d.waitProbe("kubelets", "Black").Message, alive))
	harness.Must(t, hasAll(check(), alive))
	o.end()
	o.wantNoHarm()
	d.waitAllUp()

	actions := len(d.done())
	w.Workers[0].Destroy()
	w.Workers[1].Destroy()
	const dead = "2 of 2 silent nodes do not answer"
	d.wait(func(s harness.Status) error {
		p := s.Target(d.target).Probe("kubelets")
		return hasAll(p.Reason+p.Message, "NodesNotAnswering", dead)
	})
	harness.Must(t, hasAll(check(), dead))
	waitPods(t, w.Cluster, "app=mover", 1, func(pod corev1.Pod) bool { return podIsReady(pod) && pod.Spec.NodeName == "w3" })
	if done := d.done(); len(done) != actions {
		t.Errorf("actions = %v, want none for the workers that were destroyed", done)
	}
}

func TestKubeletsThatJoinAgainGetTheirSignerBack(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, 2)
	d := install(t, c)
	// These are the grants and the group that kubeadm gives to a bootstrap token.
	for _, role := range []string{"system:node-bootstrapper", "system:certificates.k8s.io:certificatesigningrequests:nodeclient"} {
		c.Kubectl("create", "clusterrolebinding", role, "--clusterrole", role, "--user", "joiner")
	}
	bootstrap := c.ControlPlane.Run("kubeadm kubeconfig user --client-name joiner --org system:bootstrappers --config /etc/kubernetes/kubeadm.yaml")
	for _, n := range c.Workers {
		n.WriteFile("/etc/kubernetes/bootstrap.conf", bootstrap)
		n.Run(`systemctl stop kubelet; rm /etc/kubernetes/kubelet.conf
sed -i 's|^ExecStart=.*|& --bootstrap-kubeconfig /etc/kubernetes/bootstrap.conf|' /etc/systemd/system/kubelet.service; systemctl daemon-reload`)
	}
	d.waitDependent("controller-manager", "Held")

	for _, n := range c.Workers {
		n.Run("systemctl start kubelet")
	}
	harness.Must(t, hasAll(d.waitProbe("kubelets", "Degraded").Message, "asking for a certificate"))
	d.waitAllUp()
	if done := d.done(); len(done) != 2 {
		t.Errorf("actions = %v, want one hold and one release", done)
	}
}
