// Package policy has the rules about whether Blackwatch writes. It does no I/O, and the time is an argument.
//
// From a probe's results to a write, the rules apply in this order:
//
//	node_monitor.go  what to read of the nodes and when, and whether the silent ones are an outage
//	verdict.go  which results count while the internal path fails, and how many make a verdict
//	intent.go   what is wanted of each dependent, and what bars it
//	hold.go, restart.go, keepalive.go, bypass.go, zombies.go  the write that this calls for, given how the subject stands
//	restart_refusals.go, unit.go  which pods, workloads and units are left alone
//	sweep.go    what becomes of changes that the config does not claim, or that `release` asks back
//
// Package installation says whose hold it is. Package peers says what instances do for each other.
package policy

// Phase says how far a target's owner lets us go.
type Phase int

// The phases.
const (
	// Active targets are probed and acted on.
	Active Phase = iota
	// Waiting targets, such as a shoot that is waking up, are probed but not acted on.
	Waiting
	// Stopped targets are back in their owner's hands. They are not probed. Holds on Gardener's
	// workloads are forgotten without waking anything, and those for a cluster that is no shoot are released.
	Stopped
)

// Lifecycle is what a target's owner is doing to it. The zero value is an ordinary, active target.
type Lifecycle struct {
	Phase Phase
	// Reason says why the phase is not Active, or why it is Paused, such as "the shoot is hibernated".
	Reason string
	// Paused is set while a person has taken an Active target out of its owner's care. Nothing new is done, and nobody is
	// paged. What was begun runs its course, so that a pause in mid-outage costs no pods and leaves no taint behind.
	Paused     bool
	Hibernated bool
	// Pardon is set while failing health conditions are to be reported as Progressing.
	Pardon bool
}
