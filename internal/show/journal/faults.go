package journal

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/internal/show/history"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// This file tells the history what is wrong, and how far it goes.

// mostFaults bounds an entry, which is kept in memory and on disk.
const mostFaults = 8

// Onset returns how the target's newest open incident began, for the record of a hold.
func (j *Journal) Onset() model.Onset { return j.History.Onset(j.Target) }

// hasSpread reports whether more nodes are silent than at any time since the probe turned Black.
func (j *Journal) hasSpread(v verdict.Verdict) bool {
	if v.State.Working() {
		delete(j.mostSilent, v.Name)
	}
	if v.State != model.Black || v.SilentFraction <= j.mostSilent[v.Name] {
		return false
	}
	if j.mostSilent == nil {
		j.mostSilent = map[string]float64{}
	}
	j.mostSilent[v.Name] = v.SilentFraction
	return true
}

func (j *Journal) recordProbe(v verdict.Verdict) {
	entry := history.Entry{Time: time.Now(), Kind: history.Probe, Name: v.Name, State: v.State.String(), Reason: v.Reason, Message: v.Message}
	switch {
	case findings.IsOutage(v.State, v.Reason):
		probes := j.Probes()
		entry.Effect, entry.Began, entry.Faults = history.Opens, v.SilentSince, j.faultsOf(slices.Clone(probes), j.installation.Hosts)
		for _, f := range j.faultsOf(slices.DeleteFunc(slices.Clone(probes), func(p report.Probe) bool { return p.Name != v.Name }), nil) {
			entry.Own = append(entry.Own, f.ID)
		}
		if len(entry.Faults) > 0 {
			entry.Cause = entry.Faults[0].Summary
		}
	case v.State.Working():
		entry.Effect = history.Clears
	}
	j.History.Record(j.Target, entry)
}

// Installation takes what is known of the other instances and of the control-plane hosts.
func (j *Journal) Installation(view model.Installation) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.installation = view
	lost, gist := j.faultsOf(nil, view.Hosts), "none"
	if len(lost) > 0 {
		gist = lost[0].ID
	}
	if !view.HostsListed || !j.lostHosts.News("", gist) {
		return
	}
	entry := history.Entry{Time: time.Now(), Kind: history.Hosts, Name: findings.KindHosts}
	if len(lost) == 0 {
		entry.Effect, entry.State, entry.Message = history.Clears, model.Up.String(), "no control-plane host is known to be lost"
	} else {
		entry.Effect, entry.State, entry.Reason = history.Opens, model.Black.String(), findings.ReasonHostDown
		entry.Message, entry.Faults, entry.Own, entry.Began = lost[0].Summary, lost, []string{lost[0].ID}, entry.Time
		for _, host := range view.Hosts {
			if !host.DownSince.IsZero() && host.DownSince.Before(entry.Began) {
				entry.Began = host.DownSince
			}
		}
	}
	j.History.Record(j.Target, entry)
}

// faultsOf returns each root cause that begins an incident, followed by its effects. What we have stopped on purpose is none.
func (j *Journal) faultsOf(probes []report.Probe, hosts []model.ControlPlaneHost) (faults []model.Fault) {
	t := report.Target{Probes: probes, Installation: model.Installation{Hosts: hosts}}
	for _, name := range slices.Sorted(maps.Keys(j.Controllers)) {
		d := report.Dependent{Name: name, Controller: j.Controllers[name], HeldOn: j.installation.OtherHolders(name)}
		if _, held := j.holds[name]; held {
			d.State = string(scaler.Held)
		}
		t.Dependents = append(t.Dependents, d)
	}
	t.Diagnose()
	for _, root := range t.Findings {
		// A hold is given no cause here, so it is a root, with all that it stops below it.
		if !findings.IsOutage(root.State, root.Reason) || root.Reason == findings.ReasonHeld {
			continue
		}
		for f := range root.All() {
			fault := model.Fault{ID: f.ID, Summary: report.Gist(f.Summary), Extent: float64(len(f.Culprits) + len(f.Blocks))}
			// Only the first few silent nodes are named.
			if i := slices.IndexFunc(probes, func(p report.Probe) bool { return p.Name == f.Probe }); i >= 0 && probes[i].SilentFraction > 0 {
				fault.Extent = probes[i].SilentFraction
			}
			if f.ID != root.ID {
				fault.Root = root.ID
			}
			faults = append(faults, fault)
		}
	}
	return faults[:min(len(faults), mostFaults)]
}

// recordKeptNodes goes by the Leases, so every instance sees the same whichever of them renews.
func (j *Journal) recordKeptNodes(v verdict.Verdict) {
	nodes := model.SumOfZones("", v.Zones)
	switch {
	case len(v.Zones) == 0:
		return
	case nodes.Kept == 0 && (j.mostKept > 0 || !j.sawNodes): // the last process may have left them kept
		j.History.Record(j.Target, keptNodesEntry(history.Clears, "Normal", "no node is kept Ready any more"))
	case nodes.Kept > j.mostKept:
		entry := moreNodesKept(v, nodes)
		j.History.Record(j.Target, entry)
		for _, renewal := range j.earlyRenewals {
			if isOfThisSilence := !renewal.Time.Before(entry.Began); isOfThisSilence {
				j.History.Record(j.Target, renewal)
			}
		}
		j.earlyRenewals = nil
	default:
		return
	}
	j.mostKept, j.sawNodes = nodes.Kept, true
}

func keptNodesEntry(effect history.Effect, state, message string) history.Entry {
	return history.Entry{Time: time.Now(), Kind: history.KeptNodes, Name: string(history.KeptNodes), Effect: effect, State: state, Message: message}
}

func moreNodesKept(v verdict.Verdict, nodes model.ZoneCount) history.Entry {
	entry := keptNodesEntry(history.Opens, "Kept", fmt.Sprintf("%d of %d nodes kept Ready", nodes.Kept, nodes.Nodes()))
	entry.Began = entry.Time
	var names []string
	for _, node := range v.Nodes.Silent {
		if names = append(names, node.Name); node.Lease.Kept && node.SilentSince.Before(entry.Began) {
			entry.Began = node.SilentSince
		}
	}
	// This is the fault that the probe's own finding names, should it turn Black.
	entry.Faults = []model.Fault{{
		ID:      string(evidence.Kubelets) + "/" + v.Name,
		Summary: fmt.Sprintf("%d of %d nodes have stopped renewing their Lease: %s", len(names), nodes.Nodes(), evidence.List(names, 3)),
		Extent:  float64(len(names)) / float64(nodes.Nodes()),
	}}
	entry.Own = []string{entry.Faults[0].ID}
	return entry
}
