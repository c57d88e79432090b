package verdict

import (
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/probe"
)

// Tests spell a run of states with one character each.
var states = map[rune]probe.State{'?': probe.Unknown, 'U': probe.Up, 'D': probe.Degraded, 'B': probe.Black}

func TestTrackerMovesOnlyOnAnUnbrokenRun(t *testing.T) {
	for _, tc := range []struct{ results, want string }{
		{"UUBBB", "?UUUB"},
		{"UUBBUBB", "?UUUUUU"},
		{"UDUD", "?DUD"},
		{"BBBUBUD", "??BBBBD"},
		{"UUBB?BBB", "?UUU???B"},
		{"BBB?BUU", "??B???U"},
	} {
		tracker := NewTracker("p", "apiserver", 3, 2, time.Time{})
		for i, result := range tc.results {
			tracker.Observe(time.Time{}, probe.Result{State: states[result], Reason: strings.Repeat("x", i)})
			if got, want := tracker.Verdict().State, states[rune(tc.want[i])]; got != want {
				t.Errorf("after %s: %s, want %s", tc.results[:i+1], got, want)
			}
		}
	}
}

func TestSinceIsWhenTheStateWasEntered(t *testing.T) {
	tracker := NewTracker("p", "apiserver", 2, 1, time.Unix(0, 0))
	for i, result := range "UBBBB" {
		tracker.Observe(time.Unix(int64(i), 0), probe.Result{State: states[result]})
	}
	if got := tracker.Verdict().Since.Unix(); got != 2 {
		t.Errorf("Black since %d, want 2", got)
	}
}

func TestCombine(t *testing.T) {
	for given, want := range map[string]probe.State{"UU": probe.Up, "UD": probe.Up, "U?": probe.Unknown, "?B": probe.Black, "BU": probe.Black, "UUB": probe.Up} {
		var verdicts []Verdict
		for i, state := range given {
			verdicts = append(verdicts, Verdict{Name: string(rune('a' + i)), Result: probe.Result{State: states[state]}})
		}
		got, cause := Combine(verdicts, []string{"a", "b"})
		if got != want || (cause == "") != (want == probe.Up) {
			t.Errorf("%s: %s because %q, want %s", given, got, cause, want)
		}
	}
}

func TestSharedCause(t *testing.T) {
	is := func(name, kind string, state probe.State) Verdict {
		return Verdict{Name: name, Kind: kind, Result: probe.Result{State: state}}
	}
	silent := is("own", "controllerLease", probe.Black)
	for name, tc := range map[string]struct {
		verdicts []Verdict
		path     string
		want     string
	}{
		"a wedged controller":       {verdicts: []Verdict{silent, is("renewal", "leaseRenewal", probe.Up)}},
		"renewals are refused":      {verdicts: []Verdict{silent, is("renewal", "leaseRenewal", probe.Black)}, want: "renewal is Black"},
		"renewals cannot be tried":  {verdicts: []Verdict{silent, is("renewal", "leaseRenewal", probe.Unknown)}, want: "renewal is Unknown"},
		"something other than that": {verdicts: []Verdict{is("own", "endpoints", probe.Black), is("renewal", "leaseRenewal", probe.Black)}},
		"etcd":                      {verdicts: []Verdict{is("own", "apiserver", probe.Black)}, path: "EtcdUnavailable", want: "etcd"},
	} {
		got := SharedCause(tc.verdicts, []string{"own"}, probe.Result{Reason: tc.path})
		if !strings.Contains(got, tc.want) || (got == "") != (tc.want == "") {
			t.Errorf("%s: cause %q, want one with %q", name, got, tc.want)
		}
	}
}
