// Package schedule reads cron expressions and recurring windows. It does no I/O and takes the time as an argument.
//
// Across a daylight-saving change a schedule behaves as cron(8) does. One that names its hours fires once for each
// such reading of the clock: at the moment of the jump if the reading is skipped, and the first time if it is
// repeated. One that fires in every hour just follows the clock.
package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a scratch image has no zone files

	"github.com/robfig/cron/v3"
)

const (
	// everyHour is the hour field of a schedule that fires in all 24.
	everyHour = 1<<24 - 1
	// maxShift is more than any zone's clock has been moved at once, the date line aside.
	maxShift = 3 * time.Hour
)

var parser = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// Schedule is a series of moments. The zero Schedule never fires.
type Schedule struct {
	every time.Duration
	// fields are matched against clock readings written as UTC, which has no jumps.
	fields *cron.SpecSchedule
	zone   *time.Location
}

// Parse reads five cron fields or a descriptor such as @daily or @every 10m. Times are in UTC, unless the
// expression starts with CRON_TZ=zone or TZ=zone. An expression that never fires is an error.
func Parse(expr string) (Schedule, error) {
	zone, rest := cutZone(expr)
	return parse(rest, zone)
}

func cutZone(expr string) (zone, rest string) {
	expr = strings.Join(strings.Fields(expr), " ")
	for _, prefix := range []string{"CRON_TZ=", "TZ="} {
		if after, ok := strings.CutPrefix(expr, prefix); ok {
			zone, rest, _ = strings.Cut(after, " ")
			return zone, rest
		}
	}
	return "", expr
}

func parse(expr, zoneName string) (Schedule, error) {
	const mend = `write minute, hour, day, month and weekday, such as "0 3 * * SUN"`
	zone, err := time.LoadLocation(zoneName)
	if err != nil {
		return Schedule{}, fmt.Errorf("unknown time zone %q: use an IANA name such as Europe/Berlin", zoneName)
	}
	if expr == "" {
		return Schedule{}, errors.New("the schedule is empty: " + mend)
	}
	if strings.Contains(expr, "=") { // the parser panics on some of these
		return Schedule{}, fmt.Errorf("%q is not a cron schedule: a time zone may be given once, at the start", expr)
	}
	if period, ok := strings.CutPrefix(expr, "@every "); ok {
		every, err := time.ParseDuration(period)
		if err != nil || every < time.Second {
			return Schedule{}, fmt.Errorf("%q needs a duration of 1s or more, such as @every 10m", expr)
		}
		return Schedule{every: every}, nil
	}
	parsed, err := parser.Parse(expr)
	if err != nil {
		return Schedule{}, fmt.Errorf("%q is not a cron schedule (%w): %s", expr, err, mend)
	}
	fields := parsed.(*cron.SpecSchedule) // only @every gives another type
	fields.Location = time.UTC
	// The search spans five years, so from here it meets every date, 29 February included.
	if fields.Next(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Schedule{}, fmt.Errorf("%q never fires: name a day that the month has", expr)
	}
	return Schedule{fields: fields, zone: zone}, nil
}

// Next returns the first moment of the schedule that is later than after.
func (s Schedule) Next(after time.Time) time.Time {
	switch {
	case s.every > 0:
		return after.Add(s.every)
	case s.fields == nil:
		return time.Time{}
	}
	namesHours := s.fields.Hour&everyHour != everyHour

	// Walk the periods in which the zone's offset is constant.
	at := after.In(s.zone)
	from := reading(at)
	for {
		start, end := at.ZoneBounds()
		if !end.IsZero() && !end.After(at) {
			end = at.Add(24 * time.Hour) // where a zone follows a rule, ZoneBounds ends a leap year a day early
		}
		if namesHours && !start.IsZero() && at.Sub(start) < maxShift {
			if shown := reading(start.Add(-time.Nanosecond)); shown.After(from) {
				from = shown // the clock went back, and these readings have had their turn
			}
		}
		match := s.match(from)
		_, offset := at.Zone()
		moment := match.Add(-time.Duration(offset) * time.Second).In(s.zone)
		if end.IsZero() || moment.Before(end) {
			return moment
		}
		if namesHours && match.Before(reading(end)) {
			return end // the clock jumps over the match
		}
		at, from = end, reading(end).Add(-time.Nanosecond)
	}
}

// match returns the first clock reading after from that fits the fields.
func (s Schedule) match(from time.Time) time.Time {
	if next := s.fields.Next(from); !next.IsZero() {
		return next
	}
	return s.fields.Next(from.AddDate(4, 0, 0)) // leap days can be eight years apart
}

// reading returns what a clock in t's zone shows, as a time in UTC.
func reading(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}
