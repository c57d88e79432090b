package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const (
	remedyControllerProbe = "  - {name: controller, controllerLease: {namespace: $NS, name: the-manager, staleAfter: 5s}}\n"
	remedyZombies         = remedyControllerProbe + "  zombies: {dependsOn: [controller], namespaces: [$NS]}\n"

	remedyPodSpec = `
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}
`
	remedyObjects = `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: web}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:` + remedyPodSpec + `---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:` + remedyPodSpec + `---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  serviceName: web` + remedyPodSpec
)

var remedyMarkable = []schema.GroupVersionResource{
	{Group: "apps", Version: "v1", Resource: "deployments"},
	{Group: "apps", Version: "v1", Resource: "daemonsets"},
	{Group: "apps", Version: "v1", Resource: "statefulsets"},
	{Version: "v1", Resource: "persistentvolumeclaims"},
}

// remedyZombieRig starts a parallel test with one object of each kind, and a controller that can be silenced.
func remedyZombieRig(t *testing.T) (*remedyRig, *controlplane.Heartbeat) {
	t.Helper()
	t.Parallel()
	r := newRemedyRig(t, harness.Shared(t))
	r.Manifest("%s", "---"+remedyObjects)
	_, err := r.Client.AppsV1().Deployments(r.Namespace).Patch(t.Context(), "web", types.MergePatchType,
		[]byte(`{"status": {"conditions": [{"type": "Available", "status": "True", "reason": "Fine"}]}}`), metav1.PatchOptions{}, "status")
	harness.Must(t, err)
	return r, r.Leader("the-manager")
}

// conditions returns those of every markable object in the namespace.
func (r *remedyRig) conditions() map[string][]metav1.Condition {
	r.t.Helper()
	all := map[string][]metav1.Condition{}
	for _, resource := range remedyMarkable {
		list, err := r.Dynamic.Resource(resource).Namespace(r.Namespace).List(r.t.Context(), metav1.ListOptions{})
		harness.Must(r.t, err)
		for _, item := range list.Items {
			var status struct {
				Conditions []metav1.Condition `json:"conditions"`
			}
			fields, _, err := unstructured.NestedMap(item.Object, "status")
			harness.Must(r.t, errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status)))
			all[resource.Resource+"/"+item.GetName()] = status.Conditions
		}
	}
	return all
}

// marks returns a check that so many objects have a mark, and that each mentions all of the parts.
func (r *remedyRig) marks(want int, parts ...string) func() error {
	return func() error {
		var marked []string
		for name, conditions := range r.conditions() {
			i := slices.IndexFunc(conditions, func(c metav1.Condition) bool { return c.Type == "ZombieMode" })
			if i < 0 {
				continue
			}
			marked = append(marked, name)
			mark := conditions[i]
			if mark.Status != "True" || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(mark.Message, part) }) {
				return fmt.Errorf("%s has %+v, want it True and mentioning %q", name, mark, parts)
			}
		}
		if len(marked) != want {
			return fmt.Errorf("marked: %v, want %d", marked, want)
		}
		return nil
	}
}

func (r *remedyRig) conditionsAre(want map[string][]metav1.Condition) func() error {
	return func() error {
		if diff := cmp.Diff(want, r.conditions()); diff != "" {
			return fmt.Errorf("conditions differ (-want +got):\n%s", diff)
		}
		return nil
	}
}

func TestZombieMarksAreWrittenOnceAndGoAfterACrash(t *testing.T) {
	r, controller := remedyZombieRig(t)
	outside := newRemedyRig(t, r.Sub(t))
	outside.Deployment("outside", 1)
	before := r.conditions()
	d := r.start(remedyZombies)
	d.WaitProbe("prod", "controller", "Up")

	controller.Pause()
	harness.Eventually(t, r.marks(4, "the-manager has been silent since 20"))
	if got := r.conditions()["deployments/web"]; len(got) != 2 {
		t.Errorf("conditions = %+v, want the mark beside Available", got)
	}
	r.Deployment("latecomer", 1)
	before["deployments/latecomer"] = nil
	harness.Eventually(t, r.marks(5))
	remedyWait(d, func(s remedyStatus) bool { return s.Zombies.Marked == 5 })
	harness.Consistently(t, remedyQuiet, outside.marks(0))
	if writes := r.writes(); len(writes) != 5 {
		t.Errorf("writes = %v, want one for each object", writes)
	}

	d.Kill()
	controller.Resume()
	stranger := r.start(remedyZombies)
	stranger.WaitProbe("prod", "controller", "Up")
	harness.Consistently(t, remedyQuiet, r.marks(5))
	d.Restart()
	harness.Eventually(t, r.conditionsAre(before))
	remedyWaitAction(d, "unmark", "done", "unmarked 5 objects")
}

func TestReleaseTakesZombieMarksOff(t *testing.T) {
	r, controller := remedyZombieRig(t)
	before := r.conditions()
	d := r.start(remedyZombies)
	controller.Pause()
	harness.Eventually(t, r.marks(4))

	r.release(d.ConfigPath, "1h")
	r.Deployment("latecomer", 1)
	before["deployments/latecomer"] = nil
	remedyWaitAction(d, "mark", "withheld", "keeps zombie marks off until")
	harness.Consistently(t, remedyQuiet, r.marks(0))

	r.release(d.ConfigPath, "1s")
	harness.Eventually(t, r.marks(5))
	d.Stop()
	r.release(d.ConfigPath, "1h")
	r.release(d.ConfigPath, "0")
	harness.Must(t, r.conditionsAre(before)())
}

func TestZombieMarksStayWhileBlindAndGoWithTheirConfig(t *testing.T) {
	r, controller := remedyZombieRig(t)
	var blind atomic.Bool
	path := r.Interceptor(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if blind.Load() && strings.Contains(request.URL.Path, "/leases") {
			http.Error(w, "no", http.StatusForbidden)
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	r.vars["KUBECONFIG"] = r.Kubeconfig(r.user, path.URL)
	d := r.start(remedyZombies)
	controller.Pause()
	harness.Eventually(t, r.marks(4))

	blind.Store(true)
	d.WaitProbe("prod", "controller", "Unknown")
	r.Deployment("latecomer", 1)
	harness.Consistently(t, remedyQuiet, r.marks(4))

	d.Reload(r.config(remedyControllerProbe))
	harness.Eventually(t, r.marks(0))
}

func TestZombieMarksThatAreNotMadeAreExplained(t *testing.T) {
	r, controller := remedyZombieRig(t)
	dry, resting := r.start(remedyZombies, "--dry-run"), r.start(remedyZombies+remedyMaintenance)
	reader := newRemedyRig(t, r.Cluster)
	reader.runAs(r.User(controlplane.Allow(r.Namespace, controlplane.Rule("get list", "*", "*"))))
	powerless := reader.start(remedyZombies)
	controller.Pause()

	remedyWaitAction(dry, "mark", "dry-run", "would mark 4 objects")
	remedyWaitAction(resting, "mark", "withheld", "no new marks")
	remedyWaitAction(powerless, "mark", "failed", "deployments/status")
	harness.Consistently(t, remedyQuiet, r.wroteNothing)
}
