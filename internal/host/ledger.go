package host

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// ledger is a restarter.Ledger. Only the daemon writes its file, so it is read once.
type ledger struct {
	path     string // empty for a ledger in memory
	readOnly bool

	mu     sync.Mutex
	groups map[string]ledgerEntry // nil until the file has been read
}

type ledgerFile struct {
	header
	Groups map[string]ledgerEntry `json:"groups"`
}

type ledgerEntry struct {
	Restarts []time.Time `json:"restarts"`
	// Expires is when the last of the restarts stops mattering.
	Expires time.Time `json:"expires"`
}

func (l *ledger) Restarts(group string) []time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.load() != nil {
		return nil // Record reports it, and so prevents the restart
	}
	return slices.Clone(l.groups[group].Restarts)
}

func (l *ledger) Record(group string, at time.Time, keep time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.load(); err != nil {
		return err
	}
	groups := maps.Clone(l.groups)
	maps.DeleteFunc(groups, func(_ string, e ledgerEntry) bool { return e.Expires.Before(at) })

	// Two entries of a config may count one group over different periods. The longer decides what is kept.
	entry := groups[group]
	if n := len(entry.Restarts); n > 0 {
		keep = max(keep, entry.Expires.Sub(entry.Restarts[n-1]))
	}
	times := slices.DeleteFunc(slices.Clone(entry.Restarts), func(t time.Time) bool { return at.Sub(t) > keep })
	times = append(times, at)
	slices.SortFunc(times, time.Time.Compare)
	groups[group] = ledgerEntry{Restarts: times, Expires: times[len(times)-1].Add(keep)}

	if l.path != "" && !l.readOnly {
		if err := writeJSON(l.path, ledgerFile{header{formatVersion}, groups}); err != nil {
			return fmt.Errorf("record the restart: %w", err)
		}
	}
	l.groups = groups
	return nil
}

func (l *ledger) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.load()
}

// load is tried until it works, so deleting a damaged file mends a running daemon.
func (l *ledger) load() error {
	if l.groups != nil {
		return nil
	}
	var file ledgerFile
	if l.path != "" {
		var err error
		if file, err = readJSON[ledgerFile](l.path); errors.Is(err, errDamaged) {
			return fmt.Errorf("%w, so budgets are unknown and nothing is restarted: delete it to count afresh", err)
		} else if err != nil {
			return err
		}
	}
	l.groups = map[string]ledgerEntry{}
	maps.Copy(l.groups, file.Groups)
	return nil
}
