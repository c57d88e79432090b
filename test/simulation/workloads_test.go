package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

const (
	// ownersNote is an annotation that is none of the daemon's business.
	ownersNote   = "example.com/note"
	pausedKey    = "example.com/paused"
	restartedAt  = "kubectl.kubernetes.io/restartedAt"
	templateHash = "abc"
)

// A workload is anything that can be held or rolled. It is never changed in place, so a history can keep it.
//
// One that is held by an annotation has a count too, which stands for the value of pausedKey: 0 for the value
// of a hold, 1 for none, and any other for itself.
type workload struct {
	name, version        string
	generation, replicas int
	annotations          map[string]string
	restartedAt          string
	// label is the value of our label, and managers are who last changed the fields that tell a hold from its echo.
	label    string
	managers managers
	// undone is the record that a rollout undo replaced, for as long as it is the true one.
	undone *record
	// byField keeps that value in spec.paused instead.
	byField bool
	// hasPods stays set while they are Terminating.
	hasPods bool
	// wanted is the count that its owner last asked for. The daemon cannot see it.
	wanted int
	record
}

// A record is what a workload's annotations say.
type record struct {
	marked, overridden, ignored bool
	// recorded is set if anything of ours is there, and saved is the count to put back.
	recorded bool
	saved    int
}

func (o workload) held() bool { return o.marked && o.replicas == 0 }

func (o workload) byAnnotation() bool { return dependentOf(o.name) == annotated }

func countOf(value *string) int {
	switch {
	case value == nil:
		return 1
	case *value == "true":
		return 0
	}
	return must(strconv.Atoi(*value))
}

func (o workload) readRecord() (r record) {
	has := func(key string) bool { _, ok := o.annotations[key]; return ok }
	if o.undone != nil {
		r = *o.undone
		r.overridden, r.recorded = false, has(marks.Meltdown) || o.label != ""
		return r
	}
	r.ignored = has(marks.IgnoreScaling)
	if !o.byAnnotation() {
		r.marked, r.overridden = has(marks.Meltdown), has(marks.Override)
		r.recorded = r.marked || r.overridden || has(marks.Hold) || o.label != ""
		r.saved, _ = strconv.Atoi(o.annotations[marks.Replicas]) // none is zero
		return r
	}
	var records map[string]struct {
		Hold, Override *struct{}
		Was            *string
	}
	ledger, key := marks.AnnotationHolds, pausedKey
	if o.byField {
		ledger, key = marks.FieldHolds, "spec.paused"
	}
	if r.recorded = has(ledger); r.recorded && json.Unmarshal([]byte(o.annotations[ledger]), &records) == nil {
		ours := records[key]
		r.marked, r.overridden, r.saved = ours.Hold != nil, ours.Override != nil, countOf(ours.Was)
	}
	return r
}

func (w *world) startWorkloads() {
	names := w.holdable()
	if w.has(rolled) {
		names = append(names, rolled)
	}
	if w.Bystander {
		names = append(names, bystander)
	}
	for i, name := range names {
		o := workload{name: name, replicas: i + 1, wanted: i + 1, annotations: map[string]string{ownersNote: "mine"}}
		switch start := w.Starts[name]; {
		case start == stopped:
			o.replicas, o.wanted, o.annotations[marks.Replicas] = 0, 0, "7"
		case start == upstreamHold && !o.byAnnotation():
			o.replicas, o.annotations[marks.Meltdown], o.annotations[marks.Replicas] = 0, "", strconv.Itoa(o.wanted)
		}
		w.workloads[name] = &timeline[workload]{{span{now(), now()}, workload{name: name}}}
		w.store(o, ownerManager)
	}
	if w.has(pods) {
		w.replacePod("web-0", true)
		w.replacePod("web-1", false)
		w.replacePod("bare", true)
		w.replacePod("unrelated", true)
	}
}

func (w *world) clusterOf(name string) *cluster {
	if name == bystander {
		return w.other
	}
	return w.home
}

// store makes o the latest version of its workload, and starts or stops its pods.
func (w *world) store(o workload, manager string) (workload, *object) {
	old := w.workloads[o.name].current()
	o.managers = old.managers.after(old, o, manager)
	// A Deployment's generation counts its annotations too.
	o.generation, o.byField = old.generation, w.ByField
	if o.generation == 0 || o.replicas != old.replicas || o.restartedAt != old.restartedAt || o.name != custom && !maps.Equal(o.annotations, old.annotations) {
		o.generation++
	}
	o.hasPods, o.record = o.replicas > 0, o.readRecord()
	if !o.byAnnotation() && (o.replicas > 0) != (old.replicas > 0) {
		o.hasPods = w.scalePods(o)
	} else if o.replicas == 0 && !o.byAnnotation() {
		o.hasPods = old.hasPods
	}
	return w.publish(o)
}

func (w *world) publish(o workload) (workload, *object) {
	resource, value := o.render(w.NeverReady && o.name == first)
	stored := w.clusterOf(o.name).put(resource, value)
	o.version = stored.GetResourceVersion()
	w.workloads[o.name].set(o)
	return o, stored
}

