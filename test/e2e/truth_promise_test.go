package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const truthWedgedPod = "  - {name: wedged, staticPod: $MANIFEST, dependsOn: [controller], restart: {when: Black, cooldown: 1h}}\n"

func TestWhatWeReportIsTrue(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*hostRig){
		"a pod on a silent node is not held":            truthPodOnASilentNode,
		"pods that we may not list are said unseen":     truthPodsUnseen,
		"a static pod is held and ready by its process": truthStaticPodHeld,
		"an unseen process is judged by its Lease":      truthLeaseAdvances,
		"a rollout is no more than begun, or refused":   truthRollouts,
	} {
		t.Run(name, func(t *testing.T) { test(hostParallel(t)) })
	}
	t.Run("a restart needs an end and a successor", func(t *testing.T) { truthStaticPodRestarted(hostAlone(t)) })
}

func truthPodOnASilentNode(r *hostRig) {
	kubelets, pager := r.kubelets(0), newNotifyReceiver(r.t, nil)
	node := kubelets.Names[0]
	for name, node := range map[string]string{"autoscaler": node, "elsewhere": "control-plane"} {
		r.Deployment(name, 1)
		truthPod(r.coreRig, name, name+"-0", node)
	}
	d := r.run(fmt.Sprintf("notify: [{webhook: %q}]", pager.URL) + coreTarget + coreKubeletsProbe + coreHeld("kubelets", "autoscaler", "elsewhere"))
	d.WaitLog("autoscaler-0", node, "nodeSelector")
	coreWantText(r.t, "the status", string(d.Status().Raw), "its pod autoscaler-0 runs on node "+node)

	pods := r.Client.CoreV1().Pods(r.Namespace)
	harness.Must(r.t, pods.Delete(r.t.Context(), "autoscaler-0", metav1.DeleteOptions{}))
	kubelets.CutOff()
	d.WaitDependent("prod", "elsewhere", "Held")
	pager.wait("BlackwatchHoldNotInEffect", "firing", "autoscaler-0", node)
	harness.Eventually(r.t, truthStays(d, "autoscaler", "Holding", "autoscaler-0", node+", which is silent"))
	d.WaitLog("has not taken effect", "autoscaler-0")
	harness.Must(r.t, hostAll(truthNotLogged(d, "dependent=autoscaler", "state=Held"), truthNotLogged(d, "elsewhere-0"))())

	harness.Must(r.t, pods.Delete(r.t.Context(), "autoscaler-0", *metav1.NewDeleteOptions(0)))
	d.WaitDependent("prod", "autoscaler", "Held")
	pager.wait("BlackwatchHoldNotInEffect", "resolved")
}

func truthPodsUnseen(r *hostRig) {
	user := r.User(controlplane.Allow(r.Namespace, controlplane.Rule("get list watch patch", "apps", "deployments")))
	r.vars["INTERNAL"] = r.Kubeconfig(user, r.URL)
	r.Deployment("web", 2)
	r.Deployment("slow", 2)
	harness.Eventually(r.t, func() error {
		if status := r.GetDeployment("slow").Status; status.Replicas != 2 {
			return fmt.Errorf("status = %+v, want two replicas", status)
		}
		return nil
	})
	r.Workloads().Freeze("slow")
	d := r.run(coreTarget + coreHeld("load-balancer", "web", "slow"))
	r.blackOut(d)
	harness.Eventually(r.t, truthStays(d, "web", "Held", "its pods are unseen", "list pods"))
	harness.Eventually(r.t, truthStays(d, "slow", "Holding", "its controller has not acted"))
	if refused := r.Audit(user, controlplane.Request.Refused); len(refused) > 0 {
		r.t.Errorf("refused requests: %v", refused)
	}
}

func truthStaticPodHeld(r *hostRig) {
	process := r.withProcess()
	r.Deployment("web", 2)
	d := r.run(coreTarget + hostDependents + hostHeldPod + strings.Replace(hostHeldWeb, "scaleUp: {}", "scaleUp: {level: 1}", 1))
	r.blackOut(d)
	holding := truthStays(d, "pod", "Holding", "still listens on "+process.address)
	harness.Eventually(r.t, hostAll(process.manifestIsAway, holding))
	harness.Consistently(r.t, coreQuiet, holding)
	process.end()
	d.WaitDependent("prod", "pod", "Held")

	r.restore(d)
	harness.Eventually(r.t, process.manifestIsThere)
	waiting := hostAll(truthStays(d, "pod", "Releasing"), r.HasReplicas("web", 0))
	harness.Eventually(r.t, waiting)
	harness.Consistently(r.t, time.Second, waiting)
	process.begin(false)
	harness.Consistently(r.t, coreQuiet, waiting)
	process.healthy.Store(true)
	r.WaitReplicas("web", 2)
	harness.Must(r.t, truthNotLogged(d, "not ready after")())
}

