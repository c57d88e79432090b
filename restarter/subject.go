// Package restarter restarts dependents, within a cooldown and a budget.
package restarter

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// ErrMissing is returned for a subject that does not exist.
var ErrMissing = errors.New("does not exist")

// A Subject is what a dependent names: some pods, a workload, a unit, a manifest.
type Subject interface {
	// String names the subject for people, such as "pods app=checkout in shop".
	String() string
	// Candidates returns what could be restarted now. It returns [ErrMissing] if the subject does not exist.
	Candidates(ctx context.Context) ([]Candidate, error)
}

// A Candidate is one thing that could be restarted.
type Candidate struct {
	// Name is for people, and ID tells the candidate from its siblings and its successors.
	Name, ID string
	// Group is what cooldown and budget are counted for: a pod's controller, or else the subject itself.
	// It must be the same after a restart of the daemon, and differ between subjects.
	Group string
	// Healthy is set on a candidate that needs no restart now, though it may later.
	Healthy bool
	// Refusal says why the candidate must not be restarted, such as that it is held.
	Refusal string
	// LastRestart is the time of the latest restart by anyone, and Restarts are ours, if the subject itself records them.
	LastRestart time.Time
	Restarts    []time.Time
	// Started is when its present process started, or was first seen. BackingOff is set instead while it has none and
	// its supervisor is yet to start one. Both are zero where that cannot be seen.
	Started    time.Time
	BackingOff bool
	// Hangs reports whether its process takes connections on its health port, and does not answer. It may be nil.
	Hangs func(ctx context.Context) bool
	// Processes has the start of each process that runs, by its hostname. ProcessesUnseen says why we could not look.
	Processes       map[string]time.Time
	ProcessesUnseen string
	// Restart does it. Its context ends only when the daemon stops; even then it must leave nothing half done,
	// and return within two seconds. It sets its own deadlines.
	Restart func(ctx context.Context) error
	// Outcome, if not nil, says what a Restart that returned nil was seen to do, such as "deleted pod shop/web-0".
	// Without it, or if it returns "", the old process was seen to go and a new one to come.
	Outcome func() string
}

// Facts returns what the policy rules on. The process is probed only if there is a doubt to settle.
func (c Candidate) Facts(ctx context.Context, ledger Ledger, doubt model.Doubt) policy.Candidate {
	hangs := doubt.Why != "" && c.Hangs != nil && c.Hangs(ctx)
	return policy.Candidate{
		ID: c.ID, Group: c.Group, Refusal: c.Refusal,
		LastRestart: c.LastRestart, RecordedRestarts: c.Restarts, Restarts: ledger.Restarts(c.Group),
		Started: c.Started, BackingOff: c.BackingOff, Hangs: hangs, Processes: c.Processes, ProcessesUnseen: c.ProcessesUnseen,
	}
}

func (c Candidate) outcome() (outcome string) {
	if c.Outcome != nil {
		outcome = c.Outcome()
	}
	return cmp.Or(outcome, "restarted "+c.Name)
}

// A Ledger remembers restarts, so that budgets outlive the process. It must be safe for concurrent use.
type Ledger interface {
	// Restarts returns the times recorded for a group, oldest first.
	Restarts(group string) []time.Time
	// Record notes a restart before it is made, and may forget it after keep. If it fails, the restart is not made.
	Record(group string, at time.Time, keep time.Duration) error
}