// scalePods starts or deletes the one pod that stands for all of a workload's, and reports whether it is there.
func (w *world) scalePods(o workload) bool {
	c, pod := w.clusterOf(o.name), newPod(o.name+"-pod", o.name, o.name+"-"+templateHash)
	switch {
	case o.replicas > 0:
	case w.Stopping == 0 || o.name == bystander:
		c.remove("pods", namespace, pod.Name)
		return false
	default:
		pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(w.Stopping)))
		w.after(w.Stopping, func() {
			if stored := c.get("pods", namespace, pod.Name); stored != nil && stored.Object == pod {
				c.remove("pods", namespace, pod.Name)
				latest := w.workloads[o.name].current()
				latest.hasPods = false
				w.publish(latest)
			}
		})
	}
	c.put("pods", pod)
	return true
}

func (o workload) render(neverReady bool) (resource string, value metav1.Object) {
	selector := map[string]string{"app": dependentOf(o.name)}
	meta := metav1.ObjectMeta{Namespace: namespace, Name: o.name, Generation: int64(o.generation), Labels: selector, Annotations: o.annotations}
	switch {
	case o.name == custom:
		return "widgets", &customObject{ObjectMeta: meta, Spec: fmt.Appendf(nil, `{"size":%d}`, o.replicas)}
	case o.byAnnotation():
		gadget, value := &customObject{ObjectMeta: meta}, strconv.Itoa(o.replicas)
		if o.replicas == 0 {
			value = "true"
		}
		switch {
		case o.replicas == 1:
		case o.byField:
			gadget.Spec = fmt.Appendf(nil, `{"paused":%q}`, value)
		default:
			gadget.Annotations = maps.Clone(o.annotations)
			gadget.Annotations[pausedKey] = value
		}
		return "gadgets", gadget
	}
	// A Deployment's status leaves out the pods that are Terminating.
	count := int32(o.replicas)
	if meta.ManagedFields = o.managers.entries(); o.label != "" {
		meta.Labels = map[string]string{"app": o.name, marks.HeldReplicas: o.label}
	}
	d := &appsv1.Deployment{
		ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: &count, Selector: &metav1.LabelSelector{MatchLabels: selector}},
		Status: appsv1.DeploymentStatus{ObservedGeneration: meta.Generation, Replicas: count, UpdatedReplicas: count},
	}
	if !neverReady {
		d.Status.ReadyReplicas, d.Status.AvailableReplicas = count, count
	}
	if o.restartedAt != "" {
		d.Spec.Template.Annotations = map[string]string{restartedAt: o.restartedAt}
	}
	return "deployments", d
}

func (o workload) scale() reply {
	return success(fmt.Sprintf(`{"metadata":{"resourceVersion":%q},"spec":{"replicas":%d},"status":{"replicas":%[2]d,"selector":"app=%s"}}`,
		o.version, o.replicas, o.name))
}

// patchWorkload prepares a merge patch.
func (c *connection) patchWorkload(r *request, w *write) (commit func() reply, err error) {
	var patch struct {
		Metadata struct {
			ResourceVersion, UID string
			Annotations, Labels  map[string]*string
		}
		Spec struct {
			Replicas *int
			Paused   *string
			Template struct {
				Metadata struct{ Annotations map[string]string }
			}
		}
	}
	if err := decodeStrictly(r.body, &patch); err != nil {
		return nil, err
	}
	edits, count, scale := patch.Metadata.Annotations, patch.Spec.Replicas, r.subresource == "scale"
	if value, set := edits[pausedKey]; set {
		count = new(countOf(value))
		delete(edits, pausedKey)
	}
	// Where the field was absent, so was the spec that holds nothing else.
	if patch.Spec.Paused != nil || bytes.Contains(r.body, []byte(`"spec":null`)) {
		count = new(countOf(patch.Spec.Paused))
	}
	if scale {
		edits = nil
	} else if r.name == custom {
		count = nil
	}
	stamp, rolls := patch.Spec.Template.Metadata.Annotations[restartedAt]
	switch w.throughScale = scale; {
	case rolls:
		w.intent = roll
	case count != nil && *count == 0:
		w.intent = hold
	case count != nil:
		w.intent = release
	}
	return func() reply {
		o := c.workloads[r.name].current()
		if w.before = o; !w.meetsPrecondition(patch.Metadata.ResourceVersion, o.version) {
			return conflict
		}
		o.annotations = maps.Clone(o.annotations)
		for key, value := range edits {
			if delete(o.annotations, key); value != nil {
				o.annotations[key] = *value
			}
		}
		if _, rewrites := edits[marks.Meltdown]; rewrites {
			o.undone = nil
		}
		if label, set := patch.Metadata.Labels[marks.HeldReplicas]; set {
			o.label = ptr.Deref(label, "")
		}
		if count != nil && *count != o.replicas {
			o.replicas, w.effect = *count, w.intent
		}
		if rolls {
			o.restartedAt, w.effect = stamp, roll
		}
		if w.handsBack = c.Story == gardenerStory && w.before.held() && o.replicas == 0 && !o.readRecord().marked; w.handsBack {
			o.wanted = 0
		}
		o, stored := c.store(o, r.query.Get("fieldManager"))
		w.made, w.after = true, o
		w.lostEdit = o.annotations[ownersNote] != w.before.annotations[ownersNote] || o.ignored != w.before.ignored
		if scale {
			return o.scale()
		}
		return reply{code: http.StatusOK, body: stored.asJSON()}
	}, nil
}
