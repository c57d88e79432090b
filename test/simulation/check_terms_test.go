package simulation

import (
	"slices"
	"testing"
	"time"
)

// Few seeds send a write so close to the end of a term that only its hedges would fall outside.
func TestAWriteIsHedgedOnlyWithinTheTerm(t *testing.T) {
	// The leader is frozen before it can renew its Lease a second time. Its verdict outlasts its term.
	const blackAt, holdAt = 1900 * time.Millisecond, renewDeadline - 800*time.Millisecond
	h := simulate(t, scenario{
		settings: settings{
			Story: pathsStory, Cause: dbProbe, Dependents: []string{second}, Election: true,
			Failures: 1, Successes: 1, Delay: holdAt - blackAt, MaxHold: time.Hour,
		},
		Steps: []step{
			{Move: wait, Pause: blackAt},
			{Move: toggleDB, Pause: 50 * time.Millisecond},
			{Move: freeze, For: 14 * time.Second, Pause: 15 * time.Second},
		},
	})
	if breach := (checker{check: checkTerms}).audit(h).breach; breach != "" {
		t.Errorf("%s\n%s", breach, h)
	}
	if !slices.ContainsFunc(h.writes, func(w *write) bool { return holdAt < w.sent && w.sent < renewDeadline }) {
		t.Errorf("the hold was not hedged\n%s", h)
	}
}
