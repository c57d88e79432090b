package scaler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/internal/decide/kured"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// A fieldRecord is all that is stored of one field. Its JSON form stays readable in every later release.
type fieldRecord struct {
	Hold     *Hold     `json:"hold,omitempty"`
	Override *Override `json:"override,omitempty"`
	// Was is empty if the field was absent. Made then counts the parents that were absent too.
	Was  json.RawMessage `json:"was,omitempty"`
	Made int             `json:"made,omitempty"`
	// Set tells our value from someone's later edit, even after the config has changed. If empty, it is the empty string.
	Set    json.RawMessage `json:"set,omitempty"`
	Owners []fieldOwner    `json:"owners,omitempty"`
	// Applied is the object's lastApplied when it was held.
	Applied string `json:"applied,omitempty"`
	// Echoes have sent the record back with the value, which therefore is not their choice.
	Echoes []string `json:"echoes,omitempty"`
}

func (r fieldRecord) isEmpty() bool { return r.Hold == nil && r.Override == nil && r.Was == nil }

// A fieldObject is the little that is kept of one object as it was read: there may be thousands.
type fieldObject struct {
	*fieldSubject
	// conn is the view of the cluster that has the priority of the look, and then of the write.
	conn                *kube.Connection
	resource            kube.Resource
	path, name, version string
	found               fieldState
	owners              []fieldOwner
	records             map[string]fieldRecord
	facts               Facts
	applied             string
	echoes              []string
	// ownerWantsIt is set if its owner has asked for the held value during the hold.
	ownerWantsIt bool
	// confirm is nil for a change that follows no intent, such as `release`.
	confirm func(context.Context) error
}

func (o *fieldObject) prepareWrite(priority Priority, confirm func(context.Context) error) {
	o.conn, o.confirm = o.cluster.Racing().UrgentAt(priority), confirm
}

func (s *fieldSubject) read(conn *kube.Connection, resource kube.Resource, meta *metav1.ObjectMeta, raw json.RawMessage) *fieldObject {
	o := &fieldObject{
		fieldSubject: s, conn: conn, resource: resource, path: resource.Path(meta.Namespace, meta.Name), name: s.objects.Kind + " " + path.Join(meta.Namespace, meta.Name),
		version: meta.ResourceVersion, found: s.field.find(meta, raw),
	}
	o.records, o.applied = ptr.Deref(recordIn[map[string]fieldRecord](meta, s.ledger), nil), lastApplied(meta)
	if len(o.records) > 0 {
		o.echoes = echoesOf(meta, s.ledger)
	}
	record := o.records[s.key]
	o.facts = Facts{
		UID: string(meta.UID), Created: meta.CreationTimestamp.Time, Ignored: isIgnored(meta.Annotations),
		Down: sameValue(o.found.value, s.value), Hold: record.Hold, Override: record.Override,
		OverrideIsOurs: record.Override != nil && weManage(meta, annotationField(s.ledger)),
	}
	if record.Hold != nil {
		o.judgeRecord(meta, record)
	} else if s.hasSeal(meta) && !o.facts.Down {
		o.facts.Marked = true // so that the seal of a record that was removed goes too, and bears out no copy later
	}
	o.facts.Stopped, o.facts.Ready = o.facts.Down, !o.facts.Down
	if o.found.value != nil && !o.facts.Down {
		o.owners = ownersOf(meta, s.field)
		o.facts.ChangedBy = managerNames(o.owners)
	}
	if s.key == kured.Lock && !o.facts.Down {
		o.facts.Refusal = kured.WhyLockMustNotBeTaken(o.found.value != nil, raw)
	}
	return o
}

// judgeRecord decides whether the record of a hold is ours, and still in force.
func (o *fieldObject) judgeRecord(meta *metav1.ObjectMeta, record fieldRecord) {
	held := heldField{field: o.field, value: record.heldValue(), mark: o.ledger, appliedBefore: record.Applied, earlierEchoes: record.Echoes}
	if !sameValue(o.found.value, held.value) {
		// Somebody has changed the field since. A release leaves it as it is.
		o.facts.Marked, o.facts.Down = true, false
		return
	}
	markedByUs := weManage(meta, annotationField(o.ledger))
	o.ownerWantsIt = markedByUs && held.ownerWantsIt(meta)
	if !o.ownerWantsIt {
		o.facts.Doubt, o.facts.Unsealed = o.doubtOf(record, meta, markedByUs && weManage(meta, o.field))
		if o.facts.Unsealed {
			o.facts.Down = true // or a new hold would replace the record
		}
		if o.facts.Doubt != "" {
			return
		}
	}
	o.facts.Marked, o.facts.Down, o.facts.Was = !o.ownerWantsIt, true, "no value"
	if record.Was != nil {
		o.facts.Was = "the value " + evidence.Cut(string(record.Was), maxCause)
	}
}

