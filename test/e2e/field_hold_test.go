package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// fieldSpecs returns a check of the JSON of each object's spec, by name. With clean, none may have an annotation.
func fieldSpecs(t *testing.T, c *harness.Cluster, resource schema.GroupVersionResource, namespace string, want map[string]string, clean bool) func() error {
	return func() error {
		list, err := c.Dynamic.Resource(resource).Namespace(namespace).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		got := map[string]string{}
		for _, object := range list.Items {
			spec, _ := json.Marshal(object.Object["spec"])
			if got[object.GetName()] = string(spec); clean && len(object.GetAnnotations()) > 0 {
				return fmt.Errorf("%s has the annotations %v", object.GetName(), object.GetAnnotations())
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("specs (-want +got):\n%s", diff)
		}
		return nil
	}
}

func fieldHeld(subject string) string {
	return coreTarget + "  dependents:\n  - {name: it, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {timeout: 1s}, " + subject + "}\n"
}

func TestAFieldIsSetAndPutBackExactly(t *testing.T) {
	r := coreParallel(t)
	apps, err := r.InstallCRD(t.Context(), controlplane.CRD{Group: "field.example.com", Kind: "App"})
	harness.Must(t, err)
	put := func(name, spec string) {
		r.Manifest("{apiVersion: field.example.com/v1, kind: App, metadata: {name: %q}, spec: %s}", name, spec)
	}
	const off = `{"sync":{"auto":{"on":false}}}`
	first := map[string]string{
		"absent": `{"sync":{"auto":{"prune":true}}}`, "empty-parent": `{"sync":{"auto":{}}}`, "no-parents": `{"size":1}`,
		"on": `{"sync":{"auto":{"on":true}}}`, "text": `{"sync":{"auto":{"on":"false"}}}`, "owners": off, "edited": `{"size":2}`, "added-to": `{"size":3}`,
	}
	held := map[string]string{
		"absent": `{"sync":{"auto":{"on":false,"prune":true}}}`, "empty-parent": off, "no-parents": `{"size":1,` + off[1:],
		"on": off, "text": off, "owners": off, "edited": `{"size":2,` + off[1:], "added-to": `{"size":3,` + off[1:],
	}
	for name, spec := range first {
		put(name, spec)
	}
	d := r.start(fieldHeld("field: {object: {apiVersion: field.example.com/v1, kind: App, namespace: $NS, all: true}, path: spec.sync.auto.on, value: false}"))
	r.blackOut(d)
	harness.Eventually(t, fieldSpecs(t, r.Cluster, apps, r.Namespace, held, false))
	d.WaitDependent("prod", "it", "Held")

	d.Kill()
	first["edited"], first["added-to"] = `{"size":2,"sync":{"auto":{"on":7}}}`, `{"size":3,"sync":{"retry":5}}`
	put("edited", first["edited"])
	put("added-to", first["added-to"])
	r.balancer.Set(controlplane.Pass)
	d.Restart()
	harness.Eventually(t, fieldSpecs(t, r.Cluster, apps, r.Namespace, first, true))

	r.blackOut(d)
	d.WaitDependent("prod", "it", "Held")
	harness.MustRun(t, "release", "--config", d.ConfigPath)
	d.WaitDependent("prod", "it", "Overridden")
	harness.Must(t, fieldSpecs(t, r.Cluster, apps, r.Namespace, first, false)())
}

func TestAFieldThatCannotBeSetFailsTheHold(t *testing.T) {
	t.Parallel()
	for field, mention := range map[string]string{
		"spec.suspend, value: true": `unknown field "spec.suspend"`, `spec.paused, value: "true"`: "bool", "spec.paused, value: false": "does not keep false",
	} {
		t.Run(field, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 1)
			d := r.start(fieldHeld("field: {object: {apiVersion: apps/v1, kind: Deployment, namespace: $NS, name: web}, path: " + field + "}"))
			r.blackOut(d)
			d.WaitStatus(func(s harness.Status) error {
				return errors.Join(s.DependentIs("prod", "it", "Failed"), fleetMentions("message", []string{s.Target("prod").Dependent("it").Message}, mention))
			})
		})
	}
}

func TestAValueThatIsNotKeptLosesNothing(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 1)
	r.PatchDeployment("web", `{"spec":{"paused":true}}`)
	d := r.start(fieldHeld("field: {object: {apiVersion: apps/v1, kind: Deployment, namespace: $NS, name: web}, path: spec.paused, value: false}"))
	r.blackOut(d)
	d.WaitDependent("prod", "it", "Failed")
	harness.Consistently(t, time.Second, func() error {
		if !r.GetDeployment("web").Spec.Paused {
			return errors.New("it is no longer paused")
		}
		return nil
	})
}

