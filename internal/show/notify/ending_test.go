package notify

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func TestOnlyARecoveryReadsAsOne(t *testing.T) {
	in := func(state probe.State, paused string, muted bool) report.Target {
		return report.Target{Name: "prod", CanAct: true, Paused: paused, Muted: muted, Probes: []report.Probe{{Name: "p", State: state, Message: "it is down"}}}
	}
	with := func(state probe.State, reason string, unseen *evidence.Unseen) report.Target {
		target := in(state, "", false)
		target.Probes[0].Reason, target.Probes[0].Evidence.Unseen = reason, unseen
		return target
	}
	const nothingLeft = "RESOLVED prod: not known to have recovered, since its probe finds nothing left to check"
	for _, c := range []struct {
		then report.Target
		want string
	}{
		{in(probe.Up, "", false), "RESOLVED prod: over after"},
		{in(probe.Up, "paused", true), "RESOLVED prod: over after"},
		{in(probe.Black, "paused", true), "FIRING"},
		{in(probe.Unknown, "paused", true), "FIRING"},
		{in(probe.Unknown, "being deleted", false), "RESOLVED prod: not known to have recovered, since the target is paused (being deleted): it is down"},
		{report.Target{Name: "prod", CanAct: true}, "RESOLVED prod: not known to have recovered, since its probe has left the config, or finds nothing to check"},
		{with(probe.Up, model.ReasonTooFewNodes, &evidence.Unseen{Reason: model.ReasonNothingMatched}), nothingLeft},
		{with(probe.Degraded, model.ReasonMissingNodes, nil), nothingLeft},
		{with(probe.Degraded, model.ReasonNoNodesSelected, nil), nothingLeft},
		{with(probe.Up, model.ReasonTooFewNodes, nil), "RESOLVED prod: over after"},
		{report.Target{Name: "other", CanAct: true}, "RESOLVED prod: not known to have recovered, since the target is no longer watched"},
	} {
		var alerts tracker
		box := newOutbox()
		for i, target := range []report.Target{in(probe.Black, "", false), c.then} {
			target.Diagnose()
			d := report.Document{Time: time.Unix(int64(i), 0), Targets: []report.Target{target}}
			box.put(d, alerts.update(d))
		}
		if lines := chatLines(slices.Collect(maps.Values(box.unsent()))); len(lines) == 0 || !strings.HasPrefix(lines[0], c.want) {
			t.Errorf("after %+v a chat reads %q, want %q", c.then, lines, c.want)
		}
	}
}
