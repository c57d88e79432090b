package policy

import (
	"slices"
	"time"
)

// An Override keeps holds off. Its JSON form is stored, and stays readable in every later release.
type Override struct {
	// By is ByRelease or ByMaxHold.
	By string `json:"by"`
	// Until is when the override ends. If zero, it ends once the dependencies of its Holders have been Up.
	Until time.Time `json:"until,omitzero"`
	// User is who ran `release`, as USER@HOST.
	User string `json:"user,omitempty"`
	// Holders are those whose hold reached its limit. Were another to drop the override, they would hold again.
	Holders *Holders `json:"holders,omitempty"`
}

// The values of [Override.By].
const (
	ByRelease = "release"
	ByMaxHold = "maxHold"
)

// Binds reports whether the override keeps holds off at the given time.
func (o *Override) Binds(now time.Time) bool {
	return o != nil && (o.lastsUntilUp() || now.Before(o.Until))
}

func (o *Override) lastsUntilUp() bool { return o != nil && o.Until.IsZero() }

// A SubjectOverride extends an override to the objects that come after it, such as a Node that joins or a Deployment
// that is made again. An override is stored on objects, but is meant for the whole dependent.
type SubjectOverride struct {
	override *Override
	// carriers has the UIDs of the objects on which it was last seen.
	carriers map[string]bool
}

// Extend takes a look at a subject's objects, and gives the override to each that lacks one.
func (s *SubjectOverride) Extend(objects []Object, want Want, now time.Time) {
	carries := func(o Object) bool { return o.Override.Binds(now) && o.OverrideIsOurs }
	carriers := slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return !carries(o) })

	withdrawn := slices.ContainsFunc(objects, func(o Object) bool { return s.carriers[o.UID] && !carries(o) })
	served := want == WantUp && s.override.lastsUntilUp()
	if withdrawn || served || !s.override.Binds(now) {
		*s = SubjectOverride{}
	}
	if len(carriers) > 0 && (s.override != nil || onlyNewcomersLack(carriers, objects, now)) {
		s.override, s.carriers = carriers[0].Override, map[string]bool{}
		for _, o := range carriers {
			s.carriers[o.UID] = true
		}
	}
	for i, o := range objects {
		if s.override != nil && !o.Override.Binds(now) {
			// While another object carries it, a copy would race with a `release --for 0` that is removing them all.
			objects[i].Override, objects[i].OverrideUnrecorded = s.override, len(carriers) == 0
			objects[i].overrideInherited = true
		}
	}
}

// onlyNewcomersLack keeps one object, such as a Node that its kubelet has annotated, from speaking for its elders.
func onlyNewcomersLack(carriers, objects []Object, now time.Time) bool {
	youngest := slices.MaxFunc(carriers, func(a, b Object) int { return a.Created.Compare(b.Created) })
	return !slices.ContainsFunc(objects, func(o Object) bool {
		neverHeld := o.Ignored || o.Refusal != "" || o.Down && !o.Marked
		return !neverHeld && !o.Override.Binds(now) && !o.Created.After(youngest.Created)
	})
}
