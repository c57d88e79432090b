package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// sameOutage is for how long after an incident opens all that fails is taken for part of it.
const sameOutage = 5 * time.Minute

// recent are the incidents of one target that can still take an entry, newest first. Several can be open,
// so that a fault which lasts for days swallows no outage.
type recent []*Incident

func (r recent) first(matches func(*Incident) bool) *Incident {
	if i := slices.IndexFunc(r, matches); i >= 0 {
		return r[i]
	}
	return nil
}

// A placed entry has the incident that it belongs to, or nil.
type placed struct {
	Entry
	home *Incident
}

// place finds where an entry belongs. A probe that sees unrelated faults keeps an incident open for each.
func (r recent) place(e Entry) (all []placed) {
	about := subject{e.Kind, e.Name}
	waiting := slices.DeleteFunc(slices.Clone(r), func(i *Incident) bool { return !slices.Contains(i.troubled, about) })
	if len(waiting) == 0 {
		return []placed{{e, r.home(e)}}
	}
	if len(e.Own) == 0 {
		for _, i := range waiting {
			all = append(all, placed{e, i})
		}
		return all
	}

	shares, news := r.share(e, waiting)
	for _, i := range waiting {
		part := e
		switch part.Own = shares[i]; {
		case len(part.Own) == 0:
			all = append(all, placed{Entry{Time: e.Time, Kind: e.Kind, Name: e.Name, Message: "it now sees only other faults", Effect: Clears}, i})
		case len(part.Own) == len(e.Own) || !slices.Equal(part.Own, i.sees[about]):
			all = append(all, placed{part, i})
		}
	}
	if len(news.Own) > 0 {
		all = append(all, news)
	}
	return all
}

// share deals an entry's own faults out to the incidents that wait for its probe. What none of them takes is news.
func (r recent) share(e Entry, waiting recent) (shares map[*Incident][]string, news placed) {
	shares, news.Entry = map[*Incident][]string{}, e
	// Began is that of the probe's first fault.
	news.Own, news.Began = nil, time.Time{}
	for _, id := range e.Own {
		if i := waiting.first(func(i *Incident) bool { return slices.Contains(i.sees[subject{e.Kind, e.Name}], id) }); i != nil {
			shares[i] = append(shares[i], id)
		} else {
			news.Own = append(news.Own, id)
		}
	}
	// A fault that takes the place of another is the same outage with a new face.
	news.home = cmp.Or(waiting.first(func(i *Incident) bool { return len(shares[i]) == 0 }), r.home(news.Entry))
	if slices.Contains(waiting, news.home) {
		shares[news.home], news.Own = append(shares[news.home], news.Own...), nil
	}
	return shares, news
}

// home returns the incident of an entry that none waits for, or nil.
func (r recent) home(e Entry) *Incident {
	switch {
	case e.Effect == Opens:
		return cmp.Or(r.first(func(i *Incident) bool { return slices.ContainsFunc(e.roots(), i.lastsFor) }),
			r.first(func(i *Incident) bool { return i.takesIn(e) }))
	case e.Effect == Stands:
		return r.first(func(i *Incident) bool { return i.isOpen() || e.Time.Sub(i.End) < aftermath })
	case e.Effect == Clears && e.ReleasedBy == "":
		// A daemon that has just started reports all that is well, too.
		return r.first(func(i *Incident) bool {
			return i.isOpen() && slices.ContainsFunc(i.Timeline, func(old Entry) bool { return old.Kind == e.Kind && old.Name == e.Name })
		})
	}
	return r.first((*Incident).isOpen)
}

func (i *Incident) isOpen() bool { return i.End.IsZero() }

// lastsFor reports whether something that keeps the incident open sees a fault.
func (i *Incident) lastsFor(id string) bool {
	return slices.ContainsFunc(i.troubled, func(s subject) bool { return slices.Contains(i.sees[s], id) })
}

// takesIn reports whether new trouble is part of the incident, though it is not known to follow from it.
func (i *Incident) takesIn(e Entry) bool {
	// What fell silent during a fault is part of its incident, although it is found only afterwards.
	if !e.Began.IsZero() && e.Began.Before(i.recovered) {
		return true
	}
	return i.isOpen() && (len(e.roots()) == 0 || i.isYoungAt(cmp.Or(e.Began, e.Time)))
}

func (i *Incident) isYoungAt(t time.Time) bool { return t.Sub(i.origin.opened) < sameOutage }

// roots returns the first causes of the entry's own faults. A hold has none.
func (e Entry) roots() (ids []string) {
	for _, f := range e.Faults {
		if slices.Contains(e.Own, f.ID) {
			ids = append(ids, cmp.Or(f.Root, f.ID))
		}
	}
	return ids
}

// trim leaves out of an entry the faults that are no part of its home, which is nil if it begins an incident.
func (r recent) trim(e Entry, home *Incident) Entry {
	all := e.Faults
	e.Faults = slices.DeleteFunc(slices.Clone(all), func(f model.Fault) bool {
		elsewhere := r.first(func(i *Incident) bool { return i != home && i.lastsFor(f.ID) }) != nil
		unrelated := home != nil && !home.isYoungAt(e.Time) && !home.lastsFor(cmp.Or(f.Root, f.ID))
		return (elsewhere || unrelated) && !slices.Contains(e.Own, f.ID)
	})
	if len(e.Faults) == len(all) {
		return e
	}
	for i, f := range e.Faults {
		if !slices.ContainsFunc(e.Faults, func(root model.Fault) bool { return root.ID == f.Root }) {
			e.Faults[i].Root = ""
		}
	}
	if e.Cause = ""; len(e.Faults) > 0 {
		e.Cause = e.Faults[0].Summary
	}
	return e
}
