package policy

import (
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
)

func TestWhatIsEndedWithNobodyWatching(t *testing.T) {
	lost := Object{Marked: true, RecordLost: true, Hold: LostHold(epoch)}
	if end := config.DefaultMaxHold.End(epoch); lost.PastRecordedEnd(end.Add(-time.Second)) || !lost.PastRecordedEnd(end) {
		t.Errorf("a lost hold ends at %s, want %s", RecordedEnd(*lost.Hold), end)
	}
	for name, test := range map[string]struct {
		object           Object
		daemonRuns, ends bool
	}{
		"a hold with its record":   {ends: true},
		"beside a daemon":          {daemonRuns: true},
		"one whose record is lost": {object: lost},
	} {
		if refusal := test.object.UnattendedRefusal(test.daemonRuns); (refusal == "") != test.ends {
			t.Errorf("%s: the refusal is %q", name, refusal)
		}
	}
}
