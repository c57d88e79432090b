package inquiry

import (
	"fmt"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/evidence"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// suspectsStalls goes by the metrics or, without them, by controllers that fell silent together.
func (w *watch) suspectsStalls() bool {
	if w.total == nil {
		return w.first[leaders].overdue > 1
	}
	return w.worthAWait(w.history().slowLeaseRequests, w.history().leaseRequests)
}

func (w *watch) sawStall() bool {
	return w.stalled > 0 || w.rise().slowLeaseRequests > 0 || w.recent != nil && w.recent.slowLeaseRequests > 0
}

// nearlyAll is the share of failed writes that stands for all. The apiserver reads its counters one after another,
// so while writes go on, the counts of writes and of failures are of different moments.
const nearlyAll = 0.75

func (w *watch) writesFail() bool {
	return w.rise().failedWrites > 0 && w.rise().failedWrites >= nearlyAll*w.rise().writes
}

func (w *watch) judgeStorage(v *verdict) {
	etcd := evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Etcd}, Reason: probe.ReasonEtcdRefusesWrites, Stops: evidence.Writes,
		Summary: "etcd refuses writes, though it serves reads", Look: evidence.EtcdStatus,
	}
	const quota = "it does that when it is over its space quota; dry runs pass, since they store nothing"
	rise, nothingStored := w.rise(), !w.stored && !w.anyRenewed()
	// Between two renewals, all that is sent may be one client's object that is too large, or those of clients that hang up.
	renewalMissed := w.last[apiservers].silent() || w.lasted >= LongestWatch || !w.anyHolders() && rise.failedWrites > 1
	refused := nothingStored && w.writesFail() && renewalMissed
	allSilent := nothingStored && w.last[apiservers].silent() && w.lasted >= LongestWatch && v.state() != probe.Black
	silence := fmt.Sprintf("no Lease is being renewed, and the apiserver's own has not been for %s", w.last[apiservers].youngest.Round(time.Second))

	switch {
	case w.sawStall() || w.stalledLately && !refused:
		etcd.Reason, etcd.Summary, etcd.Details = probe.ReasonEtcdSlow, "etcd stalls", []string{w.describeStall()}
		etcd.Degraded = w.stalled < leaseTimeout && (w.stopped()&evidence.LeaderLeases == 0 || !w.sawStall())
		etcd.Consequence = "controllers that miss their renewals exit; look at etcd's disks and its leader elections"
	case refused:
		etcd.Details = []string{fmt.Sprintf("%.0f writes failed while we watched (etcd_request_errors_total), and no Lease was renewed", rise.failedWrites), quota}
		if rise.databaseBytes > 0 {
			etcd.Details[0] += fmt.Sprintf("; its database has %.0f MiB", rise.databaseBytes/(1<<20))
		}
	case allSilent && w.during == nil && w.trials[apiservers].passed:
		etcd.Summary, etcd.Details = "etcd seems to refuse writes, though it serves reads", []string{silence, quota}
	case allSilent:
		etcd = evidence.Fault{
			Subject: evidence.Subject{Kind: evidence.Renewal, Name: "kube-system"}, Reason: probe.ReasonRenewalFailed,
			Summary: "nobody's Lease is being renewed, so etcd or admission refuses writes", Details: []string{silence},
			Stops: evidence.LeaderLeases | evidence.NodeLeases, Needs: evidence.Writes | evidence.LeaderLeases,
		}
	default:
		if slow := w.history().slowLeaseRequests; slow > 0 && w.stopped() != 0 {
			v.warnings = append(v.warnings, fmt.Sprintf("etcd has taken over %s s for %.0f requests since the apiserver started", slowBucket, slow))
		}
		return
	}
	v.faults = append(v.faults, etcd)
}

func (w *watch) describeStall() string {
	switch {
	case w.stalled > 0:
		return fmt.Sprintf("a read took %s, while requests that need no etcd were answered at once", w.stalled.Round(100*time.Millisecond))
	case w.sawStall():
		return fmt.Sprintf("requests for one Lease took over %s s (etcd_request_duration_seconds)", slowBucket)
	}
	return "it answers now, but has stalled in the last two minutes"
}
