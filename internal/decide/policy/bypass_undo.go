package policy

import "time"

// This file says what is left of a bypass after a command or a reload.

// A BypassRelease is a `release` of a target's bypasses.
type BypassRelease struct {
	Instance string
	// Until is how long no bypass is to come back. With zero no record stays.
	Until time.Time
	// EvenIfNone records Until also where there is no bypass.
	EvenIfNone bool
}

// Leaves returns how a webhook stands after the release. listed is whether the config allows a bypass of it.
func (r BypassRelease) Leaves(have Bypass, listed bool, now time.Time) Bypass {
	inAnothersCare := !listed && !have.abandoned(r.Instance, now)
	nothingToRecord := have == Bypass{} && !r.EvenIfNone
	switch {
	case inAnothersCare, nothingToRecord:
		return have
	case !listed, r.Until.IsZero():
		return Bypass{}
	case have.Ended != "":
		have.Entry, have.OffUntil = false, r.Until
		return have
	}
	return Bypass{BypassRecord: BypassRecord{OffUntil: r.Until}}
}

// abandoned reports whether a bypass that our config does not cover is in nobody else's care.
func (s Bypass) abandoned(instance string, now time.Time) bool {
	return s.Owner == instance || s.Entry && s.Readable(now) && !now.Before(s.End().Add(foreignRemovalDelay))
}

// Afresh drops the instance's own bypass once its time is over, with the record that would bar the next. A person can
// then ask for a new one.
func (s Bypass) Afresh(instance string, maxDuration time.Duration, now time.Time) Bypass {
	isOver := s.Ended != "" || now.Sub(s.Since) >= maxDuration
	if s.Owner == instance && isOver {
		return Bypass{BypassRecord: BypassRecord{OffUntil: s.OffUntil}}
	}
	return s
}

// Unclaimed returns how a webhook stands once an instance's config no longer lists it. The bypasses of others stay.
func (s Bypass) Unclaimed(instance string) Bypass {
	if s.Owner == instance {
		return Bypass{}
	}
	return s
}
