package scaler

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// This file tells who wrote what. Anybody who may annotate an object can write a record, and an owner can ask for the
// very value that a hold has set. Neither shows in the value, but both show in managedFields.

// fieldManager is ours in managedFields, whatever the user agent.
const fieldManager = "blackwatch"

func isUs(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldManager }

func isOther(entry metav1.ManagedFieldsEntry) bool { return !isUs(entry) }

func annotationField(key string) fieldPath { return fieldPath{"metadata", "annotations", key} }

// managersOf returns the matching entries of managedFields that own a field.
func managersOf(meta *metav1.ObjectMeta, matches func(metav1.ManagedFieldsEntry) bool, field fieldPath) (managers []metav1.ManagedFieldsEntry) {
	keys := make([]string, len(field))
	for i, name := range field {
		keys[i] = "f:" + name
	}
	for _, entry := range meta.ManagedFields {
		if matches(entry) && entry.FieldsV1 != nil && kube.Field(entry.FieldsV1.GetRawBytes(), keys...) != nil {
			managers = append(managers, entry)
		}
	}
	return managers
}

func weManage(meta *metav1.ObjectMeta, field fieldPath) bool {
	return managersOf(meta, isUs, field) != nil
}

// A heldField is a field that has the value of a hold, beside the annotation that marks it as held.
type heldField struct {
	field fieldPath
	value json.RawMessage
	mark  string
	// appliedBefore is the lastApplied of the object when it was held. It is empty in an older record.
	appliedBefore string
	// earlierEchoes were managers of the mark until we wrote it again.
	earlierEchoes []string
}

// ownerWantsIt reports whether the owner has asked for the value too since we set it. The value is then theirs to end.
// One who also wrote our mark has only sent back what they read, as `kubectl get -o yaml | kubectl apply` does.
func (h heldField) ownerWantsIt(meta *metav1.ObjectMeta) bool {
	return h.setByAnother(meta) || h.appliedByKubectl(meta)
}

// setByAnother covers a server-side apply, which shares the field with us, and two edits, which take it from us.
func (h heldField) setByAnother(meta *metav1.ObjectMeta) bool {
	echoes := append(echoesOf(meta, h.mark), h.earlierEchoes...)
	return slices.ContainsFunc(managersOf(meta, isOther, h.field), func(setter metav1.ManagedFieldsEntry) bool {
		return !slices.Contains(echoes, setter.Manager)
	})
}

// echoesOf returns the other managers that have written a mark of ours, by sending it back or restoring it.
func echoesOf(meta *metav1.ObjectMeta, mark string) (managers []string) {
	for _, entry := range managersOf(meta, isOther, annotationField(mark)) {
		managers = append(managers, entry.Manager)
	}
	return managers
}

// appliedByKubectl covers a client-side apply, which changes nothing but kubectl's own annotation.
func (h heldField) appliedByKubectl(meta *metav1.ObjectMeta) bool {
	if h.appliedBefore == "" || h.appliedBefore == lastApplied(meta) {
		return false
	}
	manifest := json.RawMessage(meta.Annotations[corev1.LastAppliedConfigAnnotation])
	return json.Valid(manifest) && sameValue(kube.Field(manifest, h.field...), h.value) && kube.Field(manifest, annotationField(h.mark)...) == nil
}

// lastApplied returns a checksum of the manifest that kubectl last applied, which is never empty.
func lastApplied(meta *metav1.ObjectMeta) string {
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(meta.Annotations[corev1.LastAppliedConfigAnnotation])) // a hash takes any bytes
	return fmt.Sprintf("%08x", sum.Sum32())
}
