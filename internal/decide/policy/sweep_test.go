package policy

import (
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

func TestRecordedEnd(t *testing.T) {
	since := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	for name, tc := range map[string]struct {
		hold model.Hold
		want time.Time
	}{
		"a limit":                       {model.Hold{Until: since.Add(8 * time.Hour)}, since.Add(8 * time.Hour)},
		"maxHold: never":                {model.Hold{Unlimited: true}, time.Time{}},
		"holders, and no end":           {model.Hold{Holders: &model.Holders{}}, time.Time{}},
		"an earlier release":            {model.Hold{Target: "prod"}, since.Add(2 * time.Hour)},
		"an earlier release, for fleet": {model.Hold{Target: "tenants/a"}, since.Add(2 * time.Hour)},
		"an earlier release's prober":   {model.Hold{Target: "shoots/shoot--a--b"}, time.Time{}},
		"a shoot with a limit":          {model.Hold{Target: "shoots/shoot--a--b", Until: since.Add(time.Hour)}, since.Add(time.Hour)},
	} {
		tc.hold.Since = since
		if got := RecordedEnd(tc.hold); !got.Equal(tc.want) {
			t.Errorf("%s: %s, want %s", name, got, tc.want)
		}
	}
}

func TestWhereOrphansAreSearchedFor(t *testing.T) {
	held := func(in config.Place) config.Dependent {
		return config.Dependent{In: in, ScaleDown: &config.ScaleDown{}}
	}
	for name, test := range map[string]struct {
		dependent config.Dependent
		phase     Phase
		want      bool
	}{
		"an active target":       {held(config.InTarget), Active, true},
		"a shoot that sleeps":    {held(config.InTarget), Stopped, false},
		"or is waking up":        {held(config.InTarget), Waiting, false},
		"its seed":               {held(config.InManagement), Stopped, true},
		"the host":               {held(""), Active, false},
		"what is only restarted": {config.Dependent{In: config.InTarget}, Active, false},
	} {
		if got := IsSearchedForOrphans(test.dependent, Lifecycle{Phase: test.phase}); got != test.want {
			t.Errorf("%s: %t, want %t", name, got, test.want)
		}
	}
}
