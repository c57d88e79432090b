package schedule

import (
	"fmt"
	"time"
)

// maxOverlaps bounds the search for the end of openings that run into each other, which may have none.
const maxOverlaps = 1000

// Window is a period that opens on a schedule and lasts a fixed elapsed time. The zero Window is never open.
type Window struct {
	opens    Schedule
	duration time.Duration
}

// NewWindow returns the window that opens at the times of a cron expression, read in an IANA zone (UTC if empty).
func NewWindow(expr string, duration time.Duration, zone string) (Window, error) {
	inline, rest := cutZone(expr)
	switch {
	case zone == "":
		zone = inline
	case inline != "" && inline != zone:
		return Window{}, fmt.Errorf("the schedule is in %q but timeZone is %q: keep one of them", inline, zone)
	}
	opens, err := parse(rest, zone)
	if err != nil {
		return Window{}, err
	}
	if opens.every > 0 {
		return Window{}, fmt.Errorf(`%q does not say when the window opens: write cron fields, such as "0 3 * * SUN"`, rest)
	}
	if duration <= 0 {
		return Window{}, fmt.Errorf("a window of %s is never open: give it a duration such as 2h", duration)
	}
	return Window{opens: opens, duration: duration}, nil
}

// At reports whether the window is open, and when it next closes or opens.
// For a window that never closes, until is some later moment at which to ask again.
func (w Window) At(now time.Time) (open bool, until time.Time) {
	opening := w.opens.Next(now.Add(-w.duration))
	if opening.IsZero() || opening.After(now) {
		return false, opening
	}
	until = opening.Add(w.duration)
	for range maxOverlaps {
		if opening = w.opens.Next(opening); opening.After(until) {
			break
		}
		until = opening.Add(w.duration)
	}
	return true, until
}

// Windows are a target's maintenance windows.
type Windows []Window

// At reports whether any is open, and when that may change, but no later than the horizon from now.
func (all Windows) At(now time.Time, horizon time.Duration) (open bool, next time.Time) {
	next = now.Add(horizon)
	for _, window := range all {
		isOpen, until := window.At(now)
		if open = open || isOpen; until.After(now) && until.Before(next) {
			next = until
		}
	}
	return open, next
}
