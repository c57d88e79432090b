package policy

import (
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// A SubjectOverride extends an override to the objects that come after it, such as a Node that joins or a Deployment
// that is made again. An override is stored on objects, but is meant for the whole dependent.
//
// One object must not speak for the others, since a kubelet can write any record on its Node. So an override extends
// only to newcomers, and only while no older object could be held.
type SubjectOverride struct {
	override *model.Override
	// These have UIDs: of the objects that last carried the override, and of the others at the last look but for
	// newcomers that it covers. elders is nil before the first look.
	carriers, elders map[string]bool
}

// Extend takes a look at a subject's objects, and gives the override to the newcomers.
func (s *SubjectOverride) Extend(objects []Object, want model.Want, now time.Time) {
	carries := func(o Object) bool { return o.Override.Binds(now) && o.OverrideIsOurs }
	couldBeHeld := func(o Object) bool {
		return !o.Down && !o.Marked && !o.Ignored && o.Refusal == "" && !o.Override.Binds(now)
	}
	carriers := slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return !carries(o) })
	isNewcomer := s.newcomerTest(carriers)

	withdrawn := slices.ContainsFunc(objects, func(o Object) bool { return s.carriers[o.UID] && !carries(o) })
	served := want == model.WantUp && s.override.LastsUntilUp()
	elderCouldBeHeld := slices.ContainsFunc(objects, func(o Object) bool { return couldBeHeld(o) && !isNewcomer(o) })
	switch {
	case len(carriers) > 0 && !elderCouldBeHeld:
		s.override, s.carriers = carriers[0].Override, uidsOf(carriers)
	case elderCouldBeHeld, withdrawn, served, !s.override.Binds(now):
		s.override, s.carriers = nil, nil
	}

	s.elders = uidsOf(objects)
	for i, o := range objects {
		if s.override != nil && couldBeHeld(o) {
			delete(s.elders, o.UID)
			// While another object carries it, a copy would race with a `release --for 0` that is removing them all.
			objects[i].Override, objects[i].overrideInherited, objects[i].OverrideUnrecorded = s.override, true, len(carriers) == 0
		}
	}
}

// newcomerTest goes by the last look. At the first it goes by age, and takes the word of no fewer than two carriers.
func (s *SubjectOverride) newcomerTest(carriers []Object) func(Object) bool {
	if elders := s.elders; elders != nil {
		return func(o Object) bool { return !elders[o.UID] }
	}
	if len(carriers) < 2 {
		return func(Object) bool { return false }
	}
	youngest := slices.MaxFunc(carriers, func(a, b Object) int { return a.Created.Compare(b.Created) })
	return func(o Object) bool { return o.Created.After(youngest.Created) }
}

func uidsOf(objects []Object) map[string]bool {
	uids := make(map[string]bool, len(objects))
	for _, o := range objects {
		uids[o.UID] = true
	}
	return uids
}
