package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

type groupsAt = [LeaseGroups]LeaseHolders

func policyNamed(name string) Denier {
	return Denier{Name: name, Fault: evidence.Fault{Subject: evidence.Subject{Kind: evidence.Policy, Name: name}, Reason: model.ReasonRenewalDenied}}
}

var (
	groupRenewing = LeaseHolders{count: 2, renewTimes: "then"}
	groupRenewed  = LeaseHolders{count: 2, renewTimes: "now"}
	groupOverdue  = LeaseHolders{count: 2, overdue: 2, renewTimes: "then"}

	allWell       = groupsAt{LeaderGroup: groupRenewing, KubeletGroup: groupRenewing, APIServerGroup: groupRenewing}
	allRenewed    = groupsAt{LeaderGroup: groupRenewed, KubeletGroup: groupRenewed, APIServerGroup: groupRenewed}
	allSilent     = groupsAt{LeaderGroup: groupOverdue, KubeletGroup: groupOverdue, APIServerGroup: groupOverdue}
	leadersSilent = groupsAt{LeaderGroup: groupOverdue, KubeletGroup: groupRenewing, APIServerGroup: groupRenewing}
	onlyLeaders   = groupsAt{LeaderGroup: groupOverdue, KubeletGroup: groupRenewed, APIServerGroup: groupRenewed}
)

func rejecting(name, schema string, n float64) *Counters {
	return &Counters{Levels: map[string]PriorityLevel{name: {Dispatched: 1000, Rejected: map[string]float64{schema: n}}}}
}

