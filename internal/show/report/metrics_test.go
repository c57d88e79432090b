package report

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/probe"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

const monitoringDir = "../../../deploy/monitoring/"

func TestMetricValues(t *testing.T) {
	blind := outage("blind")
	blind.Probes[0].State = probe.Unknown
	got := get(t, document(outage("prod"), blind), "/metrics")
	for want := range strings.Lines(`blackwatch_leader 1
blackwatch_leader_lease{lease="garden/blackwatch"} 1
blackwatch_dry_run 0
blackwatch_targets 2
blackwatch_config_last_reload_successful 1
blackwatch_config_reloads_total{outcome="done"} 2
blackwatch_config_reloads_total{outcome="failed"} 1
blackwatch_can_act{target="prod"} 0
blackwatch_receiver_up{receiver="notify[0]"} 1
blackwatch_finding{finding="kubelets/kubelets",kind="nodeLeases",probe="kubelets",state="Black",target="prod"} 1
blackwatch_probe_state{kind="nodeLeases",probe="kubelets",state="Black",target="prod"} 1
blackwatch_probe_state{kind="nodeLeases",probe="kubelets",state="Up",target="prod"} 0
blackwatch_probe_duration_seconds{kind="nodeLeases",probe="kubelets",target="prod"} 0.25
blackwatch_probe_last_run_timestamp_seconds{kind="nodeLeases",probe="kubelets",target="prod"} 1.7723664e+09
blackwatch_node_leases_expired_ratio{probe="kubelets",target="prod"} 0.8
blackwatch_condition{condition="EveryNodeReady",status="False",target="prod"} 1
blackwatch_dependent_held{dependent="autoscaler",target="prod"} 1
blackwatch_dependent_held_since_timestamp_seconds{dependent="autoscaler",target="prod"} 1.7723661e+09
blackwatch_actions_total{action="hold",outcome="done",target="prod"} 1
blackwatch_kept_nodes{target="prod"} 2
blackwatch_kept_nodes_since_timestamp_seconds{target="prod"} 1.7723661e+09
blackwatch_keep_alive_renewals_total{outcome="done",target="prod"} 7
blackwatch_keep_alive_renewals_total{outcome="failed",target="prod"} 2
blackwatch_keep_alive_failing{target="prod"} 0
blackwatch_zombie_objects{target="prod"} 3
blackwatch_webhook_bypass_active{target="prod",webhook="policy.example.com"} 1
`) {
		if !strings.Contains(got, "\n"+want) {
			t.Errorf("missing: %s", want)
		}
	}
	for _, unwanted := range []string{"node-1", "LeasesExpired", `expired_ratio{probe="kubelets",target="blind"}`} {
		if strings.Contains(got, unwanted) {
			t.Errorf("the metrics have %s", unwanted)
		}
	}
	if faults, err := promlint.New(strings.NewReader(got)).Lint(); err != nil || len(faults) > 0 {
		t.Errorf("promlint: %v %v", faults, err)
	}
}

func TestSeriesGoWithTheirTarget(t *testing.T) {
	src := &fixedSource{Document: document(outage("stays"), outage("leaves"))}
	h := Handler(src)
	before := request(h, http.MethodGet, "/metrics").Body.String()
	src.Targets = src.Targets[:1]
	after := request(h, http.MethodGet, "/metrics").Body.String()
	if !strings.Contains(before, `"leaves"`) || strings.Contains(after, `"leaves"`) || !strings.Contains(after, `"stays"`) {
		t.Errorf("after the target left:\n%s", after)
	}
}

func TestOddTargetsDoNotSpoilTheScrape(t *testing.T) {
	got := get(t, document(outage("twin"), outage("twin"), outage("\xff\""), outage("prod")), "/metrics")
	if !strings.Contains(got, `blackwatch_can_act{target="prod"} 0`) {
		t.Errorf("prod is missing from:\n%s", got)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestOnlyMetricsThatExistAreUsedAndAllAreDocumented(t *testing.T) {
	const name = `(blackwatch_\w+)`
	dead := targetIn("dead", probe.Degraded)
	dead.Probes[0].Reason, dead.Gaps = model.ReasonNodesNotAnswering, []model.Gap{{Reason: model.GapDryRun}}
	served := matches(`# TYPE `+name, get(t, document(outage("prod"), dead), "/metrics"))
	if declared := matches(`= (gauge|counter)\("`, read(t, "metrics.go")); len(served) != len(declared) {
		t.Fatalf("the fixture yields %d of %d metrics", len(served), len(declared))
	}
	const manual = "../../../docs/reference/metrics.md"
	for _, path := range []string{monitoringDir + "alerts.yaml", monitoringDir + "dashboard.json", manual} {
		used := matches(name, read(t, path))
		if len(used) == 0 {
			t.Errorf("%s uses no metric", path)
		}
		for _, metric := range used {
			if !slices.Contains(served, metric) {
				t.Errorf("%s uses %s, which does not exist", path, metric)
			}
		}
	}
	documented := matches(name, read(t, manual))
	for _, metric := range served {
		if !slices.Contains(documented, metric) {
			t.Errorf("%s lacks %s", manual, metric)
		}
	}
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	need.Programs(t, "promtool")
	if out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

func TestAlertRules(t *testing.T) {
	promtool(t, "check", "rules", "--lint-fatal", monitoringDir+"alerts.yaml")
	promtool(t, "test", "rules", monitoringDir+"alerts_test.yaml")
}

func TestDashboardQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, monitoringDir+"dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has no panels: %v", err)
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, target.Expr)
		}
	}
	path := t.TempDir() + "/rules.yaml"
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "check", "rules", path)
}
