package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// The tests in this file are about what an object's owner does during a hold.

// An ownedObject is named "web", and has one field that a hold sets to stopped.
type ownedObject struct {
	resource         schema.GroupVersionResource
	subject          string
	manifest, field  string
	running, stopped string
}

const ownedPodSpec = `"selector":{"matchLabels":{"a":"b"}},"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"c","image":"i"}]}}`

var ownedObjects = map[string]ownedObject{
	"a Deployment": {
		schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}, holdsOnWeb,
		`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"%s},"spec":{"replicas":%s,` + ownedPodSpec + `}}`, "replicas", "3", "0",
	},
	"a custom resource": {
		schema.GroupVersionResource{Group: "owned.example.com", Version: "v1", Resource: "pools"}, "workload: {apiVersion: owned.example.com/v1, kind: Pool, namespace: $NS, name: web}",
		`{"apiVersion":"owned.example.com/v1","kind":"Pool","metadata":{"name":"web"%s},"spec":{"size":%s,"shards":3,"spares":0}}`, "size", "3", "0",
	},
	"a CronJob": {
		schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "cronjobs"},
		"field: {object: {apiVersion: batch/v1, kind: CronJob, namespace: $NS, name: web}, path: spec.suspend, value: true}",
		`{"apiVersion":"batch/v1","kind":"CronJob","metadata":{"name":"web"%s},"spec":{"suspend":%s,"schedule":"@daily",` +
			`"jobTemplate":{"spec":{"template":{"spec":{"restartPolicy":"Never","containers":[{"name":"c","image":"i"}]}}}}}}`, "suspend", "false", "true",
	},
}

// An ownerRig is the owner of one object.
type ownerRig struct {
	*coreRig
	ownedObject
	client dynamic.ResourceInterface
}

func newOwnerRig(t *testing.T, object ownedObject) *ownerRig {
	r := coreParallel(t)
	_, err := r.InstallCRD(t.Context(), controlplane.CRD{Group: "owned.example.com", Kind: "Pool", Scale: true, CountField: "size"})
	harness.Must(t, err)
	o := &ownerRig{r, object, r.Dynamic.Resource(object.resource).Namespace(r.Namespace)}
	o.applyOnServer(o.running)
	return o
}

func (o *ownerRig) send(patchType types.PatchType, manager, body string) {
	o.t.Helper()
	_, err := o.client.Patch(o.t.Context(), "web", patchType, []byte(body), metav1.PatchOptions{FieldManager: manager})
	harness.Must(o.t, err)
}

func (o *ownerRig) applyOnServer(value string) {
	o.t.Helper()
	o.send(types.ApplyPatchType, "kubectl", fmt.Sprintf(o.manifest, "", value))
}

