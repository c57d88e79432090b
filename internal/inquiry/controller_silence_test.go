package inquiry

import (
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

func TestADoubtLastsUntilTheCountsStandStill(t *testing.T) {
	denied := func(n float64) *counters {
		return &counters{deniedLeaseWrites: n, denials: map[denier]float64{{policy: "p"}: n}}
	}
	failed, throttled := &counters{failedLeaseWrites: 3, failedCalls: 3}, &counters{throttledLeases: 3}
	oneSilent := roll{leaders: {count: 2, overdue: 1}}
	for name, test := range map[string]struct {
		seconds int32
		// The looks are 50 s apart, and want has a ? for each that leaves a doubt.
		looks []watch
		want  string
	}{
		"nothing was ever refused":     {60, []watch{{total: &counters{}}}, "."},
		"no metrics are granted":       {60, []watch{{}}, "."},
		"an old refusal":               {60, []watch{{total: denied(1)}, {total: denied(1)}, {total: denied(1)}}, "??."},
		"one between two looks":        {15, []watch{{total: denied(1)}, {total: denied(2)}, {total: denied(2)}}, "??."},
		"one during a look":            {15, []watch{{total: denied(1)}, {total: denied(1), during: denied(1)}}, "??"},
		"a Lease that lasts an hour":   {3600, []watch{{total: denied(1)}, {total: denied(1)}, {total: denied(1)}, {total: denied(1)}}, "???."},
		"only our dry runs are denied": {60, []watch{{total: &counters{denials: denied(4).denials}}}, "."},
		"metrics that stay lost":       {60, []watch{{uncounted: true}, {uncounted: true}}, "?."},
		"a dead webhook and an add-on": {60, []watch{{total: failed, ofAddOn: true}}, "?"},
		"or both leaders":              {60, []watch{{total: failed, last: leadersSilent}}, "?"},
		"or only one":                  {60, []watch{{total: failed, last: oneSilent}}, "."},
		"throttling and an add-on":     {60, []watch{{total: throttled, ofAddOn: true}}, "?"},
		"or a leader":                  {60, []watch{{total: throttled, last: oneSilent}}, "."},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var s silence
				lease, got := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{LeaseDurationSeconds: &test.seconds}}, ""
				for _, w := range test.looks {
					got += map[bool]string{true: ".", false: "?"}[s.doubt(&w, lease, time.Now()) == ""]
					time.Sleep(50 * time.Second)
				}
				if got != test.want {
					t.Errorf("got %s, want %s", got, test.want)
				}
			})
		})
	}
}
