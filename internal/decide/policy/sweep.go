package policy

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// An Item is one row of the inventory: a hold, or a target's marks and bypasses.
type Item struct {
	// Claimed is set if the config covers it. That it does not is known only if the discovery of targets is Complete.
	Claimed, Complete bool
	// MayBeClaimed is set if the config names its like in a cluster that may be the same, and a read to find out has failed.
	MayBeClaimed bool
	// Departed is set if the config in use before a reload claimed it, and Asked if `release` names it.
	Departed, Asked bool
	// PastItsLimit is set for a hold whose [TakeoverTime] has come. Any instance may end that.
	PastItsLimit bool
	// NeedsLeader is set for a subject in the API.
	NeedsLeader, Leading bool
	DryRun               bool
	Phase                Phase
	// ShootIsGone is set for a hold whose shoot has left the seed. It may run in another, so only a person may wake it here.
	ShootIsGone bool
}

// Disposal is what becomes of an Item.
type Disposal int

// The disposals.
const (
	Leave    Disposal = iota
	Undo              // put it back now
	Postpone          // report it as an orphan, and judge it again soon
	Report            // as an orphan, for `release`
)

// Sweep returns what becomes of an item, and why it is postponed.
func Sweep(item Item) (Disposal, string) {
	switch {
	case item.Claimed && !item.Asked, item.Departed && (item.DryRun || item.Phase != Active):
		return Leave, ""
	case !item.Claimed && !item.Complete:
		return Postpone, "not all targets are known, and one of those may cover it"
	case item.Asked:
		return Undo, ""
	case item.PastItsLimit && !item.DryRun && item.Phase == Active && !item.ShootIsGone:
		return Undo, ""
	case !item.Departed:
		// Its config may only have been replaced by mistake, while no daemon ran.
		return Report, ""
	case item.NeedsLeader && !item.Leading:
		// The leader may have another config, or we may be the leader again soon.
		return Postpone, StandingBy
	case item.MayBeClaimed:
		return Postpone, "the config may still cover it, under another name and address"
	}
	return Undo, ""
}

// IsSearchedForOrphans reports whether a dependent is a reason to search its cluster. A target's own cluster is searched
// only while the target is Active.
func IsSearchedForOrphans(d config.Dependent, life Lifecycle) bool {
	heldInACluster := d.ScaleDown != nil && d.In != ""
	return heldInACluster && (d.In == config.InManagement || life.Phase == Active)
}

// RecordedEnd returns when a hold ends if no config says otherwise, or zero if it has no limit.
// Releases that recorded no end recorded no holders either. Their holds have the default limit, but for the prober's.
func RecordedEnd(hold model.Hold) time.Time {
	recordsItsEnd := !hold.Until.IsZero() || hold.Unlimited || hold.Holders != nil
	if recordsItsEnd || strings.HasPrefix(hold.Target, config.ProberEntry+"/") {
		return hold.Until
	}
	return config.DefaultMaxHold.End(hold.Since)
}

// TakeoverTime returns when any instance may end a hold whose record has the given limit. Its holder should have by then.
func TakeoverTime(limit time.Time) time.Time {
	if limit.IsZero() {
		return limit
	}
	return limit.Add(takeoverDelay)
}

// ErrHandedBack stops a release that lost a race with hibernation, migration or deletion.
var ErrHandedBack = errors.New("waking nothing")

// MayWake judges a release by a lifecycle that was read just before it.
func MayWake(life Lifecycle) error {
	if life.Phase != Active {
		return fmt.Errorf("%w, since %s", ErrHandedBack, life.Reason)
	}
	return nil
}
