package report

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/show/history"
)

const (
	// The axis stops short of the right edge, where there is then room to show how an incident ended.
	axisEnd   = 96.0
	axisParts = 4
)

// A timeline is an incident as the page draws it: a lane for each probe and dependent, over one axis.
type timeline struct {
	history.Incident
	lasted string
	lanes  []*lane
	axis   []label
	rows   []timelineRow
}

type lane struct {
	name  string
	spans []span
	// ticks are actions, and words on the daemon itself.
	ticks []span

	probe bool
	// unfinished is set while the last span awaits its end.
	unfinished bool
}

// A span is placed in per cent of the lane's width.
type span struct {
	state, title string
	x, width     float64
}

type label struct {
	text string
	x    float64
}

type timelineRow struct {
	history.Entry
	offset       string
	omittedAfter int
}

// newestFirst puts those that last before all others.
func newestFirst(incidents []history.Incident, now time.Time) []history.Incident {
	slices.Reverse(incidents)
	slices.SortStableFunc(incidents, func(a, b history.Incident) int {
		return cmp.Or(b.End, now).Compare(cmp.Or(a.End, now))
	})
	return incidents
}

func newTimeline(incident history.Incident, now time.Time) timeline {
	// The clock may have been set back since.
	length := max(cmp.Or(incident.End, now).Sub(incident.Start), 0)
	t := timeline{Incident: incident, lasted: lasting(length)}
	length = max(length, axisParts*time.Second)
	place := func(at time.Time) float64 {
		return axisEnd * min(max(float64(at.Sub(incident.Start))/float64(length), 0), 1)
	}
	for i := range axisParts + 1 {
		at := incident.Start.Add(length * time.Duration(i) / axisParts)
		t.axis = append(t.axis, label{at.UTC().Format(time.TimeOnly), place(at)})
	}

	for i, e := range incident.Timeline {
		t.rows = append(t.rows, timelineRow{e, offset(incident, e), incident.OmittedAfter(i)})
		l, title := t.lane(e), fmt.Sprintf("%s %s", e.Time.UTC().Format(time.TimeOnly), strings.TrimSpace(e.Action+" "+e.State))
		s := span{state: e.State, title: title, x: place(e.Time)}
		if e.Kind == history.Dependent && len(l.spans) == 0 && !e.Began.IsZero() {
			s.x = place(e.Began) // the hold may be older than this process
		}
		switch goesOn := l.unfinished && l.spans[len(l.spans)-1].state == e.State; {
		case e.Kind == history.Action || e.Kind == history.Daemon:
			l.ticks = append(l.ticks, s)
		case goesOn:
		case e.State == "":
			l.finish(s.x)
		default:
			l.finish(s.x)
			l.spans, l.unfinished = append(l.spans, s), true
		}
		// What happened in the part that was dropped is not known, so nothing is drawn there.
		if incident.OmittedAfter(i) > 0 {
			t.finish(place(e.Time))
		}
	}
	if incident.End.IsZero() {
		t.finish(place(now))
	}
	t.finish(100)
	// Causes go above their effects.
	t.lanes = slices.Concat(
		slices.DeleteFunc(slices.Clone(t.lanes), func(l *lane) bool { return !l.probe }),
		slices.DeleteFunc(t.lanes, func(l *lane) bool { return l.probe }))
	return t
}

// markdown returns the address of the incident as Markdown.
func (t timeline) markdown() string {
	first := t.Timeline[0].Time.Format(time.RFC3339Nano)
	return "history?" + url.Values{"target": {t.Target}, "incident": {first}, "format": {"markdown"}}.Encode()
}

// lane returns an entry's lane, which a dependent shares with the actions on it.
func (t *timeline) lane(e history.Entry) *lane {
	name, probe := cmp.Or(e.Name, "Blackwatch"), e.Kind == history.Probe || e.Kind == history.Hosts
	if i := slices.IndexFunc(t.lanes, func(l *lane) bool { return l.name == name && l.probe == probe }); i >= 0 {
		return t.lanes[i]
	}
	t.lanes = append(t.lanes, &lane{name: name, probe: probe})
	return t.lanes[len(t.lanes)-1]
}

func (t *timeline) finish(x float64) {
	for _, l := range t.lanes {
		l.finish(x)
	}
}

func (l *lane) finish(x float64) {
	if l.unfinished {
		last := &l.spans[len(l.spans)-1]
		last.width, l.unfinished = max(x-last.x, 0), false
	}
}
