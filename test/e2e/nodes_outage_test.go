package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A nodesRig has ten nodes, in the zones a (four), b and c (three each), and the Deployment web.
type nodesRig struct {
	*coreRig
	*controlplane.Kubelets
}

func newNodesRig(r *coreRig, customize func(i int, node *corev1.Node)) nodesRig {
	r.t.Helper()
	r.Deployment("web", 3)
	kubelets := r.Kubelets(controlplane.KubeletOptions{Count: 10, Period: time.Second, Customize: func(i int, node *corev1.Node) {
		node.Labels[corev1.LabelTopologyZone] = "aaaabbbccc"[i : i+1]
		if customize != nil {
			customize(i, node)
		}
	}})
	r.vars["NODES"] = kubelets.Selector
	return nodesRig{r, kubelets}
}

// nodesConfig holds web on a nodeLeases probe with further keys.
func nodesConfig(keys ...string) string {
	return coreTarget + strings.Replace(coreKubeletsProbe, "failureFraction: 0.6", strings.Join(append(keys, "minNodes: 2"), ", "), 1) + coreHeld("kubelets", "web")
}

func (r nodesRig) patch(names []string, patch string, subresource ...string) {
	r.t.Helper()
	for _, name := range names {
		_, err := r.Client.CoreV1().Nodes().Patch(r.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
		harness.Must(r.t, err)
	}
}

func (r nodesRig) setReady(names []string, status corev1.ConditionStatus, since time.Time) {
	r.t.Helper()
	r.patch(names, fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}]}}`, status, since.Format(time.RFC3339)), "status")
}

func (r nodesRig) taint(names []string, key string) {
	r.t.Helper()
	r.patch(names, fmt.Sprintf(`{"spec":{"taints":[{"key":%q,"value":"%d","effect":"NoSchedule"}]}}`, key, time.Now().Unix()))
}

// finalize deletes Nodes that a finalizer keeps.
func (r nodesRig) finalize(names []string) {
	r.t.Helper()
	r.patch(names, `{"metadata":{"finalizers":["example.com/drain"]}}`)
	for _, name := range names {
		harness.Must(r.t, r.Client.CoreV1().Nodes().Delete(r.t.Context(), name, metav1.DeleteOptions{}))
		r.t.Cleanup(func() {
			_, _ = r.Client.CoreV1().Nodes().Patch(context.Background(), name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		})
	}
}

// nodesSay waits until the probe kubelets is in a state, and its reason, message and warnings mention all the parts.
func nodesSay(d *harness.Daemon, state string, parts ...string) {
	d.WaitStatus(func(s harness.Status) error {
		p := s.Target("prod").Probe("kubelets")
		for _, part := range parts {
			if text := fmt.Sprint(p.Reason, ": ", p.Message, p.Warnings); !strings.Contains(text, part) {
				return fmt.Errorf("the probe says %q, without %q", text, part)
			}
		}
		return s.ProbeIs("prod", "kubelets", state)
	})
}

func TestAHoldNeedsAnOutage(t *testing.T) {
	t.Parallel()
	marks := map[string]func(nodesRig, []string){
		"deleted":                   nodesRig.finalize,
		"tainted by the autoscaler": func(r nodesRig, names []string) { r.taint(names, "ToBeDeletedByClusterAutoscaler") },
		"tainted by Karpenter":      func(r nodesRig, names []string) { r.taint(names, "karpenter.sh/disrupted") },
	}
	for name, mark := range marks {
		t.Run("nodes that are "+name+" count only if they were silent first", func(t *testing.T) {
			r := newNodesRig(coreParallel(t), nil)
			d := r.start(nodesConfig())
			mark(r, r.Names[:7])
			r.CutOff(r.Names[:7]...)
			nodesSay(d, "Up", "all 3 eligible nodes", "7 nodes being removed")
			harness.Consistently(t, coreQuiet, r.scaled())

			r.CutOff()
			harness.Eventually(t, r.scaled("web 3->0"))
			mark(r, r.Names[7:])
			harness.Consistently(t, coreKubeletsThreshold, r.scaled("web 3->0"))
		})
	}

	t.Run("machines that are off end a hold", func(t *testing.T) {
		r := newNodesRig(coreParallel(t), nil)
		r.start(nodesConfig())
		r.CutOff(r.Names[:7]...)
		harness.Eventually(t, r.scaled("web 3->0"))
		r.taint(r.Names[:3], corev1.TaintNodeOutOfService)
		r.taint(r.Names[3:7], "node.cloudprovider.kubernetes.io/shutdown")
		harness.Eventually(t, r.released("web", 3))
	})

	t.Run("nodes that are long dead get a warning", func(t *testing.T) {
		r := newNodesRig(coreParallel(t), nil)
		r.CutOff(r.Names[:6]...)
		r.setReady(r.Names[:6], corev1.ConditionUnknown, time.Now().AddDate(0, 0, -7))
		d := harness.Start(t, r.config(nodesConfig()))
		nodesSay(d, "Up", "all 4 eligible nodes", "over a day", r.Names[0])
		harness.Consistently(t, coreKubeletsThreshold+coreQuiet, r.scaled())
	})

	t.Run("kubelets that ask for a certificate get their signer back", func(t *testing.T) {
		r := newNodesRig(coreParallel(t), nil)
		d := r.start(nodesConfig())
		r.CutOff()
		harness.Eventually(t, r.scaled("web 3->0"))
		r.requestCertificates(nodesBootstrapToken, r.Names...)
		nodesSay(d, "Degraded", "NodesRejoining", r.Names[0])
		harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
		harness.Consistently(t, coreKubeletsThreshold, r.scaled("web 3->0", "web 0->3"))
	})

	t.Run("a long hold mentions the requests that we may not list", func(t *testing.T) {
		r := newNodesRig(coreParallel(t), nil)
		user := r.User(
			controlplane.Allow("", controlplane.Rule("list", "", "nodes"), controlplane.Rule("list", "coordination.k8s.io", "leases")),
			controlplane.Allow(r.Namespace, controlplane.Rule("*", "*", "*")))
		r.vars["INTERNAL"] = r.Kubeconfig(user, r.URL)
		d := r.start(nodesConfig())
		r.CutOff()
		nodesSay(d, "Black", "certificatesigningrequests", "waiting for a certificate")
		d.WaitStatus(func(s harness.Status) error {
			return fleetMentions("message", []string{s.Target("prod").Dependent("web").Message}, "waiting for a certificate")
		})
		for _, request := range r.Audit(user, controlplane.Request.Refused) {
			if request.Resource == "certificatesigningrequests" {
				t.Errorf("refused: %s", request)
			}
		}
	})
}

func TestALostZoneIsDegradedOrWithGroupByHeld(t *testing.T) {
	r := newNodesRig(coreParallel(t), nil)
	d := r.start(nodesConfig())
	r.CutOff(r.Names[4:7]...)
	nodesSay(d, "Degraded", "SomeNodesSilent", "all of zone b", "3 of 10 nodes")
	harness.Must(t, r.scaled()())

	d.Reload(r.config(nodesConfig("groupBy: topology.kubernetes.io/zone")))
	nodesSay(d, "Black", "3 of 3 nodes with topology.kubernetes.io/zone=b")
	harness.Eventually(t, r.scaled("web 3->0"))
	r.Reconnect()
	nodesSay(d, "Up")
	harness.Eventually(t, r.released("web", 3))
}

func TestNodesThatCannotBeWatchedAreNotUp(t *testing.T) {
	r := newNodesRig(coreAlone(t), nil)
	r.vars["NODES"] = "pool=misspelt"
	nodesSay(harness.Start(t, r.config(nodesConfig())), "Degraded", "NoNodesSelected", "pool=misspelt")

	r.CutOff()
	harness.Must(t, r.Client.CoreV1().Namespaces().Delete(t.Context(), corev1.NamespaceNodeLease, metav1.DeleteOptions{}))
	harness.Must(t, r.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	d := harness.Start(t, r.config(coreTarget+"  - {name: kubelets, nodeLeases: {}}\n"))
	nodesSay(d, "Unknown", "NodeLeasesMissing", "10 of 10 nodes have no Lease in kube-node-lease, which is Terminating")
}

func TestAClockThatStepsBackGetsAWarning(t *testing.T) {
	r := newNodesRig(coreParallel(t), nil)
	d := r.start(nodesConfig())
	r.CutOff(r.Names[3])
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().Add(-time.Hour).Format(metav1.RFC3339Micro))
	_, err := r.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Patch(t.Context(), r.Names[3], types.MergePatchType, patch, metav1.PatchOptions{})
	harness.Must(t, err)
	nodesSay(d, "Up", "clocks have stepped back", r.Names[3]+"]")

	r.Reconnect()
	d.WaitStatus(func(s harness.Status) error {
		if warnings := fmt.Sprint(s.Target("prod").Probe("kubelets").Warnings); strings.Contains(warnings, r.Names[3]) {
			return fmt.Errorf("the clock is right again, but the warnings are %s", warnings)
		}
		return nil
	})
}

// nodesListeningOn gives each node's kubelet a port on loopback.
func nodesListeningOn(port int) func(int, *corev1.Node) {
	return func(_ int, node *corev1.Node) {
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(port)
	}
}

func TestOnlyNodesThatAnswerAreHeldForIfLifeIsRequired(t *testing.T) {
	r := newServingRig(coreParallel(t), 10)
	d := r.start(nodesConfig("requireAlive: true"))

	r.CutOff()
	nodesSay(d, "Black", "silent nodes still answer: they are alive, and cannot reach the apiserver")
	harness.Eventually(t, r.scaled("web 3->0"))

	for _, name := range r.Names {
		r.Server(name).Refuse()
	}
	nodesSay(d, "Degraded", "NodesNotAnswering", "dead")
	harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
}

// An apiserver does not proxy to loopback, so here the answer is forged. The tests in test/cluster get a kubelet's.
func TestCheckAsksSilentNodesThroughTheAPIServerAndNeverIsNever(t *testing.T) {
	r := newNodesRig(coreAlone(t), nodesListeningOn(1))
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if strings.HasSuffix(request.URL.Path, "/proxy/alive") {
			http.NotFound(w, request)
		} else {
			apiserver.ServeHTTP(w, request)
		}
	})
	d := r.start(nodesConfig("askNodes: never"))
	r.CutOff()
	if message := d.WaitProbe("prod", "kubelets", "Black").Message; strings.Contains(message, "answer") || strings.Contains(message, "refuse") {
		t.Errorf("the daemon asked the nodes: %s", message)
	}
	const defaultThreshold = 30 * time.Second
	time.Sleep(time.Until(r.SilentSince(1).Add(defaultThreshold + 2*time.Second)))
	result := harness.Run(t, "check", "--kubeconfig", r.vars["INTERNAL"], "-o", "json")
	coreWantText(t, "check", result.Stdout, "silent nodes still answer")
}

func TestAReleaseCanWaitUntilTheNodesAreReady(t *testing.T) {
	r := newNodesRig(coreParallel(t), nil)
	d := r.start(nodesConfig("waitForReady: 10m"))
	r.CutOff()
	harness.Eventually(t, r.scaled("web 3->0"))
	r.setReady(r.Names, corev1.ConditionUnknown, time.Now())

	r.Reconnect(r.Names[:5]...)
	r.setReady(r.Names[:5], corev1.ConditionTrue, time.Now())
	nodesSay(d, "Unknown", "AwaitingReady", "5 of 10 nodes")
	r.Reconnect()
	d.Restart()
	nodesSay(d, "Unknown", "AwaitingReady", "5 of 10 nodes")
	harness.Consistently(t, coreQuiet, r.scaled("web 3->0"))

	r.setReady(r.Names, corev1.ConditionTrue, time.Now())
	harness.Eventually(t, r.released("web", 3))
}