// applyOnClient sends what `kubectl apply` does, which for a value that is there already is only its own annotation.
func (o *ownerRig) applyOnClient(value, moreMetadata string) {
	o.t.Helper()
	manifest := fmt.Sprintf(o.manifest, moreMetadata, value)
	o.send(types.MergePatchType, "kubectl-client-side-apply", fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}},"spec":{%q:%s}}`, corev1.LastAppliedConfigAnnotation, manifest, o.field, value))
}

func (o *ownerRig) set(value string) {
	o.t.Helper()
	o.send(types.MergePatchType, "kubectl-patch", fmt.Sprintf(`{"spec":{%q:%s}}`, o.field, value))
}

func (o *ownerRig) get() *unstructured.Unstructured {
	o.t.Helper()
	object, err := o.client.Get(o.t.Context(), "web", metav1.GetOptions{})
	harness.Must(o.t, err)
	return object
}

// settlesAt waits until no record of ours is left, and checks the value then.
func (o *ownerRig) settlesAt(want string) {
	o.t.Helper()
	harness.Eventually(o.t, func() error {
		for key := range o.get().GetAnnotations() {
			if key != corev1.LastAppliedConfigAnnotation {
				return errors.New("it still has the annotation " + key)
			}
		}
		return nil
	})
	if got, _, _ := unstructured.NestedFieldNoCopy(o.get().Object, "spec", o.field); fmt.Sprint(got) != want {
		o.t.Fatalf("spec.%s = %v, want %s", o.field, got, want)
	}
}

func (o *ownerRig) hold() *harness.Daemon {
	o.t.Helper()
	d := o.start(holdsConfig(o.subject, ""), "--state-dir", o.t.TempDir())
	o.blackOut(d)
	d.WaitDependent("prod", "it", "Held")
	return d
}

func TestWhatItsOwnerStopsDuringAHoldStaysStopped(t *testing.T) {
	t.Parallel()
	for kind, object := range ownedObjects {
		t.Run(kind+", by a server-side apply", func(t *testing.T) {
			o := newOwnerRig(t, object)
			d := o.hold()
			o.applyOnServer(o.stopped)
			holdsWaitMessage(d, "it", "stopped by its owner")
			o.restore(d)
			o.settlesAt(o.stopped)
			d.WaitLog("its owner has stopped it too", "before the hold")
			// We have let go of the field, so starting it takes no --force-conflicts.
			harness.Eventually(t, func() error {
				_, err := o.client.Patch(t.Context(), "web", types.ApplyPatchType, fmt.Appendf(nil, o.manifest, "", o.running), metav1.PatchOptions{FieldManager: "kubectl"})
				return err
			})
		})
		t.Run(kind+", by a client-side apply, and released by hand", func(t *testing.T) {
			o := newOwnerRig(t, object)
			d := o.hold()
			d.Kill()
			o.applyOnClient(o.stopped, "")
			harness.MustRun(t, "release", "--config", d.ConfigPath, "--for", "0")
			o.settlesAt(o.stopped)
		})
	}
}

func TestWhatItsOwnerStartsAndStopsWhileNoDaemonRunsStaysStopped(t *testing.T) {
	t.Parallel()
	t.Run("a Deployment, by kubectl scale", func(t *testing.T) {
		o := newOwnerRig(t, ownedObjects["a Deployment"])
		d := o.hold()
		d.Kill()
		for _, replicas := range []string{"5", "0"} {
			_, err := o.client.Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec":{"replicas":`+replicas+`}}`), metav1.PatchOptions{FieldManager: "kubectl"}, "scale")
			harness.Must(t, err)
		}
		o.balancer.Set(controlplane.Pass)
		d.Restart()
		o.settlesAt("0")
	})
	for kind, object := range ownedObjects {
		t.Run(kind, func(t *testing.T) {
			o := newOwnerRig(t, object)
			d := o.hold()
			d.Kill()
			o.set(o.running)
			o.set(o.stopped)
			o.balancer.Set(controlplane.Pass)
			d.Restart()
			o.settlesAt(o.stopped)
		})
	}
}

func TestWhatItsOwnerDidNotStopComesBack(t *testing.T) {
	t.Parallel()
	for kind, object := range ownedObjects {
		t.Run(kind+", whose manifest has long said stopped", func(t *testing.T) {
			o := newOwnerRig(t, object)
			o.applyOnClient(o.stopped, "")
			o.set(o.running)
			o.restore(o.hold())
			o.settlesAt(o.running)
		})
		t.Run(kind+", which was read and sent back", func(t *testing.T) {
			o := newOwnerRig(t, object)
			d := o.hold()
			var annotations []string
			for key, value := range o.get().GetAnnotations() {
				annotations = append(annotations, fmt.Sprintf("%q:%q", key, value))
			}
			asRead := `,"annotations":{` + strings.Join(annotations, ",") + "}"
			o.send(types.ApplyPatchType, "kubectl", fmt.Sprintf(o.manifest, asRead, o.stopped))
			o.applyOnClient(o.stopped, asRead)
			o.restore(d)
			o.settlesAt(o.running)
		})
	}
}

