package check

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// screenful is how many lines a target may take before the lesser details are left out.
	screenful = 24
	// glance is the same where nothing is known to be broken.
	glance = 16
	// mostFindings are shown, unless all are asked for.
	mostFindings = 8
)

// Text writes a report for a person.
type Text struct {
	Colour bool
	// Width is the terminal's, or zero for lines of any length.
	Width int
	// Verbose leaves nothing out.
	Verbose bool
	// NoConfig is set if the probes run as the user, who need not have the grants of a daemon.
	NoConfig bool
	// Overview gives each target one line, even if it is in trouble or the only one.
	Overview bool
	// Began is when the check did. Only a fault that is known to be older is given an age.
	Began time.Time
}

// Write gives a target's findings, then its probes, then the warnings. Of several targets the worst come first.
func (t Text) Write(w io.Writer, d report.Document) error {
	p := &page{Text: t}
	if len(d.Targets) == 1 && !t.Overview {
		p.WriteString(t.fit(d.Targets[0]))
		p.remarks("problem:", d.Problems)
		p.remarks("warning:", d.Warnings)
	} else {
		p.manyTargets(d)
	}
	if t.Verbose || d.HoldSearch.FoundSome {
		p.holdSearch(d.HoldSearch)
	}
	if len(d.Targets) == 0 {
		p.paragraph(span{text: "There is no target to check."})
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *page) holdSearch(search report.HoldSearch) {
	var sentences []string
	if len(search.Searched) > 0 {
		sentences = append(sentences, "Searched for holds: "+strings.Join(search.Searched, ", ")+".")
	}
	if len(search.NotSearched) > 0 {
		sentences = append(sentences, "Not searched: "+strings.Join(search.NotSearched, ", ")+".")
		p.paragraph(span{faint, strings.Join(sentences, " ")})
	}
}

// fit returns a target's text, tersely if that brings it nearer to one screen.
func (t Text) fit(target report.Target) string {
	p, most := &page{Text: t}, glance
	if len(target.Findings) > 0 && target.Findings[0].State != probe.Unknown {
		most = screenful
	}
	p.target(target)
	if !t.Verbose && strings.Count(p.String(), "\n") > most {
		p = &page{Text: t, terse: true}
		p.target(target)
	}
	return p.String()
}

func (p *page) target(target report.Target) {
	found, probes := target.Findings, target.Probes
	shown := found
	if !p.Verbose {
		if p.NoConfig {
			found, probes = foldDenied(found, probes)
		}
		shown = found[:min(len(found), mostFindings)]
	}
	for i, f := range shown {
		p.finding(f, i == 0)
	}
	if more := len(found) - len(shown); more > 0 {
		p.paragraph(span{text: fmt.Sprintf("and %d more", more)})
	}
	if len(shown) > 0 {
		p.blank()
	}
	p.probes(probes)
	p.remarks("cannot act:", target.CannotAct)
	p.remarks("not protected:", target.GapsToTell())

	var warnings, notes []string
	for _, check := range target.Probes {
		warnings, notes = append(warnings, check.Warnings...), append(notes, check.Notes...)
	}
	notes = slices.DeleteFunc(notes, func(note string) bool { return slices.Contains(warnings, note) })
	last := target.Name + ": " + counts(target)
	switch {
	case p.terse && len(shown) > 0 && len(warnings) > 0:
		last += ". --verbose shows " + evidence.Count(len(warnings), "warning") + " and more"
		warnings = nil
	case !p.Verbose && (p.shortened || len(notes) > 0):
		last += ". --verbose shows more"
	}
	p.remarks("warning:", warnings)
	if p.Verbose {
		p.remarks("note:", notes)
	}
	p.blank()
	p.paragraph(span{text: last})
}

// finding gives commands for a root cause only: mending its symptoms would be time lost.
func (p *page) finding(f findings.Finding, first bool) {
	label, chain := "Also:", f.Chain()
	switch {
	case f.State == probe.Unknown:
		label = "Cannot tell:"
	case first:
		label = "Root cause:"
	}
	p.paragraph(span{stateStyles[f.State], label}, span{bold, f.Story()})
	if p.terse && !first {
		p.command("look:", f.Look)
		if f.Repair == "" { // it is a change of ours
			p.command("undo:", f.Undo)
		}
		return
	}

	p.details("seen:", slices.DeleteFunc(slices.Clone(f.Evidence), func(seen string) bool { return seen == f.Summary }))
	if !f.Since.IsZero() && f.Since.Before(p.Began) {
		p.details("since:", []string{fmt.Sprintf("%s, %s ago", f.Since.UTC().Format("2006-01-02 15:04:05 MST"), duration.HumanDuration(p.Began.Sub(f.Since)))})
	}
	if p.Verbose {
		p.names("culprits:", f.Culprits)
	}
	p.names("blocks:", f.Blocks)
	if f.Consequence != "" {
		p.details("so:", []string{f.Consequence})
	}
	var others []string
	for queue := f.NewEffects(); len(queue) > 0; queue = append(queue[1:], queue[0].NewEffects()...) {
		if !slices.Contains(chain, queue[0].Summary) {
			others = append(others, queue[0].Summary)
		}
	}
	p.details("and so:", others)
	p.command("look:", f.Look)
	p.command("repair:", f.Repair)
	p.command("undo:", f.Undo)
}

// probes gives each a line, worst first. When room is short, those that are Up share one.
func (p *page) probes(probes []report.Probe) {
	nameWidth := 0
	for _, check := range probes {
		nameWidth = max(nameWidth, len(check.Name))
	}
	outageNamed := slices.ContainsFunc(probes, func(check report.Probe) bool { return check.State == probe.Black })
	for _, state := range worstFirst {
		label := span{stateStyles[state], fmt.Sprintf("%-8s", state)}
		var together []string
		for _, check := range probes {
			name := span{text: fmt.Sprintf("%-*s ", nameWidth, check.Name)}
			switch {
			case check.State != state:
			case p.terse && state == probe.Up:
				together = append(together, check.Name)
			case check.Evidence.PathDown && outageNamed: // its message would repeat the root cause
				p.row(label, name, span{text: "cannot tell while the apiserver is down"})
			default:
				p.row(label, name, span{text: check.Message})
			}
		}
		if len(together) > 0 {
			p.paragraph(label, span{text: strings.Join(together, ", ")})
		}
	}
}

var worstFirst = []probe.State{probe.Black, probe.Degraded, probe.Unknown, probe.Up}

// counts sums up a target's probes and its protection.
func counts(target report.Target) string {
	probes := map[probe.State]int{}
	for _, p := range target.Probes {
		probes[p.State]++
	}
	var parts []string
	for _, state := range worstFirst {
		if n := probes[state]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, state))
		}
	}
	if len(target.Bypasses) > 0 {
		parts = append(parts, evidence.Count(len(target.Bypasses), "webhook")+" bypassed")
	}
	if len(target.CannotAct) > 0 {
		parts = append(parts, "cannot act")
	}
	if target.Paused != "" {
		parts = append(parts, target.Paused)
	}
	// With no config, a check cannot say what a daemon would do.
	if protection := target.ProtectionSummary(); protection != "" && !target.Has(model.GapWatchOnly) {
		parts = append(parts, protection)
	}
	return strings.Join(parts, ", ")
}
