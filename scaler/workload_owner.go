package scaler

import (
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// A zero that is written through /scale has no manager at all, since a Scale leaves out a count of zero. That is how
// `kubectl scale` and dependency-watchdog write theirs, and how we hold a custom resource.

var zero = json.RawMessage("0")

// mostCountFields keeps the record small and quick to judge, whatever a custom resource has or a record says.
const mostCountFields = 8

// judgeZero decides whose the zero of a held workload is: ours, its owner's, or not shown to be anybody's.
// The count is one of the given fields.
func (s *workloadState) judgeZero(meta metav1.ObjectMeta, counts []fieldPath, builtIn bool) {
	ourMarks := managersOf(&meta, isUs, annotationField(marks.Meltdown))
	if !builtIn && ourMarks != nil {
		// An aggregated API may keep no account of /scale, and go on showing whoever set the count before the hold.
		// Only an update's time tells: an apply that changes no value keeps its old one.
		meta.ManagedFields = slices.DeleteFunc(slices.Clone(meta.ManagedFields), func(e metav1.ManagedFieldsEntry) bool {
			return e.Operation == metav1.ManagedFieldsOperationUpdate && e.Time.Before(ourMarks[0].Time)
		})
	}
	stoppedByOwner, borneOut := ourMarks != nil || s.facts.RecordLost, false
	for _, count := range counts {
		zeroIsOurs := weManage(&meta, count)
		zeroHasNoManager := !zeroIsOurs && managersOf(&meta, isOther, count) == nil
		scaledToZeroAgain := builtIn && zeroHasNoManager
		held := heldField{field: count, value: zero, mark: marks.Meltdown, appliedBefore: s.applied}

		stoppedByOwner = stoppedByOwner && (scaledToZeroAgain || held.ownerWantsIt(&meta))
		borneOut = borneOut || zeroIsOurs || zeroHasNoManager && weManage(&meta, annotationField(marks.Hold))
	}
	if stoppedByOwner {
		s.facts.Marked, s.facts.RecordLost, s.ownerStopped = false, false, true
		return
	}
	s.zeroIsUnproven = s.facts.Hold != nil && !borneOut
}

// zeroedFields returns those of the fields that had a workload's count which are zero now.
func zeroedFields(raw json.RawMessage, candidates []fieldPath) []fieldPath {
	zeroed := slices.DeleteFunc(slices.Clone(candidates), func(field fieldPath) bool { return !sameValue(kube.Field(raw, field...), zero) })
	if len(zeroed) == 0 {
		return []fieldPath{replicasField}
	}
	return zeroed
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