func truthLeaseAdvances(r *hostRig) {
	lease := r.Leader("kcm")
	d := r.run(coreTarget + hostControllerProbes + hostDependents + hostHeldPod)
	r.blackOut(d)
	holding := truthStays(d, "pod", "Holding", "kcm still advances", "names no health port")
	harness.Eventually(r.t, holding)
	harness.Consistently(r.t, coreQuiet, holding)
	lease.Pause()
	harness.Eventually(r.t, truthStays(d, "pod", "Held", "its process is unseen"))
}

func truthStaticPodRestarted(r *hostRig) {
	process, lease := r.withProcess(), r.Leader("kcm")
	d := r.run(coreTarget + hostControllerProbes + hostDependents + truthWedgedPod)
	lease.Pause()
	harness.Eventually(r.t, process.manifestIsAway)
	harness.Eventually(r.t, process.manifestIsThere)
	unsaid := truthNotLogged(d, "action=restart", "outcome=done")
	harness.Consistently(r.t, 2*time.Second, unsaid)
	process.end()
	harness.Consistently(r.t, 2*time.Second, unsaid)
	process.begin(true)
	d.WaitLog("outcome=done", "restarted static pod")
}

func truthRollouts(r *hostRig) {
	text := coreTarget + hostDependents
	for name, strategy := range map[string]string{
		"rolling": `{"type": "RollingUpdate"}`, "manual": `{"type": "OnDelete", "rollingUpdate": null}`, "staged": `{"rollingUpdate": {"partition": 2}}`,
	} {
		sets := r.Client.AppsV1().StatefulSets(r.Namespace)
		_, err := sets.Create(r.t.Context(), controlplane.StatefulSet(r.Namespace, name, 2), metav1.CreateOptions{})
		harness.Must(r.t, err)
		_, err = sets.Patch(r.t.Context(), name, types.MergePatchType, []byte(`{"spec": {"updateStrategy": `+strategy+`}}`), metav1.PatchOptions{})
		harness.Must(r.t, err)
		text += fmt.Sprintf("  - {workload: {kind: StatefulSet, namespace: $NS, name: %s}, dependsOn: [load-balancer], restart: {when: Black}}\n", name)
	}
	d := r.run(text)
	r.blackOut(d)
	hostWaitMessage(d, "rolling", "began a rollout")
	hostWaitMessage(d, "manual", "OnDelete")
	hostWaitMessage(d, "staged", "partition")
	if patches := r.Audit(r.user, func(q controlplane.Request) bool { return q.Write() && q.Resource == "statefulsets" }); len(patches) != 1 {
		r.t.Errorf("patches = %v, want that of rolling alone", patches)
	}
}

func TestControllerThatIsBackedOffOrNewIsNotWedged(t *testing.T) {
	r := hostAlone(t)
	process, lease := r.withProcess(), r.Leader("kcm")
	d := r.run(coreTarget + hostControllerProbes + hostDependents + truthWedgedPod)
	process.end()
	lease.Pause()
	hostWaitMessage(d, "wedged", "backing off")
	harness.Consistently(t, coreQuiet, process.manifestIsThere)

	began := time.Now()
	process.begin(true) // and never takes its Lease
	harness.Eventually(t, process.manifestIsAway)
	hostWantGrace(t, began)
}

func TestWorkloadThatIsBackedOffOrNewIsNotWedged(t *testing.T) {
	r := hostAlone(t)
	lease := r.Leader("kcm")
	r.Deployment("kcm", 1)
	r.Pod(controlplane.Pod{Name: "kcm-0", Labels: map[string]string{"app": "kcm"}, State: controlplane.PodCrashLooping})
	d := r.start(coreTarget + hostControllerProbes + hostDependents +
		"  - {workload: {kind: Deployment, namespace: $NS, name: kcm}, dependsOn: [controller], restart: {when: Black}}")
	lease.Pause()
	hostWaitMessage(d, "kcm", "backing off")

	began := time.Now().Truncate(time.Second) // as a pod's status has it
	_, err := r.SetPodState(t.Context(), r.Namespace, "kcm-0", controlplane.PodRunning)
	harness.Must(t, err)
	hostWaitMessage(d, "kcm", "began a rollout")
	hostWantGrace(t, began)
}
