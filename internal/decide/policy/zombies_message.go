package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// MarkCausePrefix begins the cause in a mark's message. It is stored, and tells a mark that has a cause from one that has none.
const MarkCausePrefix = " Likely cause: "

func describeSilence(spec config.Target, v verdict.Verdict) string {
	since := v.Since
	if !v.SilentSince.IsZero() {
		since = v.SilentSince
	}
	for _, p := range spec.Probes {
		if p.Name == v.Name && p.ControllerLease != nil {
			return fmt.Sprintf("%s has been silent since %s", p.ControllerLease.Name, rfc3339(since))
		}
	}
	return fmt.Sprintf("%s has been Black since %s (%s)", v.Name, rfc3339(since), v.Reason)
}

// likelyCause tells the finding from which the silence follows, or returns "" if it follows from none.
func likelyCause(spec config.Target, verdicts []verdict.Verdict) string {
	var in findings.Input
	for _, v := range verdicts {
		management := slices.ContainsFunc(spec.Probes, func(p config.Probe) bool { return p.Name == v.Name && p.In == config.InManagement })
		in.Observations = append(in.Observations, findings.Observation{Probe: v.Name, Kind: v.Kind, Management: management, Result: v.Result})
	}
	for _, root := range findings.Diagnose(in) {
		for effect := range root.All() {
			if effect.ID != root.ID && slices.Contains(spec.Zombies.DependsOn, effect.Probe) {
				return quote(root)
			}
		}
	}
	return ""
}

// quote shortens a finding, whose evidence can hold any amount of a webhook's text, and keeps a culprit in it.
func quote(f findings.Finding) string {
	text := evidence.Cut(strings.Join(append([]string{f.Summary}, f.Evidence...), ": "), 400)
	if len(f.Culprits) > 0 && !strings.Contains(text, f.Culprits[0]) {
		text += " (" + evidence.List(f.Culprits, 1) + ")"
	}
	return text
}

// Message returns what a new mark says.
func (s MarkSituation) Message() string {
	text := "This status may be out of date: " + s.silence + "."
	if s.cause != "" {
		text += MarkCausePrefix + strings.TrimSuffix(s.cause, ".") + "."
	}
	return text
}
