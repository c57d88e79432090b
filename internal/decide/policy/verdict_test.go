package policy

import (
	"testing"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// Tests spell a run of states with one character each.
var states = map[rune]model.State{'?': model.Unknown, 'U': model.Up, 'D': model.Degraded, 'B': model.Black}

func TestAVerdictMovesOnlyOnAnUnbrokenRun(t *testing.T) {
	for _, tc := range []struct{ results, want string }{
		{"UUBBB", "?UUUB"},
		{"UUBBUBB", "?UUUUUU"},
		{"UDUD", "?DUD"},
		{"BBBUBUD", "??BBBBD"},
		{"UUBB?BBB", "?UUU???B"},
		{"BBB?BUU", "??B???U"},
	} {
		streak, verdict := Streak{Failures: 3, Successes: 2}, model.Unknown
		for i, result := range tc.results {
			if streak.Observe(verdict, states[result]) {
				verdict = states[result]
			}
			if want := states[rune(tc.want[i])]; verdict != want {
				t.Errorf("after %s: %s, want %s", tc.results[:i+1], verdict, want)
			}
		}
	}
}

func TestCombine(t *testing.T) {
	for given, want := range map[string]model.State{"UU": model.Up, "UD": model.Up, "U?": model.Unknown, "?B": model.Black, "BU": model.Black, "UUB": model.Up} {
		var verdicts []Verdict
		for i, state := range given {
			verdicts = append(verdicts, Verdict{Probe: &config.Probe{Name: string(rune('a' + i))}, State: states[state]})
		}
		got, cause := Combine(verdicts, []string{"a", "b"})
		if got != want || (cause == "") != (want == model.Up) {
			t.Errorf("%s: %s because %q, want %s", given, got, cause, want)
		}
	}
}

func TestWhichProbesAFailingPathSilences(t *testing.T) {
	for name, tc := range map[string]struct {
		probe                 config.Probe
		whenUnready, whenDown bool
	}{
		"internal apiserver": {config.Probe{APIServer: &config.APIServerProbe{Via: config.ViaInternal}}, false, false},
		"external apiserver": {config.Probe{APIServer: &config.APIServerProbe{Via: config.ViaExternal}}, true, true},
		"nodeLeases":         {config.Probe{NodeLeases: &config.NodeLeasesProbe{}}, false, false},
		"controllerLease":    {config.Probe{ControllerLease: &config.ControllerLeaseProbe{}}, true, true},
		"webhooks":           {config.Probe{Webhooks: &config.WebhooksProbe{}}, false, true},
		"endpoints":          {config.Probe{Endpoints: &config.EndpointsProbe{}, In: config.InTarget}, false, true},
		"in management":      {config.Probe{Endpoints: &config.EndpointsProbe{}, In: config.InManagement}, false, false},
	} {
		gate := GateOf(tc.probe)
		for path, want := range map[Path]bool{PathReady: false, PathUnready: tc.whenUnready, PathDown: tc.whenDown} {
			if got := gate.Gated && gate.Closed(path); got != want {
				t.Errorf("%s with path %d: silenced = %t, want %t", name, path, got, want)
			}
		}
	}
}
