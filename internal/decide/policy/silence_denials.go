package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// awaitsDeniedHolder reports whether a renewal of ours was denied, and it is too soon to tell if the holders' are.
func (s *searchSummary) awaitsDeniedHolder() bool {
	for g := range LeaseGroups {
		if s.dryRuns[g].DeniedBy != nil && !s.renewed(g) && !s.last[g].silent() {
			return true
		}
	}
	return s.own.Denial != nil && s.anyHolders() && !s.renewed(LeaderGroup) && !s.renewed(APIServerGroup)
}

// deniedAndSilent reports whether some group is silent whose renewal was denied to us.
func (s *searchSummary) deniedAndSilent() bool {
	for g := range LeaseGroups {
		if s.dryRuns[g].DeniedBy != nil && s.last[g].silent() && !s.renewed(g) {
			return true
		}
	}
	return false
}

// explainDenials blames a denier only if holders are silent. Many a policy rightly keeps all but the holder off a Lease.
func (s *searchSummary) explainDenials(e *Explanation) {
	blame := func(fault evidence.Fault, stops evidence.Capability) {
		fault.Stops, fault.Blocks = stops, []string{"leases.coordination.k8s.io"}
		if i := slices.IndexFunc(e.Faults, func(f evidence.Fault) bool { return f.Subject == fault.Subject }); i >= 0 {
			e.Faults[i].Stops |= stops
		} else {
			e.Faults = append(e.Faults, fault)
		}
	}
	// If the apiserver denies no real write, the holders do not even ask.
	holdersAsk := s.total == nil || s.rise().DeniedLeaseWrites > 0 || s.recent != nil && s.recent.DeniedLeaseWrites > 0
	deniedSilent := s.deniedAndSilent() && holdersAsk
	for g := range LeaseGroups {
		switch denier := s.dryRuns[g].DeniedBy; {
		case denier == nil || s.renewed(g):
		case deniedSilent:
			blame(denier.Denies(leaseGroupFacts[g].leases), leaseGroupFacts[g].stops)
		case s.last[g].silent():
			e.warnings = append(e.warnings, denier.Denies("our dry run on "+leaseGroupFacts[g].leases).Summary+", but their holders do not seem to ask")
		}
	}
	if s.own.Denial != nil {
		e.OnlyUs = s.renewed(LeaderGroup) || s.renewed(APIServerGroup)
		if !e.OnlyUs && (deniedSilent || !s.anyHolders() || s.lasted >= LongestSearch) {
			blame(*s.own.Denial, evidence.LeaderLeases)
		}
	}

	if len(e.Faults) == 0 && s.stopped() != 0 && s.own.Denial == nil {
		if fault, found := s.countedDenier(); found {
			blame(fault, s.stopped())
		}
	}
}

// countedDenier finds a denier that lets our dry runs pass: the one whose count keeps up with the denied renewals.
func (s *searchSummary) countedDenier() (fault evidence.Fault, found bool) {
	rise := s.rise()
	var suspects []string
	for name, denials := range rise.Denials {
		if 2*denials >= rise.DeniedLeaseWrites {
			suspects = append(suspects, name)
		}
	}
	if rise.DeniedLeaseWrites == 0 || len(suspects) == 0 {
		return fault, false
	}
	gap := func(name string) float64 { return math.Abs(rise.Denials[name] - rise.DeniedLeaseWrites) }
	nearest := slices.MinFunc(suspects, func(a, b string) int { return cmp.Or(cmp.Compare(gap(a), gap(b)), cmp.Compare(a, b)) })
	fault = rise.Deniers[nearest].Denies("the renewals of Leases")
	fault.Details = []string{fmt.Sprintf("while we watched it denied %.0f requests, and %.0f writes of Leases were denied", rise.Denials[nearest], rise.DeniedLeaseWrites)}
	return fault, true
}
