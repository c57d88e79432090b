package restarter

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// overBudget says why a group may not be restarted again yet, or returns "".
func (r *Restarter) overBudget(c Candidate, now time.Time) string {
	last, spent := c.LastRestart, 0
	// A time far ahead was written by a wrong clock, and would block restarts for as long.
	if last.After(now.Add(r.spec.Cooldown)) {
		last = time.Time{}
	}
	for _, at := range r.opts.Ledger.Restarts(c.Group) {
		if at.After(last) {
			last = at
		}
		if now.Sub(at) < r.spec.BudgetPeriod {
			spent++
		}
	}
	switch {
	case spent >= r.spec.Budget:
		return fmt.Sprintf("its budget of %d restarts in %s is spent", r.spec.Budget, r.spec.BudgetPeriod)
	case now.Sub(last) < r.spec.Cooldown:
		return fmt.Sprintf("it was restarted at %s, and its cooldown is %s", last.UTC().Format(time.RFC3339), r.spec.Cooldown)
	}
	return ""
}

type memoryLedger struct {
	mu     sync.Mutex
	groups map[string]ledgerEntry
}

type ledgerEntry struct {
	times   []time.Time
	expires time.Time
}

func (l *memoryLedger) Restarts(group string) []time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.groups[group].times)
}

func (l *memoryLedger) Record(group string, at time.Time, keep time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.groups, func(_ string, entry ledgerEntry) bool { return at.After(entry.expires) })
	recent := slices.DeleteFunc(l.groups[group].times, func(t time.Time) bool { return at.Sub(t) > keep })
	l.groups[group] = ledgerEntry{append(recent, at), at.Add(keep)}
	return nil
}
