package scaler

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
