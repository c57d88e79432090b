// Package verdict turns probe results into decisions. It does no I/O, and takes the time as an argument.
package verdict

import (
	"time"

	"github.com/blackwatch-dev/blackwatch/probe"
)

// Verdict is where a probe stands after streaks and gates.
type Verdict struct {
	Name, Kind string
	// Result is the latest one that agrees with the verdict.
	probe.Result
	// Since is when the state was entered. Moving between Up and Degraded counts.
	Since time.Time
	// Seen is false until the probe has first had its say.
	Seen bool
}

// Phase says how far a target's owner lets us go.
type Phase int

// The phases.
const (
	// Active targets are probed and acted on.
	Active Phase = iota
	// Waiting targets, such as a shoot that is waking up, are probed but not acted on.
	Waiting
	// Stopped targets are back in their owner's hands. They are not probed, and holds on the owner's
	// workloads are forgotten without waking anything.
	Stopped
)

// Lifecycle is what a target's owner is doing to it. The zero value is an ordinary, active target.
type Lifecycle struct {
	Phase Phase
	// Reason says why the phase is not Active, such as "the shoot is hibernated".
	Reason     string
	Hibernated bool
	// Pardon is set while failing health conditions are to be reported as Progressing.
	Pardon bool
}
