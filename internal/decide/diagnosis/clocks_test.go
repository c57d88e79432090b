package diagnosis

import (
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

func TestClockWarnings(t *testing.T) {
	written := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, tc := range map[string]struct {
		stamp leaseage.Stamp
		want  string
	}{
		"behind":           {leaseage.Stamp{Written: written, Renewed: written.Add(-time.Hour + time.Second)}, "60m behind"},
		"ahead":            {leaseage.Stamp{Written: written, Renewed: written.Add(5 * time.Minute)}, "5m ahead"},
		"a slow write":     {leaseage.Stamp{Written: written, Renewed: written.Add(-30 * time.Second)}, ""},
		"a release":        {leaseage.Stamp{Name: marks.KeepAliveRelease, Written: written, Renewed: written.Add(time.Hour)}, ""},
		"never renewed":    {leaseage.Stamp{Written: written}, ""},
		"no managedFields": {leaseage.Stamp{Renewed: written}, ""},
	} {
		got := strings.Join(ClockWarnings([]leaseage.Stamp{tc.stamp}), "")
		if !strings.Contains(got, tc.want) || tc.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
