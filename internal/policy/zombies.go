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

// MarkIntent is what the probes mean for a target's zombie marks.
type MarkIntent struct {
	// State is Black, Up or Unknown.
	State model.State
	// Since is when it became Up or Unknown.
	Since time.Time
	// CauseKnown is set if a new mark would name a cause.
	CauseKnown bool
	Bar        string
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
func MarkStep(o Markable, intent MarkIntent, now time.Time) (mark, unmark bool) {
	switch {
	case intent.State == model.Unknown:
		return false, o.Ours && now.Sub(intent.Since) >= BlindMarkLife
	case o.Mine && (o.KeptOff || intent.State == model.Up), o.Ours && intent.State == model.Up && now.Sub(intent.Since) >= ForeignPatience:
		return false, true
	case intent.State == model.Up || o.KeptOff || intent.Bar != "":
		return false, false
	}
	return !o.Marked || o.Mine && !o.HasCause && intent.CauseKnown, false
}
