package model

import "slices"

// Protection says whether an outage of a target now would be acted on in time.
type Protection struct {
	Protected bool `json:"protected"`
	// Gaps is empty, but not nil, while the target is protected.
	Gaps []Gap `json:"unprotectedBecause"`
}

// Has reports whether there is a gap with one of the reasons.
func (p Protection) Has(reasons ...GapReason) bool {
	return slices.ContainsFunc(p.Gaps, func(g Gap) bool { return slices.Contains(reasons, g.Reason) })
}

// A Gap is one reason why a target is not protected.
type Gap struct {
	Reason  GapReason `json:"reason"`
	Message string    `json:"message"`
}

// A GapReason is a stable code, listed in docs/reference/metrics.md.
type GapReason string

// The reasons.
const (
	GapWatchOnly        GapReason = "WatchOnly"
	GapDryRun           GapReason = "DryRun"
	GapPaused           GapReason = "Paused"
	GapUnchecked        GapReason = "Unchecked"
	GapCannotAct        GapReason = "CannotAct"
	GapBlind            GapReason = "Blind"
	GapReleased         GapReason = "Released"
	GapIgnored          GapReason = "Ignored"
	GapMisplaced        GapReason = "Misplaced"
	GapKeepAliveFailing GapReason = "KeepAliveFailing"
	GapPodsNotKept      GapReason = "PodsNotKept"
	GapHoldTooLate      GapReason = "HoldTooLate"
	GapPeerMissing      GapReason = "PeerMissing"
	GapPeersUnseen      GapReason = "PeersUnseen"
	GapNoDaemon         GapReason = "NoDaemon"
)
