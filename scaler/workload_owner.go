package scaler

import (
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/marks"
)

// A zero that is written through /scale has no manager at all, since a Scale leaves out a count of zero. That is how
// `kubectl scale` and dependency-watchdog write theirs, and how we hold a custom resource.

var zero = json.RawMessage("0")

// mostCountFields keeps the record small, however many numbers a custom resource has.
const mostCountFields = 8

// judgeZero decides whose the zero of a held workload is: ours, its owner's, or not shown to be anybody's.
func (s *workloadState) judgeZero(meta metav1.ObjectMeta, count fieldPath, builtIn bool) {
	ourMarks := managersOf(&meta, isUs, annotationField(marks.Meltdown))
	if !builtIn && ourMarks != nil {
		// An aggregated API may keep no account of /scale, and go on showing whoever set the count before the hold.
		// Only an update's time tells: an apply that changes no value keeps its old one.
		meta.ManagedFields = slices.DeleteFunc(slices.Clone(meta.ManagedFields), func(e metav1.ManagedFieldsEntry) bool {
			return e.Operation == metav1.ManagedFieldsOperationUpdate && e.Time.Before(ourMarks[0].Time)
		})
	}
	markedByUs, zeroIsOurs := ourMarks != nil || s.facts.RecordLost, weManage(&meta, count)
	zeroHasNoManager := !zeroIsOurs && managersOf(&meta, isOther, count) == nil
	held := heldField{field: count, value: zero, mark: marks.Meltdown, appliedBefore: s.applied}

	scaledToZeroAgain := builtIn && zeroHasNoManager
	if markedByUs && (scaledToZeroAgain || held.ownerWantsIt(&meta)) {
		s.facts.Marked, s.facts.RecordLost, s.ownerStopped = false, false, true
		return
	}
	borneOut := zeroIsOurs || zeroHasNoManager && weManage(&meta, annotationField(marks.Hold))
	s.zeroIsUnproven = s.facts.Hold != nil && !borneOut
}

// countField returns where a held workload keeps its count: the field that had the count before, and is zero now.
func countField(raw json.RawMessage, candidates []fieldPath) fieldPath {
	for _, field := range candidates {
		if sameValue(kube.Field(raw, field...), zero) {
			return field
		}
	}
	return replicasField
}

// fieldsWith returns the fields under a parent that have some value. Only its CRD says where a custom resource keeps
// its count, and we may not be allowed to read that.
func fieldsWith(value, parent json.RawMessage, path fieldPath) (found []fieldPath) {
	var children map[string]json.RawMessage
	_ = json.Unmarshal(parent, &children) // what is no object has none
	for _, key := range slices.Sorted(maps.Keys(children)) {
		child := append(slices.Clone(path), key)
		if string(children[key]) == string(value) {
			found = append(found, child)
		}
		found = append(found, fieldsWith(value, children[key], child)...)
	}
	return found[:min(len(found), mostCountFields)]
}
