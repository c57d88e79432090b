package nodelist

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
)

func sampleLeases(t testing.TB) (encoded [][]byte) {
	at := func(second int64) time.Time { return time.Unix(1_800_000_000+second, 0) }
	entry := func(second int64, fields string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: "kubelet", Time: &metav1.Time{Time: at(second)}, FieldsV1: metav1.NewFieldsV1(fields)}
	}
	const renewal = `{"f:spec":{"f:renewTime":{}}}`
	meta := metav1.ObjectMeta{
		Name: "node", Namespace: "kube-node-lease", Generation: 3, CreationTimestamp: metav1.Time{Time: at(1)},
		OwnerReferences: []metav1.OwnerReference{{Kind: "Node", Name: "owner"}},
		ManagedFields:   []metav1.ManagedFieldsEntry{entry(5, renewal), entry(9, `{"f:metadata":{}}`), entry(3, renewal), {FieldsV1: metav1.NewFieldsV1(renewal)}},
	}
	spec := coordinationv1.LeaseSpec{
		HolderIdentity: new("holder"), LeaseDurationSeconds: new(int32(40)),
		AcquireTime: &metav1.MicroTime{Time: at(2)}, RenewTime: &metav1.MicroTime{Time: at(4).Add(time.Millisecond)},
	}
	for _, lease := range []coordinationv1.Lease{{ObjectMeta: meta, Spec: spec}, {ObjectMeta: meta}, {Spec: spec}} {
		raw, err := lease.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		encoded = append(encoded, raw)
	}
	return encoded
}

// Any Lease that an apiserver could send has the stamp that the generated decoder gives it.
func FuzzStampedLease(f *testing.F) {
	for _, raw := range sampleLeases(f) {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		_ = new(stampedLease).Unmarshal(raw) // it must not panic
		var sent, want coordinationv1.Lease
		if sent.Unmarshal(raw) != nil {
			return
		}
		raw, _ = sent.Marshal()
		var got stampedLease
		if err := got.Unmarshal(raw); err != nil || want.Unmarshal(raw) != nil || got.Stamp != leaseage.StampOf(&want) {
			t.Fatalf("%q: got %+v (%v), want %+v", raw, got.Stamp, err, leaseage.StampOf(&want))
		}
	})
}

// A Lease that is cut off must not pass for one that was never renewed.
func TestAStampIsRefusedWhereItsLeaseIs(t *testing.T) {
	raw := sampleLeases(t)[0]
	for end := range raw {
		got, want := new(stampedLease).Unmarshal(raw[:end]), new(coordinationv1.Lease).Unmarshal(raw[:end])
		if (got == nil) != (want == nil) {
			t.Errorf("the first %d bytes: got %v, want %v", end, got, want)
		}
	}
}
