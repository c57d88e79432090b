package verdict

import (
	"time"

	"github.com/blackwatch-dev/blackwatch/probe"
)

// A Tracker turns one probe's results into its Verdict.
type Tracker struct {
	failures, successes int

	verdict Verdict
	last    probe.State
	streak  int
}

// NewTracker returns a Tracker that needs the given numbers of results in a row to enter and to leave Black.
func NewTracker(name, kind string, failures, successes int, now time.Time) *Tracker {
	waiting := probe.Result{Reason: "NotProbedYet", Message: "not probed yet"}
	return &Tracker{failures: failures, successes: successes, verdict: Verdict{Name: name, Kind: kind, Result: waiting, Since: now}}
}

// Verdict returns the current verdict.
func (t *Tracker) Verdict() Verdict { return t.verdict }

// Observe takes a result. The verdict moves only on an unbroken run of results that agree, whatever their reasons,
// except that one Unknown is enough: acting on an old verdict would be acting blind.
func (t *Tracker) Observe(now time.Time, result probe.Result) {
	if !agree(result.State, t.last) {
		t.streak = 0
	}
	t.last = result.State
	t.streak++

	switch {
	case agree(result.State, t.verdict.State) || t.streak >= t.needed(result.State):
		if result.State != t.verdict.State {
			t.verdict.Since = now
		}
		t.verdict.Result, t.verdict.Seen = result, true
	case t.verdict.State == probe.Unknown:
		// The reason for being Unknown no longer holds, and must not stay on show.
		t.verdict.Result = probe.Result{Reason: "Unconfirmed", Message: "not confirmed yet: " + result.Message}
	}
}

func (t *Tracker) needed(s probe.State) int {
	switch {
	case s == probe.Black:
		return t.failures
	case s.Working():
		return t.successes
	}
	return 1
}

func agree(a, b probe.State) bool { return a == b || a.Working() && b.Working() }