func (r fieldRecord) heldValue() json.RawMessage {
	if r.Set == nil {
		return json.RawMessage(`""`)
	}
	return r.Set
}

func (o *fieldObject) Facts() Facts { return o.facts }

func (o *fieldObject) Hold(ctx context.Context, hold Hold) error {
	edit, err := o.holdEdit(hold)
	if err != nil {
		return err
	}
	return edit.write(ctx)
}

func (o *fieldObject) Release(ctx context.Context, override *Override) error {
	return o.releaseEdit(override).write(ctx)
}

func (o *fieldObject) Forget(ctx context.Context) error { return o.forgetEdit().write(ctx) }

func (o *fieldObject) holdEdit(hold Hold) (fieldEdit, error) {
	if o.facts.Held() {
		record := o.records[o.key]
		record.Hold, record.Override, record.Applied = &hold, nil, cmp.Or(record.Applied, o.applied)
		return o.recordEdit(record), nil
	}
	notKept := fmt.Errorf("%s does not keep %s in its %s: that is its default, or admission changes it", o.name, o.value, o.what)
	if o.latelyNotKept(o.path) {
		return fieldEdit{}, notKept
	}
	record := fieldRecord{Hold: &hold, Was: o.found.value, Made: o.madeParents(), Set: o.value, Owners: o.owners, Applied: o.applied}
	checkKept := func(ctx context.Context, written wholeObject) error {
		if sameValue(o.field.find(&written.meta, written.raw).value, o.value) {
			return nil
		}
		// It is not held, so no release would put back what the write has replaced.
		o.noteNotKept(o.path)
		return errors.Join(notKept, o.putBack(ctx, record.Was))
	}
	return fieldEdit{object: o, record: record, field: o.field, value: o.value, afterwards: checkKept}, nil
}

// madeParents counts the parents of the field that are there only for a hold. Whichever of two siblings is released
// last removes those that the first one made.
func (o *fieldObject) madeParents() int {
	parent := func(key string) string { return key[:strings.LastIndex(key, ".")+1] }
	made := o.found.missingParents
	for key, sibling := range o.records {
		if sibling.Hold != nil && parent(key) == parent(o.key) {
			made = max(made, sibling.Made)
		}
	}
	return made
}

// putBack undoes a write of a moment ago. The value goes back with no precondition, since the object's
// controller is answering that write just now. The records are shared, so they keep theirs.
func (o *fieldObject) putBack(ctx context.Context, was json.RawMessage) error {
	patch := mergePatch{}
	patch.set(o.field, was)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		written, err := patchObject(ctx, o.conn, o.path, patch, url.Values{})
		if err != nil {
			return fmt.Errorf("patch %s: %w", o.name, err)
		}
		return o.read(o.conn, o.resource, &written.meta, written.raw).Forget(ctx)
	})
}

// notKeptPause is between two tries of a value that an object does not keep, since each changes it for a moment.
const notKeptPause = 10 * time.Minute

func (o *fieldObject) releaseEdit(override *Override) fieldEdit {
	if !o.facts.Held() {
		return o.recordEdit(fieldRecord{Override: override})
	}
	held := o.records[o.key]
	edit := fieldEdit{object: o, record: fieldRecord{Override: override}, field: o.field, value: held.Was}
	if held.Was != nil {
		edit.afterwards = o.handBackTo(held.Owners)
	} else if held.Made > 0 {
		// An empty parent can mean something, as Argo CD's syncPolicy.automated does.
		edit.field, edit.prunesParents = o.field[:len(o.field)-min(held.Made, o.found.soleParents)], true
	}
	return edit
}

func (o *fieldObject) forgetEdit() fieldEdit {
	if o.facts.Ignored && o.facts.Held() {
		return o.recordEdit(fieldRecord{Was: o.records[o.key].Was})
	}
	return o.recordEdit(fieldRecord{})
}

// recordEdit leaves the field as it is. Of an unsealed record it replaces only the override.
func (o *fieldObject) recordEdit(record fieldRecord) fieldEdit {
	edit := fieldEdit{object: o, record: record}
	if o.facts.Unsealed {
		edit.record = o.records[o.key]
		edit.record.Override = record.Override
	}
	if o.ownerWantsIt {
		edit.afterwards = o.handBackTo(nil)
	}
	return edit
}

func (o *fieldObject) handBackTo(owners []fieldOwner) func(context.Context, wholeObject) error {
	return func(ctx context.Context, written wholeObject) error {
		handBack(ctx, o.conn.Confirming(o.confirm), o.path, written.meta, o.field, owners)
		return nil
	}
}
