package scaler

import (
	"encoding/json"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A fieldPath is the keys that lead from an object to one of its fields.
type fieldPath []string

// fieldState is what an object has at a path.
type fieldState struct {
	// value is nil if the field is absent.
	value json.RawMessage
	// Going up from the field, so many parents are absent, and so many have nothing else in them.
	missingParents, soleParents int
}

func (p fieldPath) inMetadata() bool { return len(p) == 3 && p[0] == "metadata" }

func (p fieldPath) isLabel() bool { return p.inMetadata() && p[1] == "labels" }

// overlaps reports whether the paths are the same, or one leads through the other.
func (p fieldPath) overlaps(other fieldPath) bool {
	shorter := min(len(p), len(other))
	return slices.Equal(p[:shorter], other[:shorter])
}

// find needs raw, the object's JSON, unless the field is a label or an annotation.
func (p fieldPath) find(meta *metav1.ObjectMeta, raw json.RawMessage) (found fieldState) {
	if p.inMetadata() {
		if text, present := map[string]map[string]string{"annotations": meta.Annotations, "labels": meta.Labels}[p[1]][p[2]]; present {
			found.value, _ = json.Marshal(text) // a string always encodes
		}
		return found
	}
	for i, key := range p {
		var parent map[string]json.RawMessage
		// What is no object has no fields, and the apiserver will say so.
		_ = json.Unmarshal(raw, &parent)
		if raw = parent[key]; raw == nil || string(raw) == "null" {
			return fieldState{missingParents: len(p) - 1 - i}
		}
		if found.soleParents++; len(parent) > 1 {
			found.soleParents = 0
		}
	}
	found.value = raw
	return found
}

func sameValue(a, b json.RawMessage) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

// A mergePatch is a JSON merge patch. Each value is a mergePatch or a json.RawMessage.
type mergePatch map[string]json.Marshaler

func (m mergePatch) MarshalJSON() ([]byte, error) { return json.Marshal(map[string]json.Marshaler(m)) }

// set removes the field if value is nil.
func (m mergePatch) set(field fieldPath, value json.RawMessage) {
	for _, key := range field[:len(field)-1] {
		child, ok := m[key].(mergePatch)
		if !ok {
			child = mergePatch{}
			m[key] = child
		}
		m = child
	}
	m[field[len(field)-1]] = value
}

func (m mergePatch) setText(field fieldPath, text *string) {
	value, _ := json.Marshal(text) // a string always encodes
	m.set(field, value)
}
