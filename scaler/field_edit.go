package scaler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// A fieldEdit is one dependent's change to one object. It replaces that dependent's record, and keeps the others.
type fieldEdit struct {
	object *fieldObject
	record fieldRecord
	// field, unless it is nil, gets the value. A nil value removes it.
	field fieldPath
	value json.RawMessage
	// prunesParents is set if what it removes depends on the field's siblings, so that it must see their edits first.
	prunesParents bool
	// afterwards, if not nil, is given the object as the patch has left it.
	afterwards func(context.Context, wholeObject) error
}

// write makes the edit by a patch of its own.
func (e fieldEdit) write(ctx context.Context) error {
	written, err := patchFields(ctx, e.object.conn.Confirming(e.object.confirm), e)
	if err != nil {
		return err
	}
	return e.finish(ctx, written)
}

func (e fieldEdit) finish(ctx context.Context, written wholeObject) error {
	if e.afterwards == nil {
		return nil
	}
	return e.afterwards(ctx, written)
}

// goesWith reports whether the edit does the same in one patch with some others as it would after them.
func (e fieldEdit) goesWith(others []fieldEdit) bool {
	overlaps := func(other fieldEdit) bool { return e.object.field.overlaps(other.object.field) }
	return !e.prunesParents && !slices.ContainsFunc(others, overlaps)
}

// patchFields makes some edits of one version of an object by one patch. They must go with each other.
func patchFields(ctx context.Context, conn *kube.Connection, edits ...fieldEdit) (wholeObject, error) {
	object, patch := edits[0].object, mergePatch{}
	patch.setText(fieldPath{"metadata", "resourceVersion"}, &object.version)
	byLedger := map[string][]fieldEdit{}
	for _, e := range edits {
		byLedger[e.object.ledger] = append(byLedger[e.object.ledger], e)
		if e.field != nil {
			patch.set(e.field, e.value)
		}
		e.object.setSeal(patch, e.record, e.field != nil)
	}
	for ledger, edits := range byLedger {
		patch.setText(annotationField(ledger), ledgerAfter(edits))
	}
	// Without strict validation, a field that the kind lacks would be dropped in silence.
	written, err := patchObject(ctx, conn, object.path, patch, url.Values{"fieldValidation": {metav1.FieldValidationStrict}})
	if err != nil {
		return written, fmt.Errorf("patch %s: %w", object.name, err)
	}
	return written, nil
}

// ledgerAfter returns the text of the ledger that some edits share, or nil if they leave no record in it.
func ledgerAfter(edits []fieldEdit) *string {
	read := edits[0].object // all have read the same ledger
	records, fieldsSet := map[string]fieldRecord{}, sets.New[string]()
	maps.Copy(records, read.records)
	for _, e := range edits {
		if e.record.isEmpty() {
			delete(records, e.object.key)
		} else {
			records[e.object.key] = e.record
		}
		if e.field != nil {
			fieldsSet.Insert(e.object.key)
		}
	}
	// This write makes us the ledger's only manager again, so each record must remember who has echoed it.
	// A new hold need not: it takes the field from them too.
	for key, kept := range records {
		if kept.Hold != nil && !fieldsSet.Has(key) {
			kept.Echoes = sets.List(sets.New(kept.Echoes...).Insert(read.echoes...))
			records[key] = kept
		}
	}
	if len(records) == 0 {
		return nil
	}
	return jsonText(&records)
}

// patchObject returns an ErrChanged too if the object has changed or gone.
func patchObject[T any](ctx context.Context, conn *kube.Connection, path string, patch T, query url.Values) (written wholeObject, err error) {
	request := kube.Patch(path, types.MergePatchType)
	query.Set("fieldManager", fieldManager)
	request.Query = query
	reply, err := kube.Write(ctx, conn, request, patch)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return written, errors.Join(ErrChanged, err)
	} else if err != nil {
		return written, err
	}
	err = written.UnmarshalJSON(reply.Body)
	return written, err
}

// A draft is an Object that only notes the edit which a write would make.
type draft struct {
	object *fieldObject
	edit   fieldEdit
}

func (d *draft) Facts() Facts { return d.object.facts }

func (d *draft) Hold(_ context.Context, hold Hold) (err error) {
	d.edit, err = d.object.holdEdit(hold)
	return err
}

func (d *draft) Release(_ context.Context, override *Override) error {
	d.edit = d.object.releaseEdit(override)
	return nil
}

func (d *draft) Forget(context.Context) error {
	d.edit = d.object.forgetEdit()
	return nil
}