func TestIgnoringAHeldDeploymentKeepsItsCount(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 17)
	d := r.start(holdsConfig(holdsOnWeb, ""))
	r.blackOut(d)
	d.WaitDependent("prod", "it", "Held")
	r.PatchDeployment("web", `{"metadata": {"annotations": {%q: "true"}}}`, coreIgnoreKey)
	d.WaitDependent("prod", "it", "Ignored")
	r.restore(d)
	harness.MustRun(t, "release", "--config", d.ConfigPath, "--for", "0")

	harness.Must(t, remedyDiff(map[string]string{coreIgnoreKey: "true", coreReplicasKey: "17"}, r.GetDeployment("web").Annotations))
	harness.Must(t, r.HasReplicas("web", 0)())
	_, history := d.Get("/history")
	coreWantText(t, "the history", history, "had 17 replicas")
}

func TestKuredsLockIsTakenOnlyWhileItIsFree(t *testing.T) {
	t.Parallel()
	const key, ours = "weave.works/kured-node-lock", `{"nodeID":"manual"}`
	for name, theirs := range map[string]string{
		"one node":  `{"nodeID":"w1","metadata":{"unschedulable":false},"created":"2030-01-01T00:00:00Z","TTL":0}`,
		"two slots": `{"maxOwners":2,"locks":[{"nodeID":"w1"},{"nodeID":"w2"}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("kured", 1)
			lock := func(want string) func() error {
				return func() error { return remedyDiff(want, r.GetDeployment("kured").Annotations[key]) }
			}
			r.PatchDeployment("kured", `{"metadata": {"annotations": {%q: %q}}}`, key, theirs)
			d := r.start(holdsConfig("annotation: {object: {apiVersion: apps/v1, kind: Deployment, namespace: $NS, name: kured}, key: "+key+", value: '"+ours+"'}", ""))
			r.blackOut(d)
			holdsWaitMessage(d, "it", "lock is taken")
			harness.Must(t, errors.Join(lock(theirs)(), d.Status().DependentIs("prod", "it", "Normal")))

			r.PatchDeployment("kured", `{"metadata": {"annotations": {%q: null}}}`, key)
			harness.Eventually(t, lock(ours))
			r.restore(d)
			harness.Eventually(t, lock(""))
		})
	}
}

func TestKuredsLockIsNotTakenWhereThatWouldStopNothing(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("kured", 1)
	r.PatchDeployment("kured", `{"spec": {"template": {"spec": {"containers": [{"name": "kured", "image": "i", "args": ["--concurrency=2"]}]}}}}`)
	d := r.start(holdsConfig("annotation: {object: {apiVersion: apps/v1, kind: Deployment, namespace: $NS, name: kured}, key: weave.works/kured-node-lock}", ""))
	r.blackOut(d)
	holdsWaitMessage(d, "it", "--concurrency of 2")
	harness.Must(t, remedyDiff(nil, r.GetDeployment("kured").Annotations))
}

func TestAZeroInAnotherFieldOfACustomResourceIsNoStop(t *testing.T) {
	o := newOwnerRig(t, ownedObjects["a custom resource"])
	d := o.hold()
	o.send(types.MergePatchType, "kubectl-patch", `{"spec":{"shards":0}}`)
	o.restore(d)
	o.settlesAt(o.running)
}

func TestTwoHoldsOnOneObjectComeBackAfterARestoreOrAnEcho(t *testing.T) {
	t.Parallel()
	for name, restored := range map[string]bool{"restored from a backup": true, "read and sent back": false} {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.node("a")
			d := r.start(holdsConfig(holdsOnNodes, "") + strings.Replace(holdsOnAll("load-balancer", ""), holdsKey, "example.com/second", 1))
			r.blackOut(d)
			d.WaitDependent("prod", "it", "Held")
			d.WaitDependent("prod", "all", "Held")

			nodes, held := r.Client.CoreV1().Nodes(), r.getNode("a")
			manager := "kubectl"
			if restored {
				harness.Must(t, nodes.Delete(t.Context(), held.Name, metav1.DeleteOptions{}))
				manager = "backup"
			}
			asRead := applycorev1.Node(held.Name).WithLabels(held.Labels).WithAnnotations(held.Annotations)
			_, err := nodes.Apply(t.Context(), asRead, metav1.ApplyOptions{FieldManager: manager})
			harness.Must(t, err)
			r.restore(d)
			harness.Eventually(t, func() error { return remedyDiff(nil, r.getNode("a").Annotations) })
		})
	}
}
