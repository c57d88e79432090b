package diagnose

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func threeNodes() *world {
	return &world{now: time.Now(), nodes: []*worldNode{{name: "a"}, {name: "b"}, {name: "c"}}}
}

// findingsIn returns what the probes of nodes, workloads and pending work find.
func findingsIn(ctx context.Context, w *world) []findings.Finding {
	server := httptest.NewServer(w)
	defer server.Close()
	conn := kube.ConnectTo(&rest.Config{Host: server.URL})
	defer conn.Close()
	opts := probe.HealthOptions{Diagnose: true, ReportsOnly: true}
	seen := []findings.Observation{
		{Probe: "nodes", Result: probe.Nodes(conn, config.NodesProbe{}, opts).Probe(ctx)},
		{Probe: "workloads", Result: probe.Workloads(conn, config.WorkloadsProbe{}, opts).Probe(ctx)},
		{Probe: "work", Result: probe.PendingWork(conn, config.PendingWorkProbe{Controllers: []string{config.Scheduler}}, true).Probe(ctx)},
	}
	// With that, the probes that match nothing add no finding.
	return findings.Diagnose(findings.Input{Observations: seen, Paused: true})
}

// outline writes findings as "id(effects)".
func outline(found []findings.Finding) string {
	var parts []string
	for _, f := range found {
		if len(f.Effects) > 0 {
			f.ID += "(" + outline(f.Effects) + ")"
		}
		parts = append(parts, f.ID)
	}
	return strings.Join(parts, " ")
}

func TestNodesThatAreScaledAwayAreNoOutage(t *testing.T) {
	// The nodes turned Unknown three minutes ago.
	for name, c := range map[string]struct {
		markedAgo time.Duration
		daemonSet bool
		want      string
	}{
		"marked, and then stopped":       {5 * time.Minute, false, ""},
		"with pods left on them":         {5 * time.Minute, true, ""},
		"with pods, and marked too late": {time.Minute, true, "nodes(daemonset/kube-system/logs)"},
		"stopped, and then marked":       {time.Minute, false, "nodes"},
	} {
		w := threeNodes()
		for _, n := range w.nodes[1:] {
			n.silent, n.markedAgo = true, c.markedAgo
		}
		if c.daemonSet {
			w.apps = []*worldApp{{namespace: system, name: "logs", daemon: true, on: w.nodes}}
		}
		if got := outline(findingsIn(t.Context(), w)); got != c.want {
			t.Errorf("%s: found %q, want %q", name, got, c.want)
		}
	}
}

func TestARolloutExcusesNoPodThatCrashes(t *testing.T) {
	for crashes, want := range map[bool]string{false: "", true: "daemonset/kube-system/kube-proxy"} {
		w := threeNodes()
		w.apps = []*worldApp{{namespace: system, name: "kube-proxy", daemon: true, on: w.nodes, rollsOut: true, moving: true, crashes: crashes}}
		if got := outline(findingsIn(t.Context(), w)); got != want {
			t.Errorf("the new pod crashes: %t; found %q, want %q", crashes, got, want)
		}
	}
}

func TestAClusterWithNoNodesIsNotBlamedOnItsWorkloads(t *testing.T) {
	w := threeNodes()
	for _, name := range []string{"coredns", "metrics"} {
		w.apps = append(w.apps, &worldApp{namespace: system, name: name, on: w.nodes, pending: true, unschedulable: "no nodes available to schedule pods"})
	}
	w.nodes = nil
	const want = "deleted-nodes(deployment/kube-system/coredns deployment/kube-system/metrics)"
	if got := outline(findingsIn(t.Context(), w)); got != want {
		t.Errorf("found %q, want %q", got, want)
	}
}

func TestPodsThatCannotBeBoundAreTheSchedulersEffect(t *testing.T) {
	w := threeNodes()
	w.apps = []*worldApp{{namespace: system, name: "coredns", on: w.nodes, pending: true, bindFails: true, unschedulable: "binding rejected"}}
	const want = "controller/kube-scheduler(deployment/kube-system/coredns)"
	if got := outline(findingsIn(t.Context(), w)); got != want {
		t.Errorf("found %q, want %q", got, want)
	}
}
