package leaseage

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
)

const threshold = 30 * time.Second

var start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// clocks says how far the holder's and the apiserver's clocks are ahead of ours.
type clocks struct {
	holder, apiserver time.Duration
	noManagedFields   bool
}

// read returns what a read at one true time says of a Lease that was renewed at another.
func (c clocks) read(at, renewed time.Duration) Read {
	stamp := Stamp{Name: "node", Renewed: start.Add(renewed + c.holder)}
	if !c.noManagedFields {
		stamp.Written = start.Add(renewed + c.apiserver).Truncate(time.Second)
	}
	return Read{
		Sent: start.Add(at), Received: start.Add(at + 10*time.Millisecond),
		Date: start.Add(at + c.apiserver).Truncate(time.Second), Stamps: []Stamp{stamp},
	}
}

func TestSilenceIsFoundOnTimeWhateverTheClocks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		millis := func(name string, low, high int) time.Duration {
			return time.Duration(rapid.IntRange(low, high).Draw(t, name)) * time.Millisecond
		}
		c := clocks{holder: millis("holder", -200_000, 200_000), apiserver: millis("apiserver", -200_000, 200_000)}
		last := millis("last renewal", 0, 20_000)
		tracker := Tracker{Threshold: threshold}
		tracker.Observe(c.read(-time.Second, -5*time.Second))
		tracker.Observe(c.read(20*time.Second, last))

		late := tracker.Ages()["node"].SilentAt.Sub(start.Add(last + threshold))
		// Clocks less than a second apart cannot be told from clocks that agree.
		if late < -2*time.Second || late > 2100*time.Millisecond {
			t.Fatalf("silence is found %s after the threshold", late)
		}
		if c.apiserver.Abs() > 1100*time.Millisecond && (c.holder-c.apiserver).Abs() > 2*time.Second && late < 0 {
			t.Fatalf("silence is found %s early", -late)
		}
	})
}

func TestStanding(t *testing.T) {
	const s = time.Second
	type look struct{ at, renewed time.Duration }
	for name, tc := range map[string]struct {
		clocks  clocks
		oneRead bool
		excused time.Duration
		reads   []look
		want    Standing
	}{
		"fresh on first sight":                {reads: []look{{0, -3 * s}}, want: Alive},
		"stale on first sight":                {reads: []look{{0, -time.Hour}}, want: Doubtful},
		"stale, and watched for a renewal":    {reads: []look{{0, -time.Hour}, {11 * s, -time.Hour}}, want: Silent},
		"stale, with one read to go by":       {oneRead: true, reads: []look{{0, -time.Hour}}, want: Silent},
		"just under the threshold":            {reads: []look{{0, 0}, {threshold - time.Millisecond, 0}}, want: Alive},
		"at the threshold":                    {reads: []look{{0, 0}, {22 * s, 0}, {threshold, 0}}, want: Silent},
		"first seen overdue at the threshold": {reads: []look{{0, 0}, {threshold, 0}}, want: Doubtful},
		"and given time to retry":             {reads: []look{{0, 0}, {threshold, 0}, {38 * s, 0}}, want: Silent},
		"a fast clock hides nothing":          {clocks: clocks{holder: 2 * time.Minute}, reads: []look{{0, 0}, {22 * s, 0}, {32 * s, 0}}, want: Silent},
		"a slow clock is no outage":           {clocks: clocks{holder: -2 * time.Minute}, reads: []look{{0, 0}, {20 * s, 19 * s}}, want: Alive},
		"renewTime alone proves nothing":      {clocks: clocks{noManagedFields: true}, reads: []look{{0, 0}}, want: Doubtful},
		"a change overrules the timestamps":   {clocks: clocks{holder: -time.Hour, noManagedFields: true}, reads: []look{{0, 0}, {20 * s, 19 * s}, {40 * s, 19 * s}}, want: Alive},
		"fresh, but from before an outage":    {excused: 5 * s, reads: []look{{0, 0}, {6 * s, 0}}, want: Doubtful},
		"stale, but excused":                  {excused: 60 * s, reads: []look{{0, 0}, {60 * s, 0}, {89 * s, 0}}, want: Doubtful},
		"silent for a threshold after that":   {excused: 60 * s, reads: []look{{0, 0}, {60 * s, 0}, {90 * s, 0}}, want: Silent},
		"renewed after an outage":             {excused: 60 * s, reads: []look{{0, 0}, {61 * s, 0}, {64 * s, 63 * s}}, want: Alive},
		"changed, but just before an outage":  {excused: 20 * s, reads: []look{{0, 0}, {21 * s, 9 * s}}, want: Doubtful},
	} {
		t.Run(name, func(t *testing.T) {
			tracker := Tracker{Threshold: threshold, OneRead: tc.oneRead}
			if tc.excused != 0 {
				tracker.Excuse(start.Add(tc.excused))
			}
			for _, r := range tc.reads {
				tracker.Observe(tc.clocks.read(r.at, r.renewed))
			}
			if got := tracker.Ages()["node"].Standing; got != tc.want {
				t.Errorf("standing = %d, want %d", got, tc.want)
			}
		})
	}
}

func TestStampOfUsesOnlyTheWriterOfRenewTime(t *testing.T) {
	entry := func(at time.Time, fields string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Time: &metav1.Time{Time: at}, FieldsV1: metav1.NewFieldsV1(fields)}
	}
	lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: start}}}
	lease.ManagedFields = []metav1.ManagedFieldsEntry{
		entry(start, `{"f:spec":{"f:renewTime":{}}}`),
		entry(start.Add(time.Hour), `{"f:metadata":{"f:labels":{}}}`),
	}
	if got := StampOf(lease).Written; !got.Equal(start) {
		t.Errorf("written at %s, want %s", got, start)
	}
}
