package notify

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func TestFailedRenewalsPageOnlyIfThatIsNews(t *testing.T) {
	// The steps are 15 s apart. In each, the probe may be Black, renewing may Fail, and the fallback may be Held.
	// The Cluster may be Paused, and there may be a Standby.
	const both = "KeepAliveFailing ProbeBlack"
	for steps, want := range map[string]string{
		"BF BF BF":       "ProbeBlack",
		"F BF BF BF":     "ProbeBlack",
		"B BFH BFH BFH":  "ProbeBlack",
		"BFH BFH F":      "",
		"F F F":          "KeepAliveFailing",
		"B BF BF BF":     both,
		"B BFH BF BF BF": both,
		"BF B BF BF BF":  both,
		"F F F BFH BFH":  both,

		"BF BFP BFP BFP":   "ProbeBlack",
		"B BFHP BFHP BFHP": "ProbeBlack",
		"B BFP BFP BFP":    both,
		"BFS BFS BFS":      both,
		"BFS BFHS BFHS":    "ProbeBlack",
	} {
		var alerts tracker
		for i, step := range strings.Fields(steps) {
			target := report.Target{Name: "prod", CanAct: true, Probes: []report.Probe{{Name: "kubelets", Kind: kindNodeLeases, State: probe.Degraded}}}
			target.KeepAlive = &model.KeepAlive{Failing: strings.Contains(step, "F"), Message: "forbidden"}
			if strings.Contains(step, "B") {
				target.Probes[0].State = probe.Black
			}
			if strings.Contains(step, "H") {
				target.Dependents = []report.Dependent{{Name: "kube-controller-manager", State: "Held", Fallback: true}}
			}
			if strings.Contains(step, "P") {
				target.Paused, target.Muted = "the Cluster is paused", true
			}
			if strings.Contains(step, "S") {
				target.Peers = []model.Peer{{Instance: "leader", Self: true}, {Instance: "standby"}}
			}
			target.Diagnose()
			alerts.update(report.Document{Time: time.Unix(int64(15*i), 0), Targets: []report.Target{target}})
		}
		var pages []string
		for _, a := range alerts.firing {
			if a.Labels["severity"] != critical {
				continue
			}
			pages = append(pages, strings.TrimPrefix(a.Labels["alertname"], "Blackwatch"))
			failedInThePause := strings.HasPrefix(steps, "B ") && strings.Contains(steps, "P")
			if description := a.Annotations["description"]; !strings.Contains(description, "forbidden") && !failedInThePause {
				t.Errorf("%s: %q does not say why renewing fails", steps, description)
			}
		}
		if slices.Sort(pages); strings.Join(pages, " ") != want {
			t.Errorf("%s: the pages are %q, want %q", steps, pages, want)
		}
	}
}
