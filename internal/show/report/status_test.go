package report

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/history"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func TestStatusAnswersInOrderAndSaysEachThingOnce(t *testing.T) {
	d := document(outage("prod"))
	d.Orphans, d.History = []Orphan{{Subject: "Deployment shop/old", Message: "release it"}}, &history.Log{}
	r := recorder{d.History, "prod", noon.Add(-10 * time.Hour)}
	r.begin()
	r.end()
	const want = `Current at 2026-03-01 12:00:00 UTC.
Blackwatch v1.0.0 on host-1, active. Targets: 1 Black.

WHAT IS WRONG
  Black  4 of 5 nodes are silent
         since 11:55:00 UTC (5m00s)
         so: unless they are kept Ready, nodes will be marked NotReady, and may be drained or replaced even if they are well
         look: kubectl get leases -n kube-node-lease -o yaml
  Orphaned hold: Deployment shop/old: release it

WHAT BLACKWATCH IS DOING
  Kept Ready  2 nodes, silent since 11:55:00 UTC (5m00s), the first of them until 12:55:00 UTC at most (in 55m00s)
              node-1, node-2
  Held        autoscaler, since 11:55:00 UTC (5m00s), until 13:55:00 UTC at most (in 1h55m)
              kubelets is Black
  Bypassed    webhook policy.example.com, with no time limit
              it cannot be called
              undo: blackwatch bypass policy.example.com --undo
  Marked      3 objects as zombies
              nobody updates them
  To stop     blackwatch release --target=prod
              Run it on host-1, as root. It undoes all this and keeps Blackwatch off for an hour, so pods may be evicted.

NODES
  a  1 dead, 2 kept Ready
  b  1 unproven, 1 renewing

PROTECTION
  prod is not known to be protected.
  CannotAct  may not patch deployments.apps in shop

WARNINGS
  kubelets: a clock is off

INCIDENTS
  prod  02:00:00 UTC  lasted 1m36s  kubelets is Black
  1 in all. The command "history" has their timelines.

TARGET  PROBE     STATE  FOR    REASON         MESSAGE
prod    kubelets  Black  5m00s  LeasesExpired

TARGET  DEPENDENT   STATE  MESSAGE
prod    autoscaler  Held   Deployment shop/autoscaler

TARGET  CONDITION       STATUS  REASON
prod    EveryNodeReady  False   LeasesExpired
`
	if diff := cmp.Diff(want, statusOf(t, d)); diff != "" {
		t.Errorf("status (-want +got):\n%s", diff)
	}
}

func TestStatusOfAFleetBeginsWithTroubleAndStaysShort(t *testing.T) {
	d := fleet(297)
	for i := range d.Targets {
		d.Targets[i].Probes[0].Warnings = []string{"a clock is off"}
	}
	status := statusOf(t, d)
	if lines := strings.Count(status, "\n"); lines > 80 || strings.Index(status, "shoot-299") > strings.Index(status, "a clock is off") {
		t.Errorf("%d lines:\n%s", lines, status)
	}
}

func TestALongSummaryIsSplitAndNothingIsSaidTwice(t *testing.T) {
	const gist, rest = "9 of 12 nodes have not renewed their Lease", "they still answer"
	for _, names := range []int{10, 30} { // findings cut the longer one
		target := targetIn("prod", probe.Black)
		target.Probes[0].Kind, target.Probes[0].Message = kindNodeLeases, gist+": "+strings.Repeat("worker, ", names)+rest
		target.Diagnose()
		if status := statusOf(t, document(target)); !strings.Contains(status, gist+"\n") || strings.Count(status, gist) != 1 || strings.Count(status, rest) != 1 {
			t.Error(status)
		}
	}
}

func TestWhatASecondProbeLearntOfTheSameKubeletsIsShown(t *testing.T) {
	const (
		all   = "4 of 4 nodes have not renewed their Lease for over 30s"
		half  = "2 of 4 nodes have not renewed their Lease for over 30s"
		pool  = "2 of 2 nodes with owner-name=a have not renewed their Lease for over 30s"
		names = ": prod-workers-a-znmtz-kkgd5, prod-workers-a-znmtz-rpgp2"
		kept  = "; Blackwatch keeps 4 nodes Ready"
		alive = "4 of 4 silent nodes still answer: they are alive, and cannot reach the apiserver"
		dead  = "dead, or gone for everyone" + names
	)
	counts := func(name string, state probe.State, message string) Probe {
		return Probe{Name: name, Kind: kindNodeLeases, State: state, Message: message, Evidence: evidence.Evidence{SilentNodes: []string{"a"}}}
	}
	for _, c := range []struct {
		asks, countsOnly Probe
		once             []string
	}{
		{counts("kubelets", probe.Black, all+names+"; "+alive+kept), counts("pools", probe.Black, all+names+kept), []string{all, alive, kept}},
		{counts("kubelets", probe.Degraded, half+names+"; "+dead), counts("pools", probe.Black, pool+names), []string{pool, half, dead}},
	} {
		for _, probes := range [][]Probe{{c.asks, c.countsOnly}, {c.countsOnly, c.asks}} {
			target := Target{Name: "prod", Probes: probes}
			target.Diagnose()
			status := statusOf(t, document(target))
			for _, text := range c.once {
				if n := strings.Count(status, text); n != 1 {
					t.Errorf("%q is said %d times in\n%s", text, n, status)
				}
			}
		}
	}
}

func TestStatusOfAFleetSaysHowToResume(t *testing.T) {
	for released, want := range map[int]int{0: 0, 1: 1, mostInFull: mostInFull, 100: mostInFull} {
		d := fleet(300)
		for i := range released {
			d.Targets[i].Resume = "blackwatch release --for=0 --target=" + d.Targets[i].Name
		}
		status := statusOf(t, d)
		if got := strings.Count(status, "To resume  blackwatch release"); got != want || strings.Contains(status, "and 94 more") != (released == 100) {
			t.Errorf("with %d released, want %d commands in\n%s", released, want, status)
		}
	}
}

func TestAPausedTargetThatIsBlackSaysWhatIsWrong(t *testing.T) {
	for _, muted := range []bool{true, false} {
		target := targetIn("prod", probe.Black)
		target.Paused, target.Muted, target.Probes[0].Message = "the Cluster is paused", muted, "connection refused"
		target.Diagnose()
		if status := statusOf(t, document(target)); !strings.Contains(status, "WHAT IS WRONG\n  Black  connection refused\n") || strings.Count(status, "connection refused") != 1 {
			t.Errorf("muted %t:\n%s", muted, status)
		}
	}
}

func TestACauseIsAsOldAsTheIncidentThatItBegan(t *testing.T) {
	target := outage("prod")
	for id, want := range map[string]string{target.Findings[0].ID: "since 11:20:00 UTC (40m00s)\n", "another": "since 11:55:00 UTC (5m00s)\n"} {
		target.Onset = model.Onset{Start: noon.Add(-40 * time.Minute), Cause: model.Fault{ID: id}}
		if status := statusOf(t, document(target)); !strings.Contains(status, want) {
			t.Errorf("an incident that %s began: want %q in\n%s", id, want, status)
		}
	}
}
