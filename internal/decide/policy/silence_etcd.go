package policy

import (
	"fmt"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// suspectsStalls goes by the metrics or, without them, by controllers that fell silent together.
func (s *searchSummary) suspectsStalls() bool {
	if s.total == nil {
		return s.first[LeaderGroup].overdue > 1
	}
	return s.worthAWait(s.history().SlowLeaseRequests, s.history().LeaseRequests)
}

func (s *searchSummary) sawStall() bool {
	return s.stalled > 0 || s.rise().SlowLeaseRequests > 0 || s.recent != nil && s.recent.SlowLeaseRequests > 0
}

// nearlyAll is the share of failed writes that stands for all. The apiserver reads its counters one after another,
// so while writes go on, the counts of writes and of failures are of different moments.
const nearlyAll = 0.75

func (s *searchSummary) writesFail() bool {
	return s.rise().FailedWrites > 0 && s.rise().FailedWrites >= nearlyAll*s.rise().Writes
}

func (s *searchSummary) explainStorage(e *Explanation) {
	etcd := evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Etcd}, Reason: model.ReasonEtcdRefusesWrites, Stops: evidence.Writes,
		Summary: "etcd refuses writes, though it serves reads", Look: evidence.EtcdStatus, Inferred: true,
	}
	const quota = "it does that when it is over its space quota; dry runs pass, since they store nothing"
	rise, nothingStored := s.rise(), s.nothingStored()
	// Between two renewals, all that is sent may be one client's object that is too large, or those of clients that hang up.
	renewalMissed := s.last[APIServerGroup].silent() || s.lasted >= LongestSearch || !s.anyHolders() && rise.FailedWrites > 1
	refused := nothingStored && s.writesFail() && renewalMissed
	allSilent := nothingStored && s.last[APIServerGroup].silent() && s.lasted >= LongestSearch && e.State() != model.Black
	silence := fmt.Sprintf("no Lease is being renewed, and the apiserver's own has not been for %s", s.last[APIServerGroup].youngest.Round(time.Second))

	switch {
	case s.sawStall() || s.stalledLately && !refused:
		etcd.Reason, etcd.Summary, etcd.Details = model.ReasonEtcdSlow, "etcd stalls", []string{s.describeStall()}
		etcd.Degraded = s.stalled < RenewalTimeout && (s.stopped()&evidence.LeaderLeases == 0 || !s.sawStall())
		etcd.Consequence = "controllers that miss their renewals exit; look at etcd's disks and its leader elections"
	case refused:
		etcd.Details = []string{fmt.Sprintf("%.0f writes failed while we watched (etcd_request_errors_total), and no Lease was renewed", rise.FailedWrites), quota}
		if rise.DatabaseBytes > 0 {
			etcd.Details[0] += fmt.Sprintf("; its database has %.0f MiB", rise.DatabaseBytes/(1<<20))
		}
	case allSilent && s.during == nil && s.dryRuns[APIServerGroup].Passed:
		etcd.Summary, etcd.Details = "etcd seems to refuse writes, though it serves reads", []string{silence, quota}
	case allSilent:
		etcd = evidence.Fault{
			Subject: evidence.Subject{Kind: evidence.Renewal, Name: "kube-system"}, Reason: model.ReasonRenewalFailed,
			Summary: "nobody's Lease is being renewed, so etcd or admission refuses writes", Details: []string{silence},
			Stops: evidence.LeaderLeases | evidence.NodeLeases, Needs: evidence.Writes | evidence.LeaderLeases,
		}
	default:
		if slow := s.history().SlowLeaseRequests; slow > 0 && s.stopped() != 0 {
			e.warnings = append(e.warnings, fmt.Sprintf("etcd has taken over %s s for %.0f requests since the apiserver started", SlowBucket, slow))
		}
		return
	}
	e.Faults = append(e.Faults, etcd)
}

func (s *searchSummary) describeStall() string {
	switch {
	case s.stalled > 0:
		return fmt.Sprintf("a read took %s, while requests that need no etcd were answered at once", s.stalled.Round(100*time.Millisecond))
	case s.sawStall():
		return fmt.Sprintf("requests for one Lease took over %s s (etcd_request_duration_seconds)", SlowBucket)
	}
	return "it answers now, but has stalled in the last two minutes"
}
