// Package restarter restarts dependents, within a cooldown and a budget.
package restarter

import (
	"cmp"
	"context"
	"errors"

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

// Facts are what is known of a Candidate, and all that the policy rules on.
type Facts = policy.RestartFacts

// A Candidate is one thing that could be restarted.
type Candidate struct {
	Facts
	// Name is for people.
	Name string
	// Healthy is set on a candidate that needs no restart now, though it may later.
	Healthy bool
	// TimesOut probes its process once, and reports whether it accepts the connection and never answers. It may be nil.
	TimesOut func(ctx context.Context) bool
	// Restart does it. Its context ends only when the daemon stops; even then it must leave nothing half done,
	// and return within two seconds. It sets its own deadlines.
	Restart func(ctx context.Context) error
	// Outcome, if not nil, says what a Restart that returned nil was seen to do, such as "deleted pod shop/web-0".
	// Without it, or if it returns "", the old process was seen to go and a new one to come.
	Outcome func() string
}

// Gather returns the Facts with those that the Subject leaves out.
func (c Candidate) Gather(ctx context.Context, ledger Ledger, doubt model.Doubt) Facts {
	facts := c.Facts
	for c.TimesOut != nil && facts.NeedsHealthProbe(doubt) && c.TimesOut(ctx) {
		facts.HealthTimeouts++
	}
	facts.Charges = ledger.Restarts(c.Group)
	return facts
}

func (c Candidate) outcome() (outcome string) {
	if c.Outcome != nil {
		outcome = c.Outcome()
	}
	return cmp.Or(outcome, "restarted "+c.Name)
}
