package policy

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

func groupsWith(servers, silentLeaders int) groupsAt {
	return groupsAt{LeaderGroup: {count: 2, overdue: silentLeaders}, APIServerGroup: {count: servers}}
}

func TestWhatLeavesADoubt(t *testing.T) {
	quiet, denied := &Counters{}, DryRenewal{DeniedBy: &Denier{Name: "guard"}}
	for name, test := range map[string]struct {
		seen      searchSummary
		tried     DryRenewal
		want      string
		elsewhere bool
	}{
		"one apiserver that refuses nothing":   {seen: searchSummary{total: quiet, last: groupsWith(1, 1)}},
		"even if both leaders are silent":      {seen: searchSummary{total: quiet, last: groupsWith(1, 2)}},
		"or a policy admits only the holder":   {seen: searchSummary{total: &Counters{Denials: map[string]float64{"guard": 4}}, last: groupsWith(1, 1)}, tried: denied},
		"no grant for the metrics":             {seen: searchSummary{last: groupsWith(1, 1)}, tried: DryRenewal{Passed: true}, want: "grant get /metrics"},
		"a lost request for them":              {seen: searchSummary{total: quiet, countersLost: true, last: groupsWith(1, 1)}, want: "could not be read"},
		"denied renewals":                      {seen: searchSummary{total: &Counters{DeniedLeaseWrites: 1}, last: groupsWith(1, 1)}, want: "has refused"},
		"failed ones, and one leader silent":   {seen: searchSummary{total: &Counters{FailedLeaseWrites: 1}, last: groupsWith(1, 1)}, want: "has refused"},
		"throttled ones":                       {seen: searchSummary{total: &Counters{ThrottledLeases: 1}, last: groupsWith(3, 1)}, want: "has refused"},
		"an expired certificate":               {seen: searchSummary{total: quiet, during: &Counters{Expired: 1}, last: groupsWith(1, 1)}, want: "expired"},
		"three apiservers":                     {seen: searchSummary{total: quiet, last: groupsWith(3, 1)}, want: "one of 3", elsewhere: true},
		"three, and our dry run is denied":     {seen: searchSummary{total: quiet, last: groupsWith(3, 1)}, tried: denied, want: "guard denies"},
		"apiservers that we may not enumerate": {seen: searchSummary{total: quiet, last: groupsWith(0, 1)}, want: "list on Leases", elsewhere: true},
	} {
		t.Run(name, func(t *testing.T) {
			var s ControllerSilence
			now := time.Now()
			lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("host_1"), RenewTime: new(metav1.NowMicro())}}
			got := s.Judge(SilenceLook{Lease: lease, DryRun: test.tried, Others: Explanation{seen: test.seen}, Began: now, Ended: now}).Doubt
			if (got.Why == "") != (test.want == "") || !strings.Contains(got.Why, test.want) || got.OnlyOtherAPIServers != test.elsewhere {
				t.Errorf("doubt = %+v, want %q, only of other apiservers: %t", got, test.want, test.elsewhere)
			}
		})
	}
}

func TestADoubtLastsUntilTheCountsStandStill(t *testing.T) {
	refused := func(n float64) searchSummary {
		return searchSummary{total: &Counters{FailedLeaseWrites: n}, last: groupsWith(1, 1)}
	}
	rising, bothSilent := refused(1), refused(1)
	rising.during, bothSilent.last = rising.total, groupsWith(1, 2)
	for name, test := range map[string]struct {
		leaseSeconds int32
		// The looks are 50 s apart, and want has a ? for each that leaves a doubt.
		looks []searchSummary
		want  string
	}{
		"an old refusal":             {60, []searchSummary{refused(1), refused(1), refused(1)}, "??."},
		"one between two looks":      {15, []searchSummary{refused(1), refused(2), refused(2)}, "??."},
		"one during a look":          {15, []searchSummary{refused(1), rising}, "??"},
		"a Lease that lasts an hour": {3600, []searchSummary{refused(1), refused(1), refused(1), refused(1)}, "???."},
		"until one leader is back":   {15, []searchSummary{bothSilent, bothSilent, bothSilent, refused(1)}, "???."},
	} {
		t.Run(name, func(t *testing.T) {
			var s ControllerSilence
			lease, now, got := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{LeaseDurationSeconds: &test.leaseSeconds}}, time.Now(), ""
			for _, seen := range test.looks {
				ruling := s.Judge(SilenceLook{Lease: lease, Others: Explanation{seen: seen}, Began: now, Ended: now})
				got += map[bool]string{true: ".", false: "?"}[ruling.Doubt.Why == ""]
				now = now.Add(50 * time.Second)
			}
			if got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestAControllerGetsItsTimeAnewWhenASharedCauseEnds(t *testing.T) {
	lookAt := func(first, last groupsAt, faults ...evidence.Fault) SilenceLook {
		return SilenceLook{Lease: &coordinationv1.Lease{}, Others: Explanation{Faults: faults, seen: searchSummary{total: &Counters{}, first: first, last: last}}}
	}
	quiet := lookAt(leadersSilent, leadersSilent)
	etcd := lookAt(leadersSilent, leadersSilent, evidence.Fault{Summary: "etcd stalls"})
	minor := lookAt(leadersSilent, leadersSilent, evidence.Fault{Summary: "a level is full", Degraded: true})
	blocked := SilenceLook{DryRun: DryRenewal{Blocked: "fails at a webhook"}}
	lost, forbidden := SilenceLook{LeaseUnread: &LeaseFailure{}}, SilenceLook{LeaseUnread: &LeaseFailure{Forbidden: true}}
	lostDryRun := quiet
	lostDryRun.DryRun.Lost = &LeaseFailure{}

	for name, test := range map[string]struct {
		looks []SilenceLook
		// want has an S for each look with a shared cause, an E where one has ended, and a dot for neither.
		want string
	}{
		"no cause":                 {[]SilenceLook{quiet, minor}, ".."},
		"a Black fault":            {[]SilenceLook{etcd, etcd, quiet, quiet}, "SSE."},
		"a blocked dry run":        {[]SilenceLook{blocked, quiet, quiet}, "SE."},
		"one lost request":         {[]SilenceLook{lost, quiet, lostDryRun, quiet}, "S.S."},
		"two in a row":             {[]SilenceLook{lost, lostDryRun, quiet}, "SSE"},
		"a missing grant":          {[]SilenceLook{forbidden, forbidden, quiet}, "SS."},
		"a loss after a cause":     {[]SilenceLook{etcd, lost, quiet}, "SSE"},
		"the apiservers come back": {[]SilenceLook{lookAt(allSilent, onlyLeaders), quiet}, "E."},
	} {
		var s ControllerSilence
		got := ""
		for _, look := range test.looks {
			switch ruling := s.Judge(look); {
			case ruling.SharedCause != "":
				got += "S"
			case ruling.CauseEnded:
				got += "E"
			default:
				got += "."
			}
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
