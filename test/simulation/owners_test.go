package simulation

import (
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

const ownerManager, undoManager = "owner", "kubectl"

// managers is the part of a Deployment's managedFields that bears on a hold.
type managers struct{ replicas, meltdown, saved, hold managedField }

type managedField struct {
	manager string
	changed time.Duration
}

// after follows the apiserver's rule for an update: a field goes to whoever changes it, and to nobody once it is removed.
func (m managers) after(old, next workload, manager string) managers {
	writer := managedField{manager, now()}
	if next.replicas != old.replicas || m.replicas.manager == "" {
		m.replicas = writer
	}
	for key, field := range map[string]*managedField{marks.Meltdown: &m.meltdown, marks.Replicas: &m.saved, marks.Hold: &m.hold} {
		was, had := old.annotations[key]
		if is, has := next.annotations[key]; !has {
			*field = managedField{}
		} else if !had || is != was {
			*field = writer
		}
	}
	return m
}

func (m managers) entries() (entries []metav1.ManagedFieldsEntry) {
	add := func(field managedField, fields string) {
		if field.manager != "" {
			entries = append(entries, metav1.ManagedFieldsEntry{
				Manager: field.manager, Operation: metav1.ManagedFieldsOperationUpdate,
				Time: new(metav1.NewTime(midnight.Add(field.changed))), FieldsV1: metav1.NewFieldsV1(fields),
			})
		}
	}
	add(m.replicas, `{"f:spec":{"f:replicas":{}}}`)
	add(m.meltdown, `{"f:metadata":{"f:annotations":{"f:`+marks.Meltdown+`":{}}}}`)
	add(m.saved, `{"f:metadata":{"f:annotations":{"f:`+marks.Replicas+`":{}}}}`)
	add(m.hold, `{"f:metadata":{"f:annotations":{"f:`+marks.Hold+`":{}}}}`)
	return entries
}

// ownerScales leaves out one edit: a stop under the marks of a hold, which only managedFields tell from the hold.
func (w *world) ownerScales(name string, replicas int) {
	if o := w.workloads[name].current(); replicas > 0 || !o.marked {
		o.replicas, o.wanted = replicas, replicas
		w.ownerStores(o, ownerManager)
	}
}

func (w *world) ownerReplaces(name string, replicas int) {
	w.ownerStores(workload{name: name, replicas: replicas, wanted: replicas, annotations: map[string]string{ownersNote: "replaced"}}, ownerManager)
}

// ownerTogglesIgnore takes the workload over as it stands, so the owner also sets the count that it wants.
func (w *world) ownerTogglesIgnore(name string) {
	o := w.workloads[name].current()
	o.annotations, o.replicas = maps.Clone(o.annotations), o.wanted
	if o.undone != nil {
		o.undone = &record{marked: o.marked, saved: o.saved, ignored: !o.ignored}
	}
	if o.annotations[marks.IgnoreScaling] = "true"; o.ignored {
		delete(o.annotations, marks.IgnoreScaling)
	}
	w.ownerStores(o, ownerManager)
}

func (w *world) ownerStores(o workload, manager string) {
	w.store(o, manager)
	w.edits = append(w.edits, span{now(), now()})
}

// ownerUndoes is kubectl rollout undo, which brings back the annotations of an older ReplicaSet. With an old record
// those are the ones of the first hold, and otherwise there are none of ours.
func (w *world) ownerUndoes(name string, withOldRecord bool) {
	o := w.workloads[name].current()
	annotations := map[string]string{ownersNote: o.annotations[ownersNote]}
	for _, old := range *w.workloads[name] {
		if withOldRecord && old.value.held() && old.value.undone == nil {
			annotations = maps.Clone(old.value.annotations)
			annotations[ownersNote] = o.annotations[ownersNote]
			delete(annotations, marks.Override)
			break
		}
	}
	if !o.ignored && !maps.Equal(annotations, o.annotations) {
		o.annotations, o.undone = annotations, new(o.record)
		w.ownerStores(o, undoManager)
	}
}
