package policy

import (
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// ForeignPatience is how long we must have seen Up before we remove what another instance made.
// That instance may be looking through another apiserver, and be right.
const ForeignPatience = 5 * time.Minute

// BlindMarkLife is how long marks outlast our sight of their cause. After that nobody vouches for what they say.
const BlindMarkLife = time.Hour

// MarkSituation is what the probes mean for a target's zombie marks.
type MarkSituation struct {
	// State is Black, Up or Unknown.
	State model.State
	// Since is when it became Up or Unknown.
	Since time.Time
	// CauseKnown is set if a new mark would name a cause.
	CauseKnown bool
	Bar        model.Bar
}

// Markable is how one object stands that can be marked.
type Markable struct {
	Marked, HasCause bool
	// Ours is set if any instance made the mark, and Mine if this one did.
	Ours, Mine bool
	// KeptOff is set while `release` keeps marks away.
	KeptOff bool
}

// MarkStep returns whether an object's mark is to be written, or removed.
func MarkStep(o Markable, s MarkSituation, now time.Time) (mark, unmark bool) {
	switch {
	case s.State == model.Unknown:
		return false, o.Ours && now.Sub(s.Since) >= BlindMarkLife
	case o.Mine && (o.KeptOff || s.State == model.Up), o.Ours && s.State == model.Up && now.Sub(s.Since) >= ForeignPatience:
		return false, true
	case s.State == model.Up || o.KeptOff || s.Bar.Applies():
		return false, false
	}
	return !o.Marked || o.Mine && !o.HasCause && s.CauseKnown, false
}
