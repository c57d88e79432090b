package policy

import (
	"slices"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

func TestATaintIsAbandonedAGracePeriodAfterItsLastRenewal(t *testing.T) {
	traces := KeepAliveTraces{Tainted: []string{"kept", "lapsed", "back"}}
	traces.AddLeases([]leaseage.Stamp{
		{Name: "kept", KeptAt: epoch.Add(-time.Minute)},
		{Name: "lapsed", KeptAt: epoch.Add(-time.Minute - time.Second)},
		{Name: "back", Renewed: epoch},
	}, time.Minute, epoch)
	if got, want := traces.Abandoned(), []string{"lapsed", "back"}; !slices.Equal(got, want) {
		t.Errorf("abandoned = %v, want %v", got, want)
	}
}

func TestWhatAReleaseDoesToItsLease(t *testing.T) {
	for name, test := range map[string]struct {
		traces     KeepAliveTraces
		until      time.Time
		evenIfIdle bool
		want       Edit
	}{
		"a node is kept":          {traces: KeepAliveTraces{Renewed: []string{"a"}}, until: epoch, want: Write},
		"or tainted":              {traces: KeepAliveTraces{Tainted: []string{"a"}}, until: epoch, want: Write},
		"none is":                 {until: epoch},
		"but the target is named": {until: epoch, evenIfIdle: true, want: Write},
		"no time ends a release":  {traces: KeepAliveTraces{ReleasedUntil: epoch}, want: Remove},
		"and begins none":         {traces: KeepAliveTraces{Tainted: []string{"a"}}, evenIfIdle: true},
	} {
		if got := test.traces.EditOfRelease(test.until, test.evenIfIdle); got != test.want {
			t.Errorf("%s: %d, want %d", name, got, test.want)
		}
	}
	released := &model.NodeSurvey{ReleaseVersion: "1", ReleasedUntil: epoch}
	if ReleaseIsOver(released, epoch.Add(-time.Second)) || !ReleaseIsOver(released, epoch) || ReleaseIsOver(&model.NodeSurvey{}, epoch) {
		t.Error("the Lease of a release is not deleted exactly when it is over")
	}
}
