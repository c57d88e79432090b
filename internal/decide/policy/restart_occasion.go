package policy

import (
	"maps"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// An Occasion is one outage, one recovery, or the daemon's start.
type Occasion struct {
	Why   string
	Began time.Time
	// until is zero for an occasion that lasts as long as the state does.
	until time.Time
	// once ends the occasion after the first look that nothing bars.
	once bool
	// owed holds, for each group that has had its restart, the candidates that were there and whether they are still
	// owed theirs. A successor is not among them: it never saw the outage, so if it fails too it has reasons of its own.
	owed map[model.Digest]map[model.Digest]bool
}

// Observe takes the state of the dependencies.
func (r *Restarts) Observe(intent model.Intent, now time.Time) {
	if intent.State == model.Unknown || agree(intent.State, r.settled) {
		return
	}
	recovered := r.Spec.When == config.WhenRecovered && intent.State.Working()
	switch {
	case r.Spec.When == config.WhenBlack && intent.State == model.Black:
		r.occasion = newOccasion(intent.Cause, now)
	case recovered && r.settled == model.Black:
		r.occasion = r.recovery(now)
	case recovered && r.Spec.AtStart != nil && *r.Spec.AtStart:
		r.occasion = newOccasion("it was failing when we started, with its dependencies up", now)
		r.occasion.once = true
	default:
		r.occasion = nil
	}
	if r.settled = intent.State; r.settled == model.Black {
		r.outageBegan = now
	}
}

func newOccasion(why string, began time.Time) *Occasion {
	return &Occasion{Why: why, Began: began, owed: map[model.Digest]map[model.Digest]bool{}}
}

func (r *Restarts) recovery(at time.Time) *Occasion {
	o := newOccasion("what it depends on has recovered", at)
	o.until = at.Add(r.Spec.Window)
	return o
}

func (o *Occasion) isRecovery() bool { return o != nil && !o.until.IsZero() }

// Outage returns what the next process should know, or the zero value if there is nothing to add to what is stored.
// While an outage lasts, the answer changes with the time alone, and changesAt says when.
func (r *Restarts) Outage(intent model.Intent, now time.Time) (outage model.Outage, changesAt time.Time) {
	if r.Spec.When == config.WhenRecovered && intent.State == model.Black {
		// A crash costs the next process this much of its window. The steps of all dependents fall together, in one write.
		step := max(r.Spec.Window/10, time.Second)
		stepBegan := now.Truncate(step)
		return model.Outage{WindowFrom: storable(model.Latest(r.outageBegan, stepBegan))}, stepBegan.Add(step)
	}
	o, _ := r.Occasion(intent, now)
	if !o.isRecovery() {
		return model.Outage{}, time.Time{}
	}
	outage = model.Outage{WindowFrom: storable(o.Began), Owed: map[model.Digest][]model.Digest{}}
	for group, candidates := range o.owed {
		served := func(id model.Digest) bool { return !candidates[id] }
		outage.Owed[group] = slices.DeleteFunc(slices.Sorted(maps.Keys(candidates)), served)
	}
	return outage, time.Time{}
}

// storable leaves out the digits of a time that a store may not keep.
func storable(t time.Time) time.Time { return t.Truncate(time.Millisecond) }

// Recall takes what an earlier process or another leader knew, once the dependencies are seen to work. Its window is
// counted from the stored time and never from now, since the recovery may have come at any moment in between.
func (r *Restarts) Recall(stored model.Outage, now time.Time) {
	byWrongClock := stored.WindowFrom.After(now.Add(r.Spec.Window))
	if r.Spec.When != config.WhenRecovered || !r.settled.Working() || byWrongClock {
		return
	}
	sawARecovery := r.occasion.isRecovery()
	knowsMore := !sawARecovery || stored.WindowFrom.After(r.occasion.Began)
	windowIsOpen := now.Sub(stored.WindowFrom) < r.Spec.Window
	sameOutage := sawARecovery && !stored.WindowFrom.Before(storable(r.outageBegan))
	switch {
	case knowsMore && windowIsOpen:
		r.occasion, r.outageBegan = r.recovery(stored.WindowFrom), stored.WindowFrom
	case !sameOutage:
		return
	}
	for group, ids := range stored.Owed {
		r.occasion.owed[group] = map[model.Digest]bool{}
		for _, id := range ids {
			r.occasion.owed[group][id] = true
		}
	}
}

// Occasion returns the reason to restart, or nil, and whether it may be acted on now.
func (r *Restarts) Occasion(intent model.Intent, now time.Time) (o *Occasion, due bool) {
	if o = r.occasion; o == nil || !o.until.IsZero() && !now.Before(o.until) {
		return nil, false
	}
	return o, intent.State != model.Unknown && (!o.once || !intent.AnyBar().Applies())
}

// Looked says that all candidates have been judged on an occasion.
func (r *Restarts) Looked(o *Occasion) {
	if o.once && r.occasion == o {
		r.occasion = nil
	}
}

// Charged begins a group's restart, which each of the given candidates is owed.
func (o *Occasion) Charged(group string, ids []string) {
	owed := map[model.Digest]bool{}
	for _, id := range ids {
		owed[model.DigestOf(id)] = true
	}
	o.owed[model.DigestOf(group)] = owed
}

// Served says that a candidate's restart was made, or may have been.
func (o *Occasion) Served(group, id string) {
	o.owed[model.DigestOf(group)][model.DigestOf(id)] = false
}
