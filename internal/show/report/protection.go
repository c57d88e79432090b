package report

import (
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// GapsToTell leaves out the gaps that every view has other words for, and that of a target which is meant to be only watched.
func (t Target) GapsToTell() (messages []string) {
	for _, gap := range t.Gaps {
		if !slices.Contains([]model.GapReason{model.GapWatchOnly, model.GapCannotAct, model.GapPaused, model.GapMisplaced}, gap.Reason) {
			messages = append(messages, gap.Message)
		}
	}
	return messages
}

// ProtectionSummary says in a few words whether the target is protected. It is empty in the report of an older daemon.
func (t Target) ProtectionSummary() string {
	var reasons []string
	for _, gap := range t.Gaps {
		if !slices.Contains(reasons, string(gap.Reason)) {
			reasons = append(reasons, string(gap.Reason))
		}
	}
	switch {
	case t.Protected:
		return "protected"
	case len(reasons) == 0:
		return ""
	}
	return "not protected (" + strings.Join(reasons, ", ") + ")"
}

// ShownPeers is empty for an instance that is alone.
func (t Target) ShownPeers() []model.Peer {
	if !slices.ContainsFunc(t.Peers, func(p model.Peer) bool { return !p.Self }) {
		return nil
	}
	return t.Peers
}

// DeadNodes returns the probes whose silent nodes would have made Black, had they not been found dead.
func (t Target) DeadNodes() []Probe {
	return slices.DeleteFunc(slices.Clone(t.Probes), func(p Probe) bool {
		return t.Muted || !findings.ManyNodesDead(p.State, p.Reason)
	})
}

// Reasons returns why the target is not protected. An older daemon's report has them in other fields.
func (t Target) Reasons() []model.Gap {
	gaps := slices.Clone(t.Gaps)
	if len(gaps) > 0 {
		return gaps
	}
	if t.Paused != "" {
		gaps = append(gaps, model.Gap{Reason: model.GapPaused, Message: t.Paused})
	}
	for _, why := range t.CannotAct {
		gaps = append(gaps, model.Gap{Reason: model.GapCannotAct, Message: why})
	}
	return gaps
}

// Remarks returns what is worth knowing of a target, but is neither a fault nor a gap in its protection.
func (t rankedTarget) Remarks() (all []notice) {
	if t.KeepAlive != nil && t.KeepAlive.CannotAsk != "" {
		all = append(all, notice{"Cannot ask nodes", t.KeepAlive.CannotAsk + ", so silent nodes are kept only while the probe is Black, dead ones too"})
	}
	if t.PeersUnseen != "" && (len(t.ShownPeers()) > 0 || len(t.Hosts) > 1) && !t.Has(model.GapPeersUnseen) {
		all = append(all, notice{"Peers unseen", t.PeersUnseen})
	}
	for _, p := range t.Probes {
		for _, warning := range p.Warnings {
			all = append(all, notice{"Warning", p.Name + ": " + warning})
		}
	}
	return all
}

// A sharedGap is one reason why some of several targets are not protected.
type sharedGap struct {
	// Gap is that of the first of them.
	model.Gap
	Targets []string
}

// Who names the first target, and counts the others.
func (g sharedGap) Who() string { return evidence.List(g.Targets, 1) }

func sharedGaps(targets []rankedTarget) (shared []sharedGap) {
	for _, t := range targets {
		for _, gap := range t.Reasons() {
			i := slices.IndexFunc(shared, func(g sharedGap) bool { return g.Reason == gap.Reason })
			if i < 0 {
				i, shared = len(shared), append(shared, sharedGap{Gap: gap})
			}
			if names := shared[i].Targets; len(names) == 0 || names[len(names)-1] != t.Name {
				shared[i].Targets = append(names, t.Name)
			}
		}
	}
	return shared
}
