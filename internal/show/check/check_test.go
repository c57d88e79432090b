package check

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func document(probes ...report.Probe) report.Document {
	target := report.Target{Name: "prod", Probes: probes}
	target.Diagnose("--context=it's")
	return report.Document{Targets: []report.Target{target}}
}

func broken(faults ...evidence.Fault) report.Probe {
	return report.Probe{Name: "p", Kind: "webhooks", State: probe.Black, Message: faults[0].Summary, Evidence: evidence.Evidence{Faults: faults}}
}

func render(t *testing.T, text Text, d report.Document) string {
	t.Helper()
	var out strings.Builder
	if err := text.Write(&out, d); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTextPutsTheRootCauseFirstAndFitsTheTerminal(t *testing.T) {
	began := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	d := document(
		report.Probe{Name: "api", State: probe.Up, Message: "a message that is too long for what is left of its line", Warnings: []string{"careful"}},
		broken(
			evidence.Fault{Subject: evidence.Subject{Name: "b"}, Summary: "the effect is also here", Needs: evidence.Pods},
			evidence.Fault{
				Subject: evidence.Subject{Name: "a"}, Summary: "the cause is here", Stops: evidence.Pods, Since: began.Add(-time.Hour),
				Blocks: []string{"a", "b", "c", "d"}, Details: []string{"a reply"},
				Look: evidence.Kubectl("get", "the one that has spaces"),
			}))
	want := `Root cause: the cause is here → the effect is also
            here
  seen:     a reply
  since:    2026-03-01 11:00:00 UTC, 60m ago
  blocks:   a, b, c and 1 more
  look:     kubectl '--context=it'\''s' get \
            'the one that has spaces'

Black    p    the effect is also here
Up       api  a message that is too long for what…

warning: careful

prod: 1 Black, 1 Up. --verbose shows more
`
	if diff := cmp.Diff(want, render(t, Text{Width: 50, Began: began}, d)); diff != "" {
		t.Error(diff)
	}
	if all := render(t, Text{Verbose: true}, d); !strings.Contains(all, "a, b, c, d\n") || !strings.Contains(all, "left of its line\n") {
		t.Errorf("the verbose text leaves something out:\n%s", all)
	}
}

func TestClusterTextStaysText(t *testing.T) {
	const hostile = "x\x1b[2J\nUp forged"
	many := []string{hostile}
	p := broken(evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Service, Namespace: hostile}, Summary: hostile, Details: many, Blocks: many, Parts: []evidence.Subject{{Name: hostile}},
	})
	p.Warnings, p.Evidence.Notes = many, []string{hostile + "!"}
	for _, text := range []Text{{}, {Verbose: true}, {Width: 30}} {
		if got := render(t, text, document(p)); strings.Contains(got, "\x1b") || strings.Contains(got, "\nUp") {
			t.Errorf("%+v let the cluster's text act:\n%s", text, got)
		}
	}
	if coloured := render(t, Text{Colour: true}, document(p)); !strings.Contains(coloured, "\x1b[1;31mBlack") || strings.Contains(coloured, "\x1b[2J") {
		t.Errorf("in colour = %q, want our escapes alone", coloured)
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
