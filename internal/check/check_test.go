package check

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/blackwatch-dev/blackwatch/internal/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func black(kind, reason, message string, culprits ...string) report.Probe {
	return report.Probe{Name: kind, Kind: kind, State: probe.Black, Reason: reason, Message: message, Culprits: culprits}
}

func with(p report.Probe, state probe.State, warnings ...string) report.Probe {
	p.State, p.Warnings = state, warnings
	return p
}

func document(probes ...report.Probe) report.Document {
	return report.Document{Targets: []report.Target{{Name: "prod", Probes: probes}}}
}

var (
	deadWebhook = black("webhooks", "WebhookRefused", "webhook a.b.c refuses connections: dial tcp "+
		"(fails closed, validatingwebhookconfiguration/policy, at Service policy/backend)", "a.b.c")
	blockedRenewal = black("leaseRenewal", "RenewalBlocked", "Lease renewals are refused because webhook a.b.c cannot be called", "a.b.c")
	silentManager  = black("controllerLease", "ControllerSilent", "kube-controller-manager has been silent for 6h", controllerManager)
)

func TestChainsLinkOnlyWhatIsKnownToFollow(t *testing.T) {
	const (
		unreachable = "webhook a.b.c is unreachable"
		silent      = "kube-controller-manager has been silent for 6h"
	)
	onLeases := with(deadWebhook, probe.Black, "webhook a.b.c could black-hole the cluster: it fails closed and covers Leases")
	silentNodes := black("nodeLeases", "NodesSilent", "nodes are silent: a, b")
	balancer := black("apiserver", "NoAnswer", "the apiserver is unreachable: no answer")
	balancer.Name = "balancer"
	for name, tc := range map[string]struct {
		probes []report.Probe
		want   []string
	}{
		"the deadlock":                 {[]report.Probe{silentManager, blockedRenewal, deadWebhook}, []string{unreachable + " → Lease renewals are refused → " + silent}},
		"with no renewal probe":        {[]report.Probe{silentManager, onLeases}, []string{unreachable + " → " + silent}},
		"renewals work":                {[]report.Probe{silentManager, with(blockedRenewal, probe.Up), onLeases}, []string{unreachable, silent}},
		"a webhook on other things":    {[]report.Probe{silentManager, deadWebhook}, []string{unreachable, silent}},
		"only node Leases are covered": {[]report.Probe{silentNodes, with(blockedRenewal, probe.Up), onLeases}, []string{unreachable + " → nodes are silent"}},
		"a hang that fails open": {
			[]report.Probe{with(black("webhooks", "WebhookTimeout", "webhook a.b.c hangs: x", "a.b.c"), probe.Degraded), black("leaseRenewal", "RenewalSlow", "")},
			[]string{"webhook a.b.c hangs → Lease renewals are too slow"},
		},
		"the load balancer": {
			[]report.Probe{black("nodes", "NodeUnhealthy", "a is not ready: x"), silentNodes, balancer},
			[]string{"the apiserver is unreachable (balancer) → nodes are silent → a is not ready"},
		},
		"worst first": {[]report.Probe{with(deadWebhook, probe.Degraded), silentManager}, []string{silent, unreachable}},
	} {
		var got []string
		for _, root := range diagnose(tc.probes) {
			got = append(got, strings.Join(root.chain(), " → "))
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func render(t *testing.T, text Text, d report.Document) string {
	t.Helper()
	var out strings.Builder
	if err := text.Write(&out, d); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTextPutsTheRootCauseFirst(t *testing.T) {
	got := render(t, Text{Kubectl: Cluster{Context: "it's"}.Kubectl()}, document(
		with(black("apiserver", "Ready", "the apiserver is ready"), probe.Up, "a warning"), blockedRenewal, deadWebhook))
	want := `Root cause: webhook a.b.c is unreachable → Lease renewals are refused

Black    webhooks      webhook a.b.c is unreachable
           cause:       ` + deadWebhook.Message + `
           consequence: every write that it covers is refused
           try:         kubectl --context='it'\''s' get pods,endpointslices -n policy -o wide
Black    leaseRenewal  Lease renewals are refused
           cause:       follows from webhooks
           consequence: controllers lose their leadership and stop
Up       apiserver     the apiserver is ready

warning: a warning

prod: 2 Black, 1 Up
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestClusterTextStaysText(t *testing.T) {
	const hostile = "x\x1b[2J\nUp forged $(reboot)"
	for kind := range adviceByKind {
		d := document(with(black(kind, "NodeUnhealthy", hostile, hostile), probe.Black, hostile))
		got := render(t, Text{Kubectl: "kubectl"}, d)
		_, command, _ := strings.Cut(got, "try:")
		if command, _, _ = strings.Cut(command, "\n"); strings.Contains(got, "\x1b") || strings.Contains(got, "\nUp") || strings.Contains(command, "reboot") {
			t.Errorf("%s let the cluster's text act:\n%s", kind, got)
		}
		if coloured := render(t, Text{Colour: true}, d); !strings.Contains(coloured, "\x1b[1;31mBlack") || strings.Contains(coloured, "\x1b[2J") {
			t.Errorf("%s in colour = %q, want our escapes alone", kind, coloured)
		}
	}
}

func TestExitCode(t *testing.T) {
	in := func(states ...probe.State) report.Document {
		var probes []report.Probe
		for _, state := range states {
			probes = append(probes, report.Probe{State: state})
		}
		return document(probes...)
	}
	partial := in(probe.Up)
	partial.Problems = []string{"cannot list clusters"}
	for i, tc := range []struct {
		d    report.Document
		want int
	}{
		{in(probe.Up), 0}, {in(probe.Unknown, probe.Degraded), 1}, {in(probe.Unknown, probe.Black, probe.Degraded), 2},
		{in(probe.Up, probe.Unknown), 3}, {in(), 3}, {partial, 3},
	} {
		if got := ExitCode(tc.d); got != tc.want {
			t.Errorf("case %d: exit code %d, want %d", i, got, tc.want)
		}
	}
}

func TestProgress(t *testing.T) {
	for _, tc := range []struct {
		terminal bool
		lasts    time.Duration
		want     string
	}{
		{true, time.Second, ""},
		{false, time.Minute, "waiting for webhooks\n"},
		{true, quietFor + redrawEvery/2, eraseLine + "1s: waiting for webhooks" + eraseLine},
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			update, stop := ShowProgress(&out, tc.terminal)
			update([]string{"webhooks"})
			time.Sleep(tc.lasts)
			if stop(); out.String() != tc.want {
				t.Errorf("after %s: %q, want %q", tc.lasts, out.String(), tc.want)
			}
		})
	}
}
