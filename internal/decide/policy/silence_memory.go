package policy

import "time"

const (
	// The metrics run to megabytes. While nothing is amiss they are read this seldom, by whichever comes first.
	quietLooks, quietTime = 6, time.Minute
	// faultMemory is how long stalls that recur, and expired certificates, are taken to go on after the last sighting.
	faultMemory = 2 * time.Minute
	// leaderComeback is how long a single stall explains a leader's silence: it exits, and must wait out its old Lease.
	leaderComeback = 30 * time.Second
)

// SearchMemory is what one probe's last search leaves to its next. The zero value is ready.
type SearchMemory struct {
	at       time.Time
	counters *Counters
	overdue  [LeaseGroups]int
	// troubled is set if it found a fault or left a question, and denied if the fault was a denial.
	troubled, denied bool
	warnings         []string
	// skipped counts the looks since, which ended at their first sample.
	skipped int

	stalls, expiries sightings
}

// MaySkip reports whether a look can end with its first sample of the Leases, since that shows nothing new.
func (m *SearchMemory) MaySkip(s Search) bool {
	first := s.Samples[0]
	for g, h := range s.groupsOf(first) {
		if h.overdue > m.overdue[g] {
			return false
		}
	}
	allWell := !s.Own.Pending && !s.Own.Failed && !s.Own.Faulty && first.Leases.Stalled == 0 && !m.troubled
	due := s.OneLook || m.skipped+1 >= quietLooks || first.At.Sub(m.at) >= quietTime
	return allWell && !due
}

// NoteSkipped records that a look has ended so.
func (m *SearchMemory) NoteSkipped() { m.skipped++ }

// ForgetCounters keeps the next search from blaming anything for what was counted until then.
func (m *SearchMemory) ForgetCounters() { m.counters = nil }

// Warnings are those of the last search.
func (m *SearchMemory) Warnings() []string { return m.warnings }

// ExpiredCertificate reports whether the apiserver has lately been shown one, and since when.
func (m *SearchMemory) ExpiredCertificate(now time.Time) (since time.Time, lately bool) {
	return m.expiries.began, m.expiries.recent(now)
}

// sightings are the starts of the last two spells of a fault that comes and goes, and the end of the last.
type sightings struct {
	previous, began, last time.Time
	going                 bool
}

func (s *sightings) note(seen bool, now time.Time) {
	if seen && !s.going {
		s.previous, s.began = s.began, now
	}
	if seen {
		s.last = now
	}
	s.going = seen
}

func (s *sightings) recent(now time.Time) bool { return now.Sub(s.last) < faultMemory }

func (s *sightings) recurring(now time.Time) bool {
	return s.recent(now) && s.began.Sub(s.previous) < faultMemory
}
