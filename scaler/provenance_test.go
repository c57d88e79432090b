package scaler

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

func TestAFieldsManagerIsFoundHoweverItsKeyIsEscaped(t *testing.T) {
	meta := &metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{
		{Manager: fieldManager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:a\u003cb":{},"f:c\u0026":{},"f:paused":{}},"f:status":{"f:replicas":{}}}`)},
	}}
	for key, want := range map[string]bool{"a<b": true, "c&": true, "paused": true, "replicas": false, "suspend": false} {
		if got := weManage(meta, fieldPath{"spec", key}); got != want {
			t.Errorf("spec.%s is ours: %t, want %t", key, got, want)
		}
	}
}

func TestADamagedManifestIsNoWishOfTheOwner(t *testing.T) {
	held := heldField{field: replicasField, value: zero, mark: marks.Meltdown, appliedBefore: lastApplied(&metav1.ObjectMeta{})}
	for manifest, want := range map[string]bool{
		`{"spec":{"replicas":0}}` + "\n": true,
		`{"spec":{"replicas":0`:          false,
		`{"spec":{"replicas":0}} junk`:   false,
	} {
		meta := &metav1.ObjectMeta{Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: manifest}}
		if got := held.ownerWantsIt(meta); got != want {
			t.Errorf("after %q, the owner wants zero: %t, want %t", manifest, got, want)
		}
	}
}

func TestARecordCannotNameMoreCountFieldsThanWeWrite(t *testing.T) {
	record := jsonText(&workloadHold{CountFields: slices.Repeat([]fieldPath{replicasField}, 1000)})
	raw := fmt.Appendf(nil, `{"metadata":{"resourceVersion":"1","annotations":{%q:"",%q:%q}},"spec":{"replicas":0}}`, marks.Meltdown, marks.Hold, *record)
	state, err := readWorkload(raw, kube.StatefulSets, nil)
	if err != nil || len(state.countFields) != mostCountFields {
		t.Errorf("%d fields, error %v; want %d", len(state.countFields), err, mostCountFields)
	}
}
