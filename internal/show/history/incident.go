// Package history groups a daemon's journal into incidents, and keeps them in memory and in the state directory.
package history

import (
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// Kind is what an Entry is about.
type Kind string

// The kinds.
const (
	Probe     Kind = "probe"
	Dependent Kind = "dependent"
	KeptNodes Kind = "nodes"
	Hosts     Kind = "hosts"
	Action    Kind = "action"
	Daemon    Kind = "daemon"
)

// An Entry is one line of an incident's timeline. Its JSON form is stored, and stays readable in every later release.
type Entry struct {
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	// Name is that of the probe or dependent, and State its new state or, for an action, the outcome.
	Name    string `json:"name,omitempty"`
	State   string `json:"state,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Action  string `json:"action,omitempty"`
	Message string `json:"message"`
	// Cause is the worst finding at the moment that a probe turned Black.
	Cause string `json:"cause,omitempty"`
	// Faults are all that was wrong then, the worst root cause first.
	Faults []model.Fault `json:"faults,omitempty"`
	// Own has the IDs of those that this probe sees itself. It serves to find the entry's incident, and is stored but not shown.
	Own []string `json:"own,omitempty"`
	// Began is when the trouble began, if a Lease or the record of a hold shows that to be before Time.
	Began time.Time `json:"began,omitzero"`
	// Onset is that in the record of a hold.
	Onset model.Onset `json:"onset,omitzero"`
	// ReleasedBy is set on the entry that ends a hold.
	ReleasedBy string `json:"releasedBy,omitempty"`
	Effect     Effect `json:"effect,omitempty"`
}

// Effect is how an Entry bears on its incident.
type Effect string

// The effects. An entry with none belongs to an incident only if one is open.
const (
	// Opens begins an incident, which lasts until its probe or dependent has an entry that Clears.
	Opens  Effect = "opens"
	Clears Effect = "clears"
	// Stands is for an action that is worth keeping by itself.
	Stands Effect = "stands"
)

// An Incident lasts while a target's probe is Black, most of its nodes are dead, a control-plane host is lost, a dependent
// is held or a node is kept Ready.
type Incident struct {
	Target string    `json:"target"`
	Start  time.Time `json:"start"`
	// End is zero while it lasts.
	End time.Time `json:"end,omitzero"`
	// Cause is the first, and Extent all else that failed. Each is worded as it was at its worst.
	Cause      string   `json:"cause"`
	Extent     []string `json:"extent,omitempty"`
	ReleasedBy []string `json:"releasedBy,omitempty"`
	Timeline   []Entry  `json:"timeline"`
	// Omitted counts the entries that were dropped from the middle of a long timeline.
	Omitted int `json:"omitted,omitempty"`

	// troubled is what keeps it open.
	troubled []subject
	// sees has the faults that each of those last saw, and recovered is when one of them last cleared.
	sees      map[subject][]string
	recovered time.Time
	origin    origin
}

type subject struct {
	kind Kind
	name string
}

// maxTimeline keeps the first and the last hundred entries of an incident that flaps.
const maxTimeline = 200

func (i *Incident) add(e Entry) {
	about := subject{e.Kind, e.Name}
	if e.Effect == Clears && slices.Contains(i.troubled, about) {
		i.recovered = e.Time
	}
	i.troubled = slices.DeleteFunc(i.troubled, func(s subject) bool { return s == about && e.Effect != "" })
	if e.Effect == Opens {
		if i.sees == nil {
			i.sees = map[subject][]string{}
		}
		i.troubled, i.sees[about], e.Own = append(i.troubled, about), e.Own, nil
	}
	i.End = time.Time{}
	if len(i.troubled) == 0 {
		i.End, i.recovered = e.Time, e.Time
	}
	i.origin.add(e)
	if e.ReleasedBy != "" && !slices.Contains(i.ReleasedBy, e.ReleasedBy) {
		i.ReleasedBy = append(i.ReleasedBy, e.ReleasedBy)
	}
	if len(i.Timeline) == maxTimeline {
		i.Timeline = slices.Delete(i.Timeline, maxTimeline/2, maxTimeline/2+1)
		i.Omitted++
	}
	i.Timeline = slices.Insert(i.Timeline, i.positionOf(e), e)
}

// positionOf is the end of the timeline, but for an action that is recorded after what it led to.
func (i *Incident) positionOf(e Entry) int {
	position := len(i.Timeline)
	for e.Kind == Action && position > 0 && e.Time.Before(i.Timeline[position-1].Time) {
		position--
	}
	return position
}

// told returns a copy with all that a reader sees.
func (i *Incident) told() Incident {
	return Incident{
		Target: i.Target, Start: i.origin.start, End: i.End, Cause: i.origin.cause().Summary, Extent: i.origin.extent(),
		ReleasedBy: slices.Clone(i.ReleasedBy), Timeline: slices.Clone(i.Timeline), Omitted: i.Omitted,
	}
}

// OmittedAfter returns how many entries are missing after the one at an index of the timeline.
func (i Incident) OmittedAfter(index int) int {
	if index == maxTimeline/2-1 {
		return i.Omitted
	}
	return 0
}

// Since returns the incidents that had not ended before a given time.
func Since(incidents []Incident, since time.Time) []Incident {
	return slices.DeleteFunc(incidents, func(i Incident) bool { return !i.End.IsZero() && i.End.Before(since) })
}

// Of returns the incidents of one target.
func Of(incidents []Incident, target string) []Incident {
	return slices.DeleteFunc(incidents, func(i Incident) bool { return i.Target != target })
}