func TestWhatASearchShows(t *testing.T) {
	none, throttled := &Counters{}, &Counters{ThrottledLeases: 2}
	denied := [LeaseGroups]DryRenewal{LeaderGroup: {DeniedBy: new(policyNamed("p"))}}
	passed := [LeaseGroups]DryRenewal{APIServerGroup: {Passed: true}}
	for name, test := range map[string]struct {
		seen searchSummary
		// want has each fault's subject, after a ~ if it is Degraded. A ? is a question that is still open.
		want string
	}{
		"healthy":             {searchSummary{first: allWell, last: allWell, total: none}, ""},
		"healthy, no metrics": {searchSummary{first: allWell, last: allWell}, ""},
		"nothing may be read": {searchSummary{}, ""},
		"a long life has a little of everything": {searchSummary{oneLook: true, first: allWell, last: allWell, total: &Counters{
			Writes: 1e6, FailedWrites: 50, LeaseRequests: 1e6, SlowLeaseRequests: 9, Certificates: 1e6, Expired: 3, Levels: rejecting("workload-low", "service-accounts", 1).Levels,
		}}, ""},
		"a dead controller": {searchSummary{oneLook: true, first: leadersSilent, last: leadersSilent, total: none}, ""},

		"writes have failed":           {searchSummary{first: allWell, last: allWell, total: &Counters{Writes: 100, FailedWrites: 5}}, "?"},
		"and no longer do":             {searchSummary{first: allWell, last: allRenewed, total: &Counters{Writes: 100, FailedWrites: 5}}, ""},
		"and one client hangs up":      {searchSummary{first: allWell, last: allWell, total: &Counters{Writes: 100, FailedWrites: 5}, during: &Counters{Writes: 1, FailedWrites: 1}}, "?"},
		"or sends too large an object": {searchSummary{first: allWell, last: allWell, total: none, during: &Counters{Writes: 3, FailedWrites: 3}}, "?"},
		"beside a wedged controller":   {searchSummary{first: leadersSilent, last: leadersSilent, total: none, during: &Counters{Writes: 3, FailedWrites: 3}}, "?"},
		"and all fail for long":        {searchSummary{first: allWell, last: allWell, lasted: LongestSearch, total: none, during: &Counters{Writes: 3, FailedWrites: 3}}, "etcd"},
		"or while all are silent":      {searchSummary{first: allSilent, last: allSilent, total: none, during: &Counters{Writes: 3, FailedWrites: 3}}, "etcd"},
		"or no Lease may be read":      {searchSummary{total: none, during: &Counters{Writes: 3, FailedWrites: 3}}, "etcd"},
		"though one is counted late":   {searchSummary{first: allSilent, last: allSilent, total: none, during: &Counters{Writes: 5, FailedWrites: 4}}, "etcd"},
		"or early":                     {searchSummary{first: allSilent, last: allSilent, total: none, during: &Counters{Writes: 4, FailedWrites: 5}}, "etcd"},
		"or etcd has stalled lately":   {searchSummary{first: allSilent, last: allSilent, total: none, during: &Counters{Writes: 3, FailedWrites: 3}, stalledLately: true}, "etcd"},
		"but half are stored":          {searchSummary{first: allSilent, last: allSilent, total: none, during: &Counters{Writes: 8, FailedWrites: 4}}, "?"},
		"but a Lease is renewed":       {searchSummary{first: allSilent, last: allRenewed, total: none, during: &Counters{Writes: 9, FailedWrites: 8}}, ""},
		"but ours is stored":           {searchSummary{first: allSilent, last: allSilent, own: OwnRenewal{Stored: true}, total: none, during: &Counters{Writes: 3, FailedWrites: 3}}, ""},
		"all silent":                   {searchSummary{first: allSilent, last: allSilent, dryRuns: passed}, "?"},
		"and they stay so":             {searchSummary{first: allSilent, last: allSilent, dryRuns: passed, lasted: LongestSearch}, "etcd"},
		"and we may not try":           {searchSummary{first: allSilent, last: allSilent, lasted: LongestSearch}, "lease-renewal kube-system"},
		"and etcd is never reached":    {searchSummary{first: allSilent, last: allSilent, dryRuns: passed, lasted: LongestSearch, total: none, during: none}, "lease-renewal kube-system"},

		"a stall since the last look": {searchSummary{first: allWell, last: allWell, total: none, recent: &Counters{SlowLeaseRequests: 1}}, "~etcd"},
		"that cost a leader":          {searchSummary{first: leadersSilent, last: leadersSilent, total: none, recent: &Counters{SlowLeaseRequests: 1}}, "etcd"},
		"a stall long ago":            {searchSummary{oneLook: true, first: leadersSilent, last: onlyLeaders, lasted: LongestSearch, total: &Counters{SlowLeaseRequests: 1}}, ""},
		"a read of ours stalls":       {searchSummary{stalled: 6 * time.Second}, "etcd"},

		"a level has rejected":               {searchSummary{first: allWell, last: allWell, total: rejecting("l", "s", 50)}, "?"},
		"and has stopped":                    {searchSummary{first: allWell, last: allWell, total: rejecting("l", "s", 50), during: none}, ""},
		"and goes on":                        {searchSummary{first: allWell, last: allWell, total: rejecting("l", "s", 50), during: rejecting("l", "s", 5)}, "~PriorityLevelConfiguration l"},
		"and leaders are starved":            {searchSummary{first: leadersSilent, last: leadersSilent, total: none, recent: throttled, during: rejecting("l", "s", 5)}, "PriorityLevelConfiguration l"},
		"or silent, and have yet to ask":     {searchSummary{first: leadersSilent, last: leadersSilent, total: none, during: rejecting("l", "s", 5)}, "~PriorityLevelConfiguration l, ?"},
		"and last did long ago":              {searchSummary{first: leadersSilent, last: leadersSilent, lasted: LongestSearch, total: throttled, during: rejecting("l", "s", 5)}, "~PriorityLevelConfiguration l"},
		"but it does not carry their Leases": {searchSummary{first: leadersSilent, last: leadersSilent, total: none, recent: throttled, during: rejecting("workload-low", "service-accounts", 5)}, "~PriorityLevelConfiguration workload-low"},
		"unless they are an add-on's":        {searchSummary{ofAddOn: true, first: leadersSilent, last: leadersSilent, total: none, recent: throttled, during: rejecting("workload-low", "service-accounts", 5)}, "PriorityLevelConfiguration workload-low"},

		"our dry run is denied":          {searchSummary{first: allWell, last: allWell, total: none, dryRuns: denied}, "?"},
		"and the holders pass":           {searchSummary{first: allWell, last: allRenewed, total: none, dryRuns: denied}, ""},
		"and the holders are dead":       {searchSummary{first: leadersSilent, last: onlyLeaders, total: none, during: none, dryRuns: denied}, ""},
		"and the holders are denied too": {searchSummary{first: leadersSilent, last: onlyLeaders, total: none, during: &Counters{DeniedLeaseWrites: 2}, dryRuns: denied}, "ValidatingAdmissionPolicy p"},
		"a policy denies something else": {searchSummary{first: leadersSilent, last: onlyLeaders, total: none, during: &Counters{Denials: map[string]float64{"p": 9}}}, ""},
		"two policies deny": {searchSummary{first: leadersSilent, last: onlyLeaders, total: none, during: &Counters{
			DeniedLeaseWrites: 4, Denials: map[string]float64{"busy": 90, "leases": 4},
			Deniers: map[string]Denier{"busy": policyNamed("busy"), "leases": policyNamed("leases")},
		}}, "ValidatingAdmissionPolicy leases"},

		"a stray client's certificate has expired": {searchSummary{first: allWell, last: allWell, total: none, during: &Counters{Expired: 1}}, ""},
		"or perhaps a leader's":                    {searchSummary{first: leadersSilent, last: onlyLeaders, total: none, during: &Counters{Expired: 1}}, "~client-certificate"},
	} {
		if got := outline(test.seen.explain()); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func outline(e Explanation) string {
	var parts []string
	for _, f := range e.Faults {
		parts = append(parts, fmt.Sprint(map[bool]string{true: "~"}[f.Degraded], f.Subject))
	}
	if !e.Conclusive {
		parts = append(parts, "?")
	}
	return strings.Join(parts, ", ")
}

func sampleAt(second int, groups groupsAt, counters *Counters) Sample {
	return Sample{At: time.Date(2000, 1, 1, 0, 0, second, 0, time.UTC), Leases: LeaseSample{Groups: groups}, Counters: counters}
}

func TestExplainSilence(t *testing.T) {
	failing := func(n float64) *Counters { return &Counters{Writes: 100 + n, FailedWrites: n} }
	slow := func(n float64) *Counters { return &Counters{LeaseRequests: 1e6, SlowLeaseRequests: n} }
	searchOf := func(samples ...Sample) Search { return Search{Samples: samples} }
	lost, stalled := sampleAt(1, groupsAt{}, nil), sampleAt(7, allWell, nil)
	lost.Leases.Failed, stalled.Leases.Stalled = &LeaseFailure{Transient: true}, 6*time.Second
	starving := []Sample{sampleAt(0, allWell, &Counters{}), sampleAt(2, allWell, rejecting("workload-low", "service-accounts", 5))}
	starving[1].Counters.ThrottledLeases = 1

	for name, test := range map[string]struct {
		// Each search starts with the memory of the one before, and want is the outline of the last.
		searches []Search
		want     string
	}{
		"one sample settles a healthy cluster": {[]Search{searchOf(sampleAt(0, allWell, failing(0)))}, ""},
		"unless our own renewal is pending":    {[]Search{{Samples: []Sample{sampleAt(0, allWell, nil)}, Own: OwnRenewal{Pending: true}}}, "?"},
		"a count alone is no fault":            {[]Search{searchOf(sampleAt(0, allSilent, failing(9)), sampleAt(1, allSilent, nil))}, "?"},
		"a rise is":                            {[]Search{searchOf(sampleAt(0, allSilent, failing(9)), sampleAt(1, allSilent, failing(12)), sampleAt(2, allSilent, nil))}, "etcd"},
		"but not across two apiservers":        {[]Search{searchOf(sampleAt(0, allSilent, failing(9)), sampleAt(1, allSilent, &Counters{Started: 1, Writes: 112, FailedWrites: 12}))}, "?"},
		"a renewal ends the search":            {[]Search{searchOf(sampleAt(0, allSilent, failing(9)), sampleAt(1, allRenewed, nil))}, ""},
		"so does a read that fails":            {[]Search{searchOf(sampleAt(0, allSilent, nil), lost)}, ""},
		"which is not taken for a renewal":     {[]Search{searchOf(sampleAt(0, allSilent, failing(9)), sampleAt(1, allSilent, failing(12)), lost)}, "etcd"},
		"so does a cause that ours names":      {[]Search{{Samples: []Sample{sampleAt(0, allSilent, nil)}, Own: OwnRenewal{Decisive: true}}}, ""},
		"silence for a whole search":           {[]Search{searchOf(sampleAt(0, allSilent, nil), sampleAt(15, allSilent, nil))}, "lease-renewal kube-system"},
		"a stall in mid-search":                {[]Search{searchOf(sampleAt(0, allWell, nil), stalled, sampleAt(8, allRenewed, nil))}, "etcd"},
		"a stall between two searches":         {[]Search{searchOf(sampleAt(0, allWell, slow(0))), searchOf(sampleAt(10, allWell, slow(1)))}, "~etcd"},
		"explains a leader's silence":          {[]Search{searchOf(stalled), searchOf(sampleAt(20, leadersSilent, slow(1)))}, "~etcd"},
		"but not for long":                     {[]Search{searchOf(stalled), searchOf(sampleAt(40, leadersSilent, slow(1)))}, ""},
		"a full level, and leaders renew":      {[]Search{{Samples: starving}}, "~PriorityLevelConfiguration workload-low"},
		"but an add-on does not":               {[]Search{{Samples: starving, AddOn: &coordinationv1.Lease{}}}, "PriorityLevelConfiguration workload-low"},
	} {
		var e Explanation
		for _, search := range test.searches {
			e = ExplainSilence(search, e.Memory)
		}
		if got := outline(e); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestALookIsSkippedOnlyWhileNothingIsNew(t *testing.T) {
	quiet := []Sample{sampleAt(10, allRenewed, nil)}
	for name, test := range map[string]struct {
		search  Search
		skipped int
		want    bool
	}{
		"all is well":         {search: Search{Samples: quiet}, want: true},
		"the sixth look":      {search: Search{Samples: quiet}, skipped: 5},
		"a minute later":      {search: Search{Samples: []Sample{sampleAt(60, allRenewed, nil)}}},
		"a leader is overdue": {search: Search{Samples: []Sample{sampleAt(10, onlyLeaders, nil)}}},
		"our renewal is slow": {search: Search{Samples: quiet, Own: OwnRenewal{Pending: true}}},
		"or has failed":       {search: Search{Samples: quiet, Own: OwnRenewal{Failed: true}}},
		"the only look":       {search: Search{Samples: quiet, OneLook: true}},
	} {
		memory := ExplainSilence(Search{Samples: []Sample{sampleAt(0, allWell, &Counters{})}}, SearchMemory{}).Memory
		for range test.skipped {
			memory.NoteSkipped()
		}
		if got := memory.MaySkip(test.search); got != test.want {
			t.Errorf("%s: MaySkip = %t", name, got)
		}
	}
}

func TestCountsOfAnotherProcessAreNotCompared(t *testing.T) {
	before, after := &Counters{Started: 1, FailedWrites: 2}, &Counters{Started: 1, FailedWrites: 5}
	if got := after.since(before).FailedWrites; got != 3 {
		t.Errorf("the rise is %v, want 3", got)
	}
	if after.Started = 2; after.since(before) != nil {
		t.Error("another apiserver's counts were subtracted")
	}
}