func TestTwoFieldsLeaveNoEmptyParentAndAValueMayBeText(t *testing.T) {
	r := coreParallel(t)
	pairs, err := r.InstallCRD(t.Context(), controlplane.CRD{Group: "field.example.com", Kind: "Pair"})
	harness.Must(t, err)
	r.Manifest("{apiVersion: field.example.com/v1, kind: Pair, metadata: {name: it}, spec: {size: 1}}")
	const dependent = `  - {field: {object: {apiVersion: field.example.com/v1, kind: Pair, namespace: $NS, name: it}, path: spec.auto.%s, value: %s},
     name: %[1]s, dependsOn: [load-balancer], scaleDown: {level: %[3]d}, scaleUp: {level: %[3]d}}
`
	// At one level the two are due at once, and each would find the other's field still there.
	for secondLevel := range 2 {
		d := r.start(coreTarget + "  dependents:\n" + fmt.Sprintf(dependent, "enabled", "false", 0) + fmt.Sprintf(dependent, "pausedUntil", `"true"`, secondLevel))
		r.blackOut(d)
		harness.Eventually(t, fieldSpecs(t, r.Cluster, pairs, r.Namespace, map[string]string{"it": `{"auto":{"enabled":false,"pausedUntil":"true"},"size":1}`}, false))
		r.restore(d)
		harness.Eventually(t, fieldSpecs(t, r.Cluster, pairs, r.Namespace, map[string]string{"it": `{"size":1}`}, true))
		d.Stop()
	}
}

func TestAnApplierIsNamedWhenItFightsAndOwnsItsFieldAfterwards(t *testing.T) {
	t.Parallel()
	deployment := `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{%s,"selector":{"matchLabels":{"a":"b"}},` +
		`"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"c","image":"i"}]}}}}`
	for _, test := range []struct{ name, subject, manifest, field string }{
		{"a Deployment", "workload: {kind: Deployment, namespace: $NS, name: web}", deployment, "replicas"},
		{"a field", "field: {object: {apiVersion: apps/v1, kind: Deployment, namespace: $NS, name: web}, path: spec.minReadySeconds, value: 99}", deployment, "minReadySeconds"},
		{"a custom resource", "workload: {apiVersion: field.example.com/v1, kind: Pool, namespace: $NS, name: web}",
			`{"apiVersion":"field.example.com/v1","kind":"Pool","metadata":{"name":"web"},"spec":{%s,"other":1}}`, "replicas"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := coreParallel(t)
			resource, err := r.InstallCRD(t.Context(), controlplane.CRD{Group: "field.example.com", Kind: "Pool", Scale: true})
			harness.Must(t, err)
			if test.manifest == deployment {
				resource = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
			}
			client := r.Dynamic.Resource(resource).Namespace(r.Namespace)
			apply := func(manager string, value int, force bool, dryRun ...string) error {
				body := fmt.Appendf(nil, test.manifest, fmt.Sprintf("%q:%d", test.field, value))
				_, err := client.Patch(t.Context(), "web", types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: manager, Force: &force, DryRun: dryRun})
				return err
			}
			harness.Must(t, apply("git-applier", 3, false))
			d := r.start(fieldHeld(test.subject))
			r.blackOut(d)
			d.WaitDependent("prod", "it", "Held")

			for _, rounds := range []string{"1 time", "2 times", "3 times"} {
				harness.Must(t, apply("git-applier", 3, true))
				d.WaitStatus(func(s harness.Status) error {
					return fleetMentions("message", []string{s.Target("prod").Dependent("it").Message}, "undone "+rounds+", last by git-applier")
				})
			}
			_, metrics := d.Get("/metrics")
			coreWantText(t, "the metrics", metrics, `blackwatch_hold_undone_rounds{dependent="it",target="prod"} 3`)

			r.restore(d)
			if message := d.WaitDependent("prod", "it", "Normal").Message; strings.Contains(message, "undone") {
				t.Errorf("after the release the message is %q", message)
			}
			if err := apply("another", 5, false, metav1.DryRunAll); err == nil || !strings.Contains(err.Error(), `conflict with "git-applier"`) {
				t.Errorf("another's apply gives %v, want a conflict with the field's owner alone", err)
			}
			harness.Must(t, apply("git-applier", 5, false))
		})
	}
}

func TestHundredsOfObjectsAreHeldThoughTheyKeepChanging(t *testing.T) {
	r := coreParallel(t)
	// More than two pages.
	const count = 250
	configMaps := r.Client.CoreV1().ConfigMaps(r.Namespace)
	for i := range count {
		_, err := configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("m", i)}}, metav1.CreateOptions{})
		harness.Must(t, err)
	}
	// A Node's status changes at any time: every tenth write loses its race.
	var writes atomic.Int32
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if n := writes.Add(1); coreIsWrite(request, "configmaps") && n%10 == 0 {
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{"n":"%d"}}}`, n)
			_, _ = configMaps.Patch(request.Context(), path.Base(request.URL.Path), types.MergePatchType, patch, metav1.PatchOptions{})
		}
		apiserver.ServeHTTP(w, request)
	})
	d := r.start(fieldHeld(`field: {object: {apiVersion: v1, kind: ConfigMap, namespace: $NS, all: true}, path: data.paused, value: "yes"}`))
	paused := recipeField{"configmaps.v1.", r.Namespace, []string{"data"}, "map[paused:yes]", recipeAbsent}

	r.blackOut(d)
	harness.Eventually(t, recipeFieldsAre(t, r.Cluster, true, paused))
	r.restore(d)
	harness.Eventually(t, recipeFieldsAre(t, r.Cluster, false, paused))
	if failures := d.LogLines("outcome=failed"); len(failures) > 0 {
		t.Errorf("a lost race is no failure, but the log has %q", failures)
	}
}
