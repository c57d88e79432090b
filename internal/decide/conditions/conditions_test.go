package conditions

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"pgregory.net/rapid"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// target has one probe for each condition, in their order, and then four more.
func target(t *testing.T) config.Target {
	t.Helper()
	cfg, err := config.Parse([]byte(`
apiVersion: blackwatch.dev/v1
kind: Config
management: {}
targets:
- name: shoot
  internal: {}
  external: {}
  conditionThresholds: {SystemComponentsHealthy: 0s}
  probes:
  - {name: apiserver, apiserver: {}}
  - {name: control-plane, workloads: {namespace: shoot}}
  - {name: kubelets, nodeLeases: {}}
  - {name: system, workloads: {}, in: target}
  - {name: leader, controllerLease: {name: leader}}
  - {name: balancer, apiserver: {via: external}}
  - {name: aside, condition: None, webhooks: {}}
  - {name: nodes, nodes: {}}`), "config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Targets[0]
}

// verdicts reads a letter for each probe: Up, Degraded, Black, Held, or ? for Unknown. The rest are Up.
func verdicts(spec config.Target, letters string) []verdict.Verdict {
	results := map[byte]verdict.Result{
		'U': {State: model.Up}, 'D': {State: model.Degraded}, 'B': {State: model.Black, Reason: "Broken"},
		'H': {State: model.Degraded, Reason: "WorkloadsHeld"}, '?': {},
	}
	letters += strings.Repeat("U", len(spec.Probes))
	var list []verdict.Verdict
	for i, p := range spec.Probes {
		list = append(list, verdict.Verdict{Name: p.Name, Kind: p.Kind(), Result: results[letters[i]], Seen: true})
	}
	return list
}

func statuses(conditions []model.Condition) (letters string) {
	for _, c := range conditions {
		letters += c.Status[:1]
	}
	return letters
}

func TestConditionsOverTime(t *testing.T) {
	type step struct {
		second       int
		probes, want string // want has the first letter of each status
		reason       string // of some condition
		life         policy.Lifecycle
	}
	healthy := step{probes: "U", want: "TTTT", reason: "ControlPlaneRunning"}
	for name, steps := range map[string][]step{
		"a failure is Progressing for its threshold, and success counts at once": {
			healthy,
			{second: 10, probes: "UBBB", want: "TPPF", reason: "TooManyExpiredNodeLeases"},
			{second: 69, probes: "UBBB", want: "TPPF"},
			{second: 70, probes: "UBBB", want: "TFPF", reason: "Broken"},
			{second: 310, probes: "UBBB", want: "TFFF"},
			{second: 311, probes: "U", want: "TTTT"},
			{second: 312, probes: "UB", want: "TPTT"},
		},
		"from Unknown a failure is False at once": {
			{probes: "UB", want: "TFTT"},
			{second: 1, probes: "UU?", want: "TTUT", reason: "ConditionCheckError"},
			{second: 2, probes: "UUB", want: "TTFT"},
		},
		"a failure outweighs a probe that could not look": {{probes: "U?UUB", want: "TFTT"}},
		"Degraded and None do not fail a condition":       {{probes: "DDDDDDB", want: "TTTT"}},
		"held controllers do":                             {{probes: "UH", want: "TFTT", reason: "ControllersScaledDown"}},
		"a dead apiserver blinds all but the management cluster": {
			healthy,
			{second: 1, probes: "BB????", want: "PPUU", reason: "APIServerDown"},
			{second: 61, probes: "BB????", want: "FFUU", reason: "Broken"},
			{second: 62, probes: "BU????", want: "FUUU"},
		},
		"a dead load balancer blinds nothing": {{probes: "UUUUUB", want: "FTTT", reason: "HealthzRequestFailed"}},
		"a pardon lasts as long as the operation": {
			{probes: "UB", want: "TPTT", life: policy.Lifecycle{Pardon: true}},
			{second: 999, probes: "UB", want: "TPTT", life: policy.Lifecycle{Pardon: true}},
			{second: 1000, probes: "UB", want: "TFTT"},
		},
		"a hibernated shoot is not checked": {
			{probes: "BBBB", want: "TTTT", reason: "ConditionNotChecked", life: policy.Lifecycle{Phase: policy.Stopped, Hibernated: true}},
		},
		"nor is one that its owner took back": {
			{probes: "U", want: "UUUU", reason: "ConditionNotChecked", life: policy.Lifecycle{Phase: policy.Stopped}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			spec := target(t)
			tracker := New(spec)
			for _, s := range steps {
				got := tracker.Update(start.Add(time.Duration(s.second)*time.Second), verdicts(spec, s.probes), s.life)
				hasReason := s.reason == "" || slices.ContainsFunc(got, func(c model.Condition) bool { return c.Reason == s.reason })
				if statuses(got) != s.want || !hasReason {
					t.Fatalf("at %d s: got %+v, want %s %s", s.second, got, s.want, s.reason)
				}
			}
		})
	}
}

func TestAConditionWithNoProbeIsUnknown(t *testing.T) {
	spec := target(t)
	spec.Probes = spec.Probes[:1]
	if got := New(spec).Update(start, verdicts(spec, "U"), policy.Lifecycle{}); statuses(got) != "TUUU" {
		t.Errorf("got %+v", got)
	}
}

func TestNoConditionIsTrueOfWhatNoProbeLookedAt(t *testing.T) {
	parse := func(keys string) config.Target {
		cfg, err := config.Parse([]byte("{apiVersion: blackwatch.dev/v1, kind: Config, targets: [{name: a, internal: {}, "+keys+"}]}"), "config.yaml")
		if err != nil {
			t.Fatal(err)
		}
		return cfg.Targets[0]
	}
	partial := parse("probes: [{name: a, apiserver: {}}, {name: b, leaseRenewal: {}}, {name: c, nodeLeases: {}}, {name: d, discovery: {}}]")
	tracker := New(partial)
	for _, step := range []struct{ probes, want string }{{"U", "TUUU"}, {"UBBB", "TPPP"}, {"UDDD", "TUUU"}} {
		if got := tracker.Update(start, verdicts(partial, step.probes), policy.Lifecycle{}); statuses(got) != step.want {
			t.Errorf("probes of parts that are %s: got %+v, want %s", step.probes, got, step.want)
		}
	}

	unmatched := verdict.Result{State: model.Up, Evidence: evidence.Evidence{Unseen: &evidence.Unseen{Reason: model.ReasonNothingMatched}}}
	two := parse("probes: [{name: a, workloads: {}}, {name: b, workloads: {namespace: misspelt}}]")
	oneUnmatched := verdicts(two, "U")
	oneUnmatched[1].Result = unmatched
	if got := New(two).Update(start, oneUnmatched, policy.Lifecycle{}); statuses(got) != "UUUU" {
		t.Errorf("one of two probes matches nothing: got %+v", got)
	}

	defaults := parse("defaultProbes: {}")
	hidden := verdict.Result{Reason: model.ReasonLeaseMissing}
	for name, c := range map[string]struct {
		results map[string]verdict.Result
		want    string
	}{
		"all is seen":            {nil, "TTTT"},
		"Leases are hidden":      {map[string]verdict.Result{"controllerLease": hidden}, "TTTT"},
		"and so are controllers": {map[string]verdict.Result{"controllerLease": hidden, "pendingWork": {Reason: model.ReasonNoControllers}}, "TUTT"},
		"nodes may not be read":  {map[string]verdict.Result{"nodes": {Reason: model.ReasonNotPermitted}}, "TTUT"},
		"a node is not ready":    {map[string]verdict.Result{"nodes": {State: model.Degraded}}, "TTFT"},
		"there is no workload":   {map[string]verdict.Result{"workloads": {Reason: model.ReasonNothingMatched}}, "TTTU"},
		"there is no node":       {map[string]verdict.Result{"nodes": unmatched, "nodeLeases": unmatched}, "TTUT"},
	} {
		all := verdicts(defaults, "U")
		for i, v := range all {
			if result, differs := c.results[v.Kind]; differs {
				all[i].Result = result
			}
		}
		if got := New(defaults).Update(start, all, policy.Lifecycle{}); statuses(got) != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

func TestReadingConditionsDoesNotChangeThem(t *testing.T) {
	spec := target(t)
	rapid.Check(t, func(t *rapid.T) {
		rarely, often, now := New(spec), New(spec), start
		for _, letters := range rapid.SliceOf(rapid.StringMatching(`[UDB?]{8}`)).Draw(t, "rounds") {
			current := verdicts(spec, letters)
			a, b := rarely.Update(now, current, policy.Lifecycle{}), often.Update(now, current, policy.Lifecycle{})
			if statuses(a) != statuses(b) {
				t.Fatalf("%s when read rarely, %s when read often", statuses(a), statuses(b))
			}
			for range rapid.IntRange(0, 20).Draw(t, "reads") {
				now = now.Add(20 * time.Second)
				often.Update(now, current, policy.Lifecycle{})
			}
		}
	})
}
