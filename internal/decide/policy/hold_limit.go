package policy

import (
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// This file has the limit of a hold for those who know only its record, and not the config that made it.

// LostHold stands in for the record of a hold on the host, of which only the start is known. It has the default limit
// unless a config gives it another.
func LostHold(since time.Time) *model.Hold {
	since = storable(since.UTC())
	return &model.Hold{Cause: "of an outage whose record is lost", Since: since, Until: config.DefaultMaxHold.End(since)}
}

// OrphanEnd returns when a hold that no config covers is ended. It is zero if there is no record, or no limit.
func OrphanEnd(hold *model.Hold) time.Time {
	if hold == nil {
		return time.Time{}
	}
	return TakeoverTime(RecordedEnd(*hold))
}

// PastRecordedEnd reports whether the object has a hold whose record says that it is over.
func (o Object) PastRecordedEnd(now time.Time) bool {
	return o.Marked && o.Hold != nil && Reached(RecordedEnd(*o.Hold), now)
}

// UnattendedRefusal says why `release --overdue` leaves a hold alone that is past its recorded end.
// It is empty if the hold is to end.
func (o Object) UnattendedRefusal(daemonRuns bool) string {
	switch {
	case o.RecordLost:
		return "left alone, since its maxHold is lost with its record"
	case daemonRuns: // its config may give the hold another limit than the record has
		return "left to the daemon that is running"
	}
	return ""
}

// OverrideAtLimit returns what the end of such a hold leaves: the override of maxHold, or that of a `release` which was cut short.
func (o Object) OverrideAtLimit(now time.Time) *model.Override {
	if o.Override.Binds(now) {
		return o.Override
	}
	return &model.Override{By: model.ByMaxHold}
}
