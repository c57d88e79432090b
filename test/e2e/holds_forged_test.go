package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// The tests in this file are about records that somebody else has written, such as a kubelet on its own Node.

const (
	forgedHold  = `"hold":{"owner":"cp-1","cause":"an outage","since":"2020-01-01T00:00:00Z"}`
	forgedTaint = `[{"key":"quarantine","effect":"NoExecute"}]`
	forgedLabel = "node-restriction.kubernetes.io/tier"
)

// It searches a whole cluster, so it cannot share one.
func TestAMadeUpRecordAuthorizesNoWrite(t *testing.T) {
	r := coreAlone(t)
	const labelPath, otherPath = `"metadata.labels.node-restriction\\.kubernetes\\.io/tier"`, `"metadata.labels.team"`
	forgeries := map[string]struct{ adminIs, kubeletIs, ledger string }{
		"taint":      {"admin", "kubelet", `{"spec.taints":{` + forgedHold + `,"set":` + forgedTaint + `}}`},
		"label":      {"admin", "kubelet", `{` + labelPath + `:{` + forgedHold + `,"set":"low","was":"high"}}`},
		"plain":      {"admin", "blackwatch", `{` + otherPath + `:{` + forgedHold + `,"set":"red","was":"blue","made":-9}}`},
		"all-labels": {"admin", "kubelet", `{"metadata.labels":{` + forgedHold + `,"set":{"pool":"` + r.Namespace + `","team":"red","` + forgedLabel + `":"low"},"was":{"` + forgedLabel + `":"high"}}}`},
		// A kubelet can write managedFields too.
		"taint-and-managers": {"blackwatch", "blackwatch", `{"spec.taints":{` + forgedHold + `,"set":` + forgedTaint + `}}`},
		"label-and-managers": {"blackwatch", "blackwatch", `{` + labelPath + `:{` + forgedHold + `,"set":"low","was":"high"}}`},
	}
	before := map[string]*corev1.Node{}
	for name, forgery := range forgeries {
		r.node(name)
		r.patchNode(name, forgery.adminIs, `{"metadata":{"labels":{"team":"red","`+forgedLabel+`":"low"}},"spec":{"taints":`+forgedTaint+`}}`)
		r.patchNode(name, forgery.kubeletIs, fmt.Sprintf(`{"metadata":{"annotations":{"blackwatch.dev/field-holds":%q}}}`, forgery.ledger))
		before[name] = r.getNode(name)
	}
	r.Deployment("web", 0)
	r.PatchDeployment("web", `{"metadata":{"annotations":{%q:"",%q:"50","blackwatch.dev/hold":%q}}}`, coreMeltdownKey, coreReplicasKey, forgedHold[len(`"hold":`):])

	output := harness.MustRun(t, "release", "--kubeconfig", r.vars["INTERNAL"]).Stdout
	for name, node := range before {
		if name != "plain" { // which passes for a hold that its owner has taken over
			coreWantText(t, "the output", output, node.Name+": it has the record of a hold, but")
		}
		harness.Must(t, remedyDiff(node, r.getNode(name)))
	}
	coreWantText(t, "the output", output, "left alone: Deployment "+r.Namespace+"/web")
	harness.Must(t, r.HasReplicas("web", 0)())
}

func TestADaemonBelievesARecordOnlyAsFarAsItsConfigBearsItOut(t *testing.T) {
	r := coreParallel(t)
	r.node("a")
	r.patchNode("a", "admin", `{"metadata":{"labels":{"`+forgedLabel+`":"low"}}}`)
	ledger := `{"metadata.labels.node-restriction\\.kubernetes\\.io/tier":{` + forgedHold + `,"set":"low","was":"high"}}`
	r.patchNode("a", "kubelet", fmt.Sprintf(`{"metadata":{"annotations":{"blackwatch.dev/field-holds":%q}}}`, ledger))
	tier := func(want string) func() error {
		return func() error { return remedyDiff(want, r.getNode("a").Labels[forgedLabel]) }
	}

	d := r.start(holdsConfig(`field: {object: {apiVersion: v1, kind: Node, selector: pool=$NS}, path: metadata.labels.node-restriction\.kubernetes\.io/tier, value: paused}`, ""))
	harness.Eventually(t, func() error { return remedyDiff(nil, r.getNode("a").Annotations) })
	harness.Must(t, tier("low")())
	r.blackOut(d)
	harness.Eventually(t, tier("paused"))
	r.restore(d)
	harness.Eventually(t, tier("low"))
}

func TestOneNodesOverrideKeepsNoHoldOffTheOthers(t *testing.T) {
	r := coreParallel(t)
	r.node("a")
	r.node("b")
	ledger := `{"` + holdsKey + `":{"override":{"by":"release","until":"2999-01-01T00:00:00Z"}}}`
	r.patchNode("b", "blackwatch", fmt.Sprintf(`{"metadata":{"annotations":{"blackwatch.dev/annotation-holds":%q}}}`, ledger))
	r.blackOut(r.start(holdsConfig(holdsOnNodes, "")))
	harness.Eventually(t, r.nodesPaused(true, "a"))
}

func TestOneNodesRecordEndsNoHoldOfTheOthers(t *testing.T) {
	t.Parallel()
	for name, record := range map[string]string{
		"an override":            `{"override":{"by":"release","until":"2999-01-01T00:00:00Z"}}`,
		"a hold that is overdue": `{` + forgedHold + `,"set":"true"}`,
	} {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.node("oldest")
			time.Sleep(time.Second) // a creationTimestamp has whole seconds
			r.node("other")
			d := r.start(holdsConfig(holdsOnNodes, ""))
			r.blackOut(d)
			harness.Eventually(t, r.nodesPaused(true, "oldest", "other"))
			r.patchNode("oldest", "blackwatch", fmt.Sprintf(`{"metadata":{"annotations":{"blackwatch.dev/annotation-holds":%q}}}`, `{"`+holdsKey+`":`+record+`}`))
			harness.Consistently(t, 2*coreQuiet, r.nodesPaused(true, "other"))

			r.restore(d)
			harness.Eventually(t, r.nodesPaused(false, "other"))
			r.blackOut(d)
			harness.Eventually(t, r.nodesPaused(true, "other"))
		})
	}
}

func TestAConfigAloneDoesNotBearOutARecordOfAProtectedLabel(t *testing.T) {
	r := coreParallel(t)
	r.node("a")
	r.patchNode("a", "admin", `{"metadata":{"labels":{"`+forgedLabel+`":"low"}}}`)
	ledger := `{"metadata.labels.node-restriction\\.kubernetes\\.io/tier":{` + forgedHold + `,"set":"low","was":"high"}}`
	r.patchNode("a", "kubelet", fmt.Sprintf(`{"metadata":{"annotations":{"blackwatch.dev/field-holds":%q}}}`, ledger))
	r.start(holdsConfig(`field: {object: {apiVersion: v1, kind: Node, selector: pool=$NS}, path: metadata.labels.node-restriction\.kubernetes\.io/tier, value: low}`, ""))
	harness.Eventually(t, func() error { return remedyDiff(nil, r.getNode("a").Annotations) })
	harness.Must(t, remedyDiff("low", r.getNode("a").Labels[forgedLabel]))
}
