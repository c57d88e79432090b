package history

import (
	"slices"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

const (
	// maxEntries has room for an outage of a thousand targets.
	maxEntries = 20_000
	maxMessage = 400
	// aftermath is how long after its end an incident takes the actions that follow a recovery.
	aftermath = 5 * time.Minute
)

// A Log keeps the latest incidents. The zero value keeps them in memory only. It is safe for concurrent use.
type Log struct {
	mu        sync.Mutex
	incidents []*Incident // oldest first
	recent    map[string]recent
	entries   int
	file      *file
}

// Record takes an entry about a target, and drops it unless it is part of an incident. It never waits for the disk.
func (l *Log) Record(target string, e Entry) (dropped bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.Time, e.Message, e.Cause = e.Time.UTC().Truncate(time.Millisecond), evidence.Cut(e.Message, maxMessage), evidence.Cut(e.Cause, maxMessage)
	e.Began = e.Began.UTC().Truncate(time.Millisecond)
	// Whoever can write to a held object can write its record.
	e.Onset.Cause.ID, e.Onset.Cause.Summary = evidence.Cut(e.Onset.Cause.ID, maxMessage), evidence.Cut(e.Onset.Cause.Summary, maxMessage)
	e.Onset.Cause.Root = ""
	var lines []line
	others := l.recent[target]
	for _, p := range others.place(e) {
		switch {
		case p.home != nil:
			lines = append(lines, line{Target: target, Start: p.home.origin.opened, Entry: others.trim(p.Entry, p.home)})
		case p.Effect == Opens || p.Effect == Stands:
			lines = append(lines, line{Target: target, Start: e.Time, Entry: others.trim(p.Entry, nil)})
		}
	}
	for _, entry := range lines {
		l.record(entry)
	}
	return len(lines) == 0
}

func (l *Log) record(entry line) {
	l.apply(entry)
	if l.file != nil {
		l.file.enqueue(entry)
	}
}

func (l *Log) apply(entry line) {
	incident := l.recent[entry.Target].first(func(i *Incident) bool { return i.origin.opened.Equal(entry.Start) })
	if incident == nil {
		incident = &Incident{Target: entry.Target, origin: origin{opened: entry.Start, start: entry.Start}}
		if l.recent == nil {
			l.recent = map[string]recent{}
		}
		open := slices.DeleteFunc(l.recent[entry.Target], func(i *Incident) bool { return !i.isOpen() })
		l.incidents, l.recent[entry.Target] = append(l.incidents, incident), slices.Insert(open, 0, incident)
	}
	l.entries -= len(incident.Timeline)
	incident.add(entry.Entry)
	for l.entries += len(incident.Timeline); l.entries > maxEntries; {
		// The oldest that has ended, or else the oldest.
		i := max(slices.IndexFunc(l.incidents, func(i *Incident) bool { return !i.End.IsZero() }), 0)
		dropped := l.incidents[i]
		l.recent[dropped.Target] = slices.DeleteFunc(l.recent[dropped.Target], func(i *Incident) bool { return i == dropped })
		if len(l.recent[dropped.Target]) == 0 {
			delete(l.recent, dropped.Target)
		}
		l.entries -= len(l.incidents[i].Timeline)
		l.incidents = slices.Delete(l.incidents, i, i+1)
	}
}

// Retain stops waiting for the probes and dependents of open incidents that are no longer watched.
func (l *Log) Retain(now time.Time, watched func(target string, kind Kind, name string) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, incident := range l.open() {
		for _, s := range slices.Clone(incident.troubled) {
			if !watched(incident.Target, s.kind, s.name) {
				gone := Entry{Time: now.UTC().Truncate(time.Millisecond), Kind: s.kind, Name: s.name, Message: "no longer watched under this name", Effect: Clears}
				l.record(line{Target: incident.Target, Start: incident.origin.opened, Entry: gone})
			}
		}
	}
}

// Note adds a word on the daemon itself to each open incident.
func (l *Log) Note(now time.Time, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, incident := range l.open() {
		note := Entry{Time: now.UTC().Truncate(time.Millisecond), Kind: Daemon, Message: message}
		l.record(line{Target: incident.Target, Start: incident.origin.opened, Entry: note})
	}
}

func (l *Log) open() []*Incident {
	return slices.DeleteFunc(slices.Clone(l.incidents), func(i *Incident) bool { return !i.isOpen() })
}

// Onset returns how a target's newest open incident began. It is zero if there is none.
func (l *Log) Onset(target string) model.Onset {
	l.mu.Lock()
	defer l.mu.Unlock()
	incident := l.recent[target].first((*Incident).isOpen)
	if incident == nil {
		return model.Onset{}
	}
	return model.Onset{Start: incident.origin.start, Cause: incident.origin.cause()}
}

// Incidents returns a copy of all that are kept, oldest first. A nil Log has none.
func (l *Log) Incidents() []Incident {
	if l == nil {
		return []Incident{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	all := make([]Incident, 0, len(l.incidents))
	for _, i := range l.incidents {
		all = append(all, i.told())
	}
	return all
}
