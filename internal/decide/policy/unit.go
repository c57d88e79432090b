package policy

import (
	"fmt"
	"slices"
	"strings"
)

// This file says which systemd units are ours to start. What its owner has stopped stays stopped.

// A Unit is the status of a systemd unit.
type Unit struct {
	// Job is the type of its pending job, and Result why it last failed.
	Load, Active, Sub, Job, Result string
	// FileState and LastRun are its UnitFileState and ActiveEnterTimestamp. They matter only while it is Down and Startable.
	FileState string
	LastRun   uint64
}

func (u Unit) failed() bool { return u.Active == "failed" }

// Crashed reports whether it has failed, or systemd is about to start it again.
func (u Unit) Crashed() bool { return u.failed() || strings.HasPrefix(u.Sub, "auto-restart") }

// Stopped reports whether it has ended, with no job pending.
func (u Unit) Stopped() bool { return u.Job == "" && (u.Active == "inactive" || u.failed()) }

// Down is true from the moment that a unit has been told to stop.
func (u Unit) Down() bool { return u.Job == "stop" || u.Stopped() }

// Ready reports whether it runs, with no job pending.
func (u Unit) Ready() bool { return u.Job == "" && (u.Active == "active" || u.Active == "reloading") }

// Missing reports whether it has neither a file nor a process.
func (u Unit) Missing() bool { return u.Load == "not-found" && u.Stopped() }

// Startable reports whether it has a file, and is not masked.
func (u Unit) Startable() bool { return u.Load != "masked" && u.Load != "not-found" }

func (u Unit) String() string {
	if u.Result != "" {
		return fmt.Sprintf("%s (%s)", u.Active, u.Result)
	}
	return fmt.Sprintf("%s (%s)", u.Active, u.Sub)
}

// RestartRefusal is empty for a unit that runs or has crashed, and says why for one that somebody has stopped.
func (u Unit) RestartRefusal(held bool) string {
	failedByItself := u.failed() && u.Result != "timeout" // a timeout is how stopping a wedged process ends
	switch {
	case held:
		return IsHeld
	case u.Load == "masked":
		return "it is masked"
	case u.Down() && !failedByItself:
		return fmt.Sprintf("it is %s, and what its owner stopped stays stopped", u)
	}
	return ""
}

// A StoppedUnit is one that a hold stopped: the held unit, or one that systemd stopped along with it.
// Its JSON form is stored, and stays readable in every later release.
type StoppedUnit struct {
	Name    string `json:"name"`
	Enabled bool   `json:"enabled,omitempty"`
	// LastRun is the ActiveEnterTimestamp of the run that we ended, or zero if a later run may be ours too.
	LastRun uint64 `json:"lastRun,omitempty"`
}

// ownerKeepsStopped reports whether someone has chosen, since our stop, that a unit which is down should stay so.
func (ours StoppedUnit) ownerKeepsStopped(now Unit) bool {
	disabled := ours.Enabled && now.FileState == "disabled"
	ranAgain := ours.LastRun != 0 && now.LastRun != 0 && now.LastRun != ours.LastRun
	return !now.Startable() || disabled || ranAgain && !now.failed()
}

// A UnitRecord is what is known of the hold of a unit that has a record, whole or damaged.
type UnitRecord struct {
	Stop StoppedUnit
	// Unproven is set if the record is damaged, and nothing else shows that the unit was held.
	Unproven bool
	// ByOperator is set under `release`, where a person has asked for the unit to run.
	ByOperator bool
}

// A UnitStanding says who may start a unit that has the record of a hold.
type UnitStanding int

// The standings.
const (
	OursToStart UnitStanding = iota
	KeptStoppedByOwner
	// LeftToOperator has nothing to tell our stop from the owner's.
	LeftToOperator
)

// Standing judges the record by how the unit stands now.
func (r UnitRecord) Standing(now Unit) UnitStanding {
	switch {
	case !now.Down():
		return OursToStart
	case r.Unproven && !r.ByOperator:
		return LeftToOperator
	case r.Stop.ownerKeepsStopped(now):
		return KeptStoppedByOwner
	}
	return OursToStart
}

// StoppedAlongWith returns the other units that the release of a unit may start. It leaves out .target units, since
// starting one would start every unit that it wants.
func StoppedAlongWith(unit string, stopped []StoppedUnit) []StoppedUnit {
	return slices.DeleteFunc(slices.Clone(stopped), func(s StoppedUnit) bool { return s.Name == unit || strings.HasSuffix(s.Name, ".target") })
}

// StartsAgain reports whether the release starts a unit from [StoppedAlongWith]. That may have a hold of its own by now.
func (ours StoppedUnit) StartsAgain(now Unit, mayBeHeld bool) bool {
	return now.Down() && !mayBeHeld && !ours.ownerKeepsStopped(now)
}
