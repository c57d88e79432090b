package notify

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

const rulesFile = "../../../deploy/monitoring/alerts.yaml"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSameAlertsAsTheRuleFileAndAllDocumented(t *testing.T) {
	var file struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	data, err := os.ReadFile(rulesFile)
	must(t, err)
	must(t, yaml.Unmarshal(data, &file))
	manual, err := os.ReadFile("../../../docs/reference/metrics.md")
	must(t, err)

	var ours, theirs []string
	for _, r := range rules {
		ours = append(ours, r.name)
	}
	for i, group := range file.Groups {
		for _, r := range group.Rules {
			if i == 0 {
				theirs = append(theirs, r.Alert)
			}
			if !strings.Contains(string(manual), "`"+r.Alert+"`") {
				t.Errorf("the manual lacks %s", r.Alert)
			}
		}
	}
	if diff := cmp.Diff(theirs, ours); diff != "" {
		t.Errorf("alerts (-file +notify):\n%s", diff)
	}
}

// history is a document a minute, in which everything that a rule looks at goes wrong and right again at random.
func history(minutes int) (all []report.Document) {
	random := rand.New(rand.NewPCG(1, 2))
	since := map[string]time.Time{}
	for minute := range minutes {
		d := report.Document{Time: time.Unix(int64(minute)*60, 0), Instance: "host-1"}
		// wrong flips once in so many minutes on average.
		wrong := func(what string, every int) bool {
			if random.IntN(every) == 0 {
				if since[what].IsZero() {
					since[what] = d.Time
				} else {
					delete(since, what)
				}
			}
			return !since[what].IsZero()
		}
		either := func(what string, every int, bad, good string) string {
			if wrong(what, every) {
				return bad
			}
			return good
		}
		d.Config.Error = either("config", 6, "bad", "")
		d.Problems = strings.Fields(either("problems", 6, "bad", ""))
		if wrong("orphans", 6) {
			d.Orphans = []report.Orphan{{}}
		}
		for _, name := range []string{"a", "b"} {
			target := report.Target{Name: name, CanAct: !wrong(name+"act", 6), Paused: either(name+"paused", 25, "maintenance", "")}
			target.Muted = target.Paused != "" && name == "b"
			for _, p := range []string{"p", "q"} {
				state := probe.Up
				if wrong(name+p+"degraded", 30) {
					state = probe.Degraded
				}
				if wrong(name+p+"black", 10) {
					state = probe.Black
				}
				if wrong(name+p+"unknown", 14) {
					state = probe.Unknown
				}
				check := report.Probe{Name: p, Kind: "webhooks", State: state, Reason: either(name+p+"dead", 20, model.ReasonNodesNotAnswering, "Why")}
				if wrong(name+p+"unseen", 20) && state != probe.Unknown {
					check.Evidence.Unseen = &evidence.Unseen{}
				}
				check.Evidence.Certificates = []evidence.Certificate{{Role: "serving", NotAfter: d.Time.AddDate(0, 0, 7).Add(time.Minute)}}
				if minute%100 > 80 {
					check.Evidence.Certificates[0].NotAfter = d.Time.AddDate(0, 0, 7).Add(-time.Minute)
				}
				target.Probes = append(target.Probes, check)
			}
			wrong(name+"held", 30)
			target.Dependents = []report.Dependent{{Name: "d", State: either(name+"failed", 4, "Failed", either(name+"holding", 4, "Holding", "Held")), HeldSince: since[name+"held"]}}
			target.Dependents[0].Undone = minute % 50 / 10
			target.KeepAlive = &model.KeepAlive{Failing: minute%40 > 35}
			if minute%70 > 20 {
				target.KeepAlive.Kept, target.KeepAlive.Since = 2, d.Time.Add(-time.Duration(minute%70-20)*time.Minute)
			}
			target.Bypasses = []model.Bypass{{Webhook: "w", Active: wrong(name+"bypass", 10)}}
			target.Bypasses[0].Expired = target.Bypasses[0].Active && minute%10 > 5
			for _, reason := range []model.GapReason{model.GapDryRun, model.GapBlind, model.GapPaused, model.GapReleased} {
				if wrong(name+string(reason), 15) {
					target.Gaps = append(target.Gaps, model.Gap{Reason: reason})
				}
			}
			target.Diagnose()
			d.Targets = append(d.Targets, target)
		}
		all = append(all, d)
	}
	return all
}

type replay struct {
	report.Source
	now report.Document
}

func (r *replay) Report() report.Document { return r.now }

// scrapes returns each series that /metrics has over the history, with a value for each minute.
func scrapes(documents []report.Document) map[string][]string {
	src := &replay{}
	handler := report.Handler(src)
	series := map[string][]string{}
	for minute, d := range documents {
		src.now = d
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		for line := range strings.Lines(reply.Body.String()) {
			if !strings.HasPrefix(line, "blackwatch_") {
				continue
			}
			split := strings.LastIndex(line, " ")
			name, labels, _ := strings.Cut(strings.TrimSuffix(line[:split], "}"), "{")
			name += fmt.Sprintf("{instance=%q,%s}", d.Instance, labels)
			if series[name] == nil {
				series[name] = slices.Repeat([]string{"stale"}, len(documents))
			}
			series[name][minute] = strings.TrimSpace(line[split:])
		}
	}
	return series
}

func TestPrometheusFiresTheSameAlertsAtTheSameTimes(t *testing.T) {
	need.Programs(t, "promtool")
	path, err := filepath.Abs(rulesFile)
	must(t, err)
	documents := history(360)

	var script strings.Builder
	fmt.Fprintf(&script, "rule_files: [%q]\nevaluation_interval: 1m\ntests:\n- interval: 1m\n  input_series:\n", path)
	for name, values := range scrapes(documents) {
		fmt.Fprintf(&script, "  - {series: %q, values: %q}\n", name, strings.Join(values, " "))
	}
	script.WriteString("  promql_expr_test:\n")
	var ours tracker
	fired := map[string]bool{}
	for minute, d := range documents {
		fmt.Fprintf(&script, "  - expr: ALERTS{alertstate=\"firing\", instance=\"host-1\"}\n    eval_time: %dm\n    exp_samples:\n", minute)
		for a := range maps.Values(ours.update(d)) {
			fired[a.Labels["alertname"]] = true
			series := `ALERTS{alertstate="firing"`
			for name, value := range a.Labels {
				series += "," + name + "=" + strconv.Quote(value)
			}
			fmt.Fprintf(&script, "    - {labels: %q, value: 1}\n", series+"}")
		}
	}
	if len(fired) != len(rules) {
		t.Fatalf("the history fires only %v", fired)
	}

	file := filepath.Join(t.TempDir(), "test.yaml")
	must(t, os.WriteFile(file, []byte(script.String()), 0o600))
	if out, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", file).CombinedOutput(); err != nil {
		t.Errorf("notify (exp) and Prometheus (got) differ: %v\n%.4000s", err, out)
	}
}
