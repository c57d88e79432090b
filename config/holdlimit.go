package config

import (
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// A HoldLimit is the longest that a hold lasts: a duration, or Never.
type HoldLimit time.Duration

const (
	// DefaultMaxHold is time enough for whoever is paged to mend an outage, or to decide that the hold should go on.
	DefaultMaxHold = HoldLimit(2 * time.Hour)
	// Never lifts the limit.
	Never HoldLimit = -1

	neverText = "never"
)

// End returns when a hold that began at the given time must end. It is zero for Never.
func (l HoldLimit) End(since time.Time) time.Time {
	if l == Never {
		return time.Time{}
	}
	return since.Add(time.Duration(l))
}

func (l HoldLimit) String() string {
	if l == Never {
		return neverText
	}
	return time.Duration(l).String()
}

// MarshalText writes the limit as a config does.
func (l HoldLimit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

func (d *decoder) holdLimit(n *yaml.Node, at key) HoldLimit {
	text := strings.TrimSpace(n.Value)
	if n.Kind != yaml.ScalarNode {
		d.fail(at, "found %s; write a duration such as 2h, or never", shape(n))
		return 0
	}
	if strings.EqualFold(text, neverText) {
		return Never
	}
	if limit, err := time.ParseDuration(text); err == nil && limit <= 0 {
		d.fail(at, "must be more than zero; write never for a hold with no limit")
		return 0
	}
	return HoldLimit(d.duration(text, at))
}
