package leasesweep

import (
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/observe/diagnose"
)

func TestOurLeaseLastsUntilItsNextRenewal(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		interval time.Duration
		schedule string
		want     time.Duration
	}{
		"the default interval":             {10 * time.Second, "", 30 * time.Second},
		"three runs shorter than a search": {2 * time.Second, "", diagnose.LongestDiagnosis},
		"a schedule":                       {10 * time.Second, "*/10 * * * *", 30 * time.Minute},
	} {
		spec := config.Probe{Timing: config.Timing{Interval: test.interval}, Schedule: test.schedule}
		if got := LeaseDuration(spec, noon); got != test.want {
			t.Errorf("%s: the Lease lasts %s, want %s", name, got, test.want)
		}
	}
}
