package loop

import (
	"testing"
	"time"
)

func TestAPulseNoticesAStandstillByEitherClock(t *testing.T) {
	for name, test := range map[string]struct {
		monotonic, wall time.Duration
		stoodStill      bool
	}{
		"on time":          {time.Second, time.Second, false},
		"a little late":    {3 * time.Second, 3 * time.Second, false},
		"paused":           {time.Minute, time.Minute, true},
		"suspended":        {time.Second, time.Hour, true},
		"a clock set back": {time.Second, -time.Hour, false},
		"paused, and that": {time.Minute, -time.Hour, true},
	} {
		var pulse Pulse
		start := time.Now()
		pulse.beat(start, start)
		pulse.beat(start.Add(test.monotonic), start.Add(test.wall))
		if got := !pulse.resumed.IsZero(); got != test.stoodStill {
			t.Errorf("%s: stood still = %t", name, got)
		}
	}
}
