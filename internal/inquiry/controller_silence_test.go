package inquiry

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func rollOf(servers, silentLeaders int) roll {
	return roll{leaders: {count: 2, overdue: silentLeaders}, apiservers: {count: servers}}
}

func TestWhatLeavesADoubt(t *testing.T) {
	quiet, denied := &counters{}, trial{denied: true, denier: denier{webhook: "guard"}}
	for name, test := range map[string]struct {
		watch     watch
		tried     trial
		want      string
		elsewhere bool
	}{
		"one apiserver that refuses nothing":   {watch: watch{total: quiet, last: rollOf(1, 1)}},
		"even if both leaders are silent":      {watch: watch{total: quiet, last: rollOf(1, 2)}},
		"or a policy admits only the holder":   {watch: watch{total: &counters{denials: map[denier]float64{denied.denier: 4}}, last: rollOf(1, 1)}, tried: denied},
		"no grant for the metrics":             {watch: watch{last: rollOf(1, 1)}, tried: trial{passed: true}, want: "grant get /metrics"},
		"a lost request for them":              {watch: watch{total: quiet, uncounted: true, last: rollOf(1, 1)}, want: "could not be read"},
		"denied renewals":                      {watch: watch{total: &counters{deniedLeaseWrites: 1}, last: rollOf(1, 1)}, want: "has refused"},
		"failed ones, and one leader silent":   {watch: watch{total: &counters{failedLeaseWrites: 1}, last: rollOf(1, 1)}, want: "has refused"},
		"throttled ones":                       {watch: watch{total: &counters{throttledLeases: 1}, last: rollOf(3, 1)}, want: "has refused"},
		"an expired certificate":               {watch: watch{total: quiet, during: &counters{expired: 1}, last: rollOf(1, 1)}, want: "expired"},
		"three apiservers":                     {watch: watch{total: quiet, last: rollOf(3, 1)}, want: "one of 3", elsewhere: true},
		"three, and our dry run is denied":     {watch: watch{total: quiet, last: rollOf(3, 1)}, tried: denied, want: "guard denies"},
		"apiservers that we may not enumerate": {watch: watch{total: quiet, last: rollOf(0, 1)}, want: "list on Leases", elsewhere: true},
	} {
		t.Run(name, func(t *testing.T) {
			var s silence
			now := time.Now()
			lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("host_1"), RenewTime: new(metav1.NowMicro())}}
			s.noteRefusals(test.watch.total, now)
			got := s.doubt(&test.watch, lease, test.tried, now)
			if (got.Why == "") != (test.want == "") || !strings.Contains(got.Why, test.want) || got.OnlyOtherAPIServers != test.elsewhere {
				t.Errorf("doubt = %+v, want %q, only of other apiservers: %t", got, test.want, test.elsewhere)
			}
		})
	}
}

func TestADoubtLastsUntilTheCountsStandStill(t *testing.T) {
	refused := func(n float64) watch { return watch{total: &counters{failedLeaseWrites: n}, last: rollOf(1, 1)} }
	rising, bothSilent := refused(1), refused(1)
	rising.during, bothSilent.last = rising.total, rollOf(1, 2)
	for name, test := range map[string]struct {
		leaseSeconds int32
		// The looks are 50 s apart, and want has a ? for each that leaves a doubt.
		looks []watch
		want  string
	}{
		"an old refusal":             {60, []watch{refused(1), refused(1), refused(1)}, "??."},
		"one between two looks":      {15, []watch{refused(1), refused(2), refused(2)}, "??."},
		"one during a look":          {15, []watch{refused(1), rising}, "??"},
		"a Lease that lasts an hour": {3600, []watch{refused(1), refused(1), refused(1), refused(1)}, "???."},
		"until one leader is back":   {15, []watch{bothSilent, bothSilent, bothSilent, refused(1)}, "???."},
	} {
		t.Run(name, func(t *testing.T) {
			var s silence
			lease, now, got := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{LeaseDurationSeconds: &test.leaseSeconds}}, time.Now(), ""
			for _, w := range test.looks {
				s.noteRefusals(w.total, now)
				got += map[bool]string{true: ".", false: "?"}[s.doubt(&w, lease, trial{}, now).Why == ""]
				now = now.Add(50 * time.Second)
			}
			if got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}
