package inquiry

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

var (
	renewing = holders{count: 2, renewTimes: "then"}
	renewed  = holders{count: 2, renewTimes: "now"}
	overdue  = holders{count: 2, overdue: 2, renewTimes: "then"}

	allWell       = roll{leaders: renewing, kubelets: renewing, apiservers: renewing}
	allRenewed    = roll{leaders: renewed, kubelets: renewed, apiservers: renewed}
	allSilent     = roll{leaders: overdue, kubelets: overdue, apiservers: overdue}
	leadersSilent = roll{leaders: overdue, kubelets: renewing, apiservers: renewing}
	onlyLeaders   = roll{leaders: overdue, kubelets: renewed, apiservers: renewed}
)

func rejecting(name, schema string, n float64) *counters {
	return &counters{levels: map[string]level{name: {dispatched: 1000, rejected: map[string]float64{schema: n}}}}
}

func TestWhatAWatchShows(t *testing.T) {
	none, throttled := &counters{}, &counters{throttledLeases: 2}
	denied := [groups]trial{leaders: {denied: true, denier: denier{policy: "p", binding: "b"}}}
	passed := [groups]trial{apiservers: {passed: true}}
	for name, test := range map[string]struct {
		watch
		// want has each fault's subject, after a ~ if it is Degraded. A ? is a question that is still open.
		want string
	}{
		"healthy":             {watch{first: allWell, last: allWell, total: none}, ""},
		"healthy, no metrics": {watch{first: allWell, last: allWell}, ""},
		"nothing may be read": {watch{}, ""},
		"a long life has a little of everything": {watch{oneLook: true, first: allWell, last: allWell, total: &counters{
			writes: 1e6, failedWrites: 50, leaseRequests: 1e6, slowLeaseRequests: 9, certificates: 1e6, expired: 3, levels: rejecting("workload-low", "service-accounts", 1).levels,
		}}, ""},
		"a dead controller": {watch{oneLook: true, first: leadersSilent, last: leadersSilent, total: none}, ""},

		"writes have failed":           {watch{first: allWell, last: allWell, total: &counters{writes: 100, failedWrites: 5}}, "?"},
		"and no longer do":             {watch{first: allWell, last: allRenewed, total: &counters{writes: 100, failedWrites: 5}}, ""},
		"and one client hangs up":      {watch{first: allWell, last: allWell, total: &counters{writes: 100, failedWrites: 5}, during: &counters{writes: 1, failedWrites: 1}}, "?"},
		"or sends too large an object": {watch{first: allWell, last: allWell, total: none, during: &counters{writes: 3, failedWrites: 3}}, "?"},
		"beside a wedged controller":   {watch{first: leadersSilent, last: leadersSilent, total: none, during: &counters{writes: 3, failedWrites: 3}}, "?"},
		"and all fail for long":        {watch{first: allWell, last: allWell, lasted: LongestWatch, total: none, during: &counters{writes: 3, failedWrites: 3}}, "etcd"},
		"or while all are silent":      {watch{first: allSilent, last: allSilent, total: none, during: &counters{writes: 3, failedWrites: 3}}, "etcd"},
		"or no Lease may be read":      {watch{total: none, during: &counters{writes: 3, failedWrites: 3}}, "etcd"},
		"though one is counted late":   {watch{first: allSilent, last: allSilent, total: none, during: &counters{writes: 5, failedWrites: 4}}, "etcd"},
		"or early":                     {watch{first: allSilent, last: allSilent, total: none, during: &counters{writes: 4, failedWrites: 5}}, "etcd"},
		"or etcd has stalled lately":   {watch{first: allSilent, last: allSilent, total: none, during: &counters{writes: 3, failedWrites: 3}, stalledLately: true}, "etcd"},
		"but half are stored":          {watch{first: allSilent, last: allSilent, total: none, during: &counters{writes: 8, failedWrites: 4}}, "?"},
		"but a Lease is renewed":       {watch{first: allSilent, last: allRenewed, total: none, during: &counters{writes: 9, failedWrites: 8}}, ""},
		"but ours is stored":           {watch{first: allSilent, last: allSilent, stored: true, total: none, during: &counters{writes: 3, failedWrites: 3}}, ""},
		"all silent":                   {watch{first: allSilent, last: allSilent, trials: passed}, "?"},
		"and they stay so":             {watch{first: allSilent, last: allSilent, trials: passed, lasted: LongestWatch}, "etcd"},
		"and we may not try":           {watch{first: allSilent, last: allSilent, lasted: LongestWatch}, "lease-renewal kube-system"},
		"and etcd is never reached":    {watch{first: allSilent, last: allSilent, trials: passed, lasted: LongestWatch, total: none, during: none}, "lease-renewal kube-system"},

		"a stall since the last look": {watch{first: allWell, last: allWell, total: none, recent: &counters{slowLeaseRequests: 1}}, "~etcd"},
		"that cost a leader":          {watch{first: leadersSilent, last: leadersSilent, total: none, recent: &counters{slowLeaseRequests: 1}}, "etcd"},
		"a stall long ago":            {watch{oneLook: true, first: leadersSilent, last: onlyLeaders, lasted: LongestWatch, total: &counters{slowLeaseRequests: 1}}, ""},
		"a read of ours stalls":       {watch{stalled: 6 * time.Second}, "etcd"},

		"a level has rejected":               {watch{first: allWell, last: allWell, total: rejecting("l", "s", 50)}, "?"},
		"and has stopped":                    {watch{first: allWell, last: allWell, total: rejecting("l", "s", 50), during: none}, ""},
		"and goes on":                        {watch{first: allWell, last: allWell, total: rejecting("l", "s", 50), during: rejecting("l", "s", 5)}, "~PriorityLevelConfiguration l"},
		"and leaders are starved":            {watch{first: leadersSilent, last: leadersSilent, total: none, recent: throttled, during: rejecting("l", "s", 5)}, "PriorityLevelConfiguration l"},
		"or silent, and have yet to ask":     {watch{first: leadersSilent, last: leadersSilent, total: none, during: rejecting("l", "s", 5)}, "~PriorityLevelConfiguration l, ?"},
		"and last did long ago":              {watch{first: leadersSilent, last: leadersSilent, lasted: LongestWatch, total: throttled, during: rejecting("l", "s", 5)}, "~PriorityLevelConfiguration l"},
		"but it does not carry their Leases": {watch{first: leadersSilent, last: leadersSilent, total: none, recent: throttled, during: rejecting("workload-low", "service-accounts", 5)}, "~PriorityLevelConfiguration workload-low"},
		"unless they are an add-on's":        {watch{ofAddOn: true, first: leadersSilent, last: leadersSilent, total: none, recent: throttled, during: rejecting("workload-low", "service-accounts", 5)}, "PriorityLevelConfiguration workload-low"},

		"our dry run is denied":          {watch{first: allWell, last: allWell, total: none, trials: denied}, "?"},
		"and the holders pass":           {watch{first: allWell, last: allRenewed, total: none, trials: denied}, ""},
		"and the holders are dead":       {watch{first: leadersSilent, last: onlyLeaders, total: none, during: none, trials: denied}, ""},
		"and the holders are denied too": {watch{first: leadersSilent, last: onlyLeaders, total: none, during: &counters{deniedLeaseWrites: 2}, trials: denied}, "ValidatingAdmissionPolicy p"},
		"a policy denies something else": {watch{first: leadersSilent, last: onlyLeaders, total: none, during: &counters{denials: map[denier]float64{{policy: "p"}: 9}}}, ""},
		"two policies deny": {watch{first: leadersSilent, last: onlyLeaders, total: none, during: &counters{
			deniedLeaseWrites: 4, denials: map[denier]float64{{policy: "busy"}: 90, {policy: "leases"}: 4},
		}}, "ValidatingAdmissionPolicy leases"},

		"a stray client's certificate has expired": {watch{first: allWell, last: allWell, total: none, during: &counters{expired: 1}}, ""},
		"or perhaps a leader's":                    {watch{first: leadersSilent, last: onlyLeaders, total: none, during: &counters{expired: 1}}, "~client-certificate"},
	} {
		var got []string
		for _, f := range test.judge().faults {
			got = append(got, fmt.Sprint(map[bool]string{true: "~"}[f.Degraded], f.Subject))
		}
		if test.open() {
			got = append(got, "?")
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestCountsOfAnotherProcessAreNotCompared(t *testing.T) {
	before, after := &counters{started: 1, failedWrites: 2}, &counters{started: 1, failedWrites: 5}
	if got := after.since(before).failedWrites; got != 3 {
		t.Errorf("the rise is %v, want 3", got)
	}
	if after.started = 2; after.since(before) != nil {
		t.Error("another apiserver's counts were subtracted")
	}
}
