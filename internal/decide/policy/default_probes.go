package policy

import (
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// A default probe runs with settings that nobody chose for this cluster, so these rules make it lenient and cheap.
// They bear on reports and on load, never on a write.

// HasNoSubject reports whether a default probe asks about something that the cluster hides or does not have, as a
// managed control plane may hide its Leases. It is then neither Up nor Unknown, but left out.
func HasNoSubject(p config.Probe, result verdict.Result) bool {
	reason := result.Reason
	if unseen := result.Evidence.Unseen; unseen != nil && result.State == model.Up {
		reason = unseen.Reason
	}
	return p.Default && slices.Contains([]string{model.ReasonLeaseMissing, model.ReasonNoControllers, model.ReasonNothingMatched}, reason)
}

// OnFewNodes reports whether the faults all touch fewer than half of the nodes. Most clusters have a node or two that
// are not ready, and nobody has said how many may be.
func OnFewNodes(faults []evidence.Fault) bool {
	return len(faults) > 0 && !slices.ContainsFunc(faults, func(f evidence.Fault) bool { return !f.FewNodes && !f.Degraded })
}

// Graded returns a probe's faults with those Degraded that would be so by themselves. Otherwise a node that has been
// down for days would page as soon as anything else does.
func Graded(p config.Probe, faults []evidence.Fault) []evidence.Fault {
	if !isTolerant(p) {
		return faults
	}
	faults = slices.Clone(faults)
	for i, f := range faults {
		faults[i].Degraded = f.Degraded || f.FewNodes
	}
	return faults
}

func isTolerant(p config.Probe) bool { return p.Default && (p.Nodes != nil || p.Workloads != nil) }

// rescheduleTime is how long a pod that was evicted or replaced gets to be pulled, started and ready again.
const rescheduleTime = 2 * time.Minute

// Circumstances are what decides whether a Black verdict of a default probe is worth a page.
type Circumstances struct {
	Faults []evidence.Fault
	// Lasted is for how long it has been Black beyond a few nodes. OneRound is set if there is no telling.
	Lasted   time.Duration
	OneRound bool
	// NodesDead is set while many nodes are known to have died, which has a page of its own.
	NodesDead bool
}

// Tolerates reports whether a probe's Black is shown as Degraded, so that it pages nobody.
func Tolerates(p config.Probe, c Circumstances) bool {
	switch {
	case !isTolerant(p):
		return false
	case OnFewNodes(c.Faults):
		return true
	case c.OneRound:
		return false
	}
	return c.NodesDead || p.Workloads != nil && c.Lasted < rescheduleTime
}

const (
	// LongestScan is how long a scan may take, and the longest that its cost puts off the next.
	LongestScan = time.Minute
	// scanPace keeps a scan busy for a tenth of the time at most.
	scanPace = 10
)

// IsScan reports whether a probe is a scan: a default one that lists what a large cluster has thousands of.
func IsScan(p config.Probe) bool {
	return p.Default && (p.Nodes != nil || p.Workloads != nil || p.PendingWork != nil || p.Webhooks != nil)
}

// ScanInterval returns the time from the start of a scan to the next. It grows with the size of the cluster and the
// load on its apiserver, so that the probes which act, and their writes, never wait for one that only reports.
func ScanInterval(p config.Probe, took time.Duration) time.Duration {
	return max(p.Interval, min(scanPace*took, took+LongestScan))
}
