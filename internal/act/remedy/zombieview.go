package remedy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// zombieView is what the probes mean for the marks.
type zombieView struct {
	// state is Black, Up or Unknown.
	state probe.State
	// since is when it became Up or Unknown. It is zero before the first verdicts.
	since time.Time
	// wasBlack is set if it came from Black.
	wasBlack bool
	// silence says who has been silent since when, and cause why, if that is known.
	silence, cause string
	bar            model.Bar
}

// next returns the view that the verdicts give.
func (v zombieView) next(spec config.Target, verdicts []verdict.Verdict, bar model.Bar, now time.Time) zombieView {
	var silent []string
	working := true
	for _, name := range spec.Zombies.DependsOn {
		found := verdict.Named(verdicts, name)
		working = working && found.State.Working()
		if found.State == probe.Black {
			silent = append(silent, describeSilence(spec, found))
		}
	}
	switch {
	case len(silent) > 0:
		next := zombieView{state: probe.Black, silence: strings.Join(silent, "; "), cause: likelyCause(spec, verdicts), bar: bar}
		if v.state == probe.Black {
			// Messages carry durations and ports. If each new wording were a change, no pass would ever finish.
			next.silence, next.cause = v.silence, cmp.Or(v.cause, next.cause)
		}
		return next
	case working:
		return v.enter(probe.Up, now)
	}
	return v.enter(probe.Unknown, now)
}

func (v zombieView) enter(state probe.State, now time.Time) zombieView {
	if v.state == state && !v.since.IsZero() {
		return v
	}
	return zombieView{state: state, since: now, wasBlack: v.state == probe.Black}
}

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

func (v zombieView) text() string {
	text := "This status may be out of date: " + v.silence + "."
	if v.cause != "" {
		text += causePrefix + strings.TrimSuffix(v.cause, ".") + "."
	}
	return text
}

// edit returns the conditions to write to o. While off, `release` keeps marks away.
func (v zombieView) edit(o object, instance string, off bool, now time.Time) (edits []condition) {
	mark, unmark := policy.MarkStep(
		policy.Markable{Marked: o.marked, HasCause: o.hasCause, Ours: o.owner != "", Mine: o.marked && o.owner == instance, KeptOff: off},
		policy.MarkSituation{State: v.state, Since: v.since, CauseKnown: v.cause != "", Bar: v.bar}, now)
	switch {
	case mark:
		edits = append(edits, newMark(v.text(), instance, now))
	case unmark:
		edits = append(edits, without(markType))
	}
	if !o.offUntil.IsZero() && !now.Before(o.offUntil) {
		edits = append(edits, without(keepOffType))
	}
	return edits
}
