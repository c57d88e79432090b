package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// mostExpanded is how many targets in trouble get more than a line, and mostRemarks how many problems or warnings
	// of several targets are shown, unless all are asked for.
	mostExpanded = 3
	mostRemarks  = 5
	// widestColumn keeps one long name, such as an ARN, from pushing every other line's text off the screen.
	widestColumn = 32
)

// stateOf sums a target up as its exit code would.
func stateOf(t report.Target) probe.State {
	if isAsleep(t) {
		return probe.Up
	}
	byExitCode := []probe.State{probe.Up, probe.Degraded, probe.Black, probe.Unknown}
	return byExitCode[ExitCode(report.Document{Targets: []report.Target{t}})]
}

// isAsleep reports whether a target was not probed because its owner has stopped it.
func isAsleep(t report.Target) bool { return t.Paused != "" && len(t.Probes) == 0 }

// stateWord is the word at the start of a target's line.
func stateWord(t report.Target) string {
	if isAsleep(t) {
		return "Paused"
	}
	return stateOf(t).String()
}

// WorstFirst orders targets by their state, then by how many of their probes are not Up, then by their warnings.
func WorstFirst(targets []report.Target) []report.Target {
	notUp := func(t report.Target) (n int) {
		for _, p := range t.Probes {
			if p.State != probe.Up {
				n++
			}
		}
		return n
	}
	return slices.SortedStableFunc(slices.Values(targets), func(a, b report.Target) int {
		return cmp.Or(
			cmp.Compare(slices.Index(worstFirst, stateOf(a)), slices.Index(worstFirst, stateOf(b))),
			cmp.Compare(notUp(b), notUp(a)),
			cmp.Compare(len(cautionsOf(b)), len(cautionsOf(a))))
	})
}

// cautionsOf returns what there is to say of a target even if it is Up.
func cautionsOf(t report.Target) (cautions []string) {
	for _, gap := range t.GapsToTell() {
		cautions = append(cautions, "not protected: "+gap)
	}
	for _, p := range t.Probes {
		for _, warning := range p.Warnings {
			cautions = append(cautions, "warning: "+warning)
		}
	}
	return cautions
}

// manyTargets gives the worst few targets in full, and each other one a line.
func (p *page) manyTargets(d report.Document) {
	targets := WorstFirst(d.Targets)
	inFull := 0
	for _, target := range targets {
		if !p.Verbose && (p.Overview || inFull == mostExpanded || stateOf(target) == probe.Up) {
			break
		}
		p.paragraph(span{bold, "== " + target.Name})
		p.WriteString(p.fit(target))
		p.blank()
		inFull++
	}
	p.targetLines(targets[inFull:])
	p.remarks("problem:", p.firstRemarks(d.Problems))
	p.remarks("warning:", p.firstRemarks(d.Warnings))
	if len(targets) == 0 {
		return
	}
	if !strings.HasSuffix(p.String(), "\n\n") {
		p.blank()
	}
	noun, hint := "target", ". --verbose shows each in full"
	if p.Overview {
		noun, hint = "context", ". --context NAME shows one in full"
	}
	if p.Verbose {
		hint = ""
	}
	p.paragraph(span{text: evidence.Count(len(targets), noun) + ": " + tally(targets) + hint})
}

func (p *page) targetLines(targets []report.Target) {
	nameWidth := 0
	for _, t := range targets {
		if width := utf8.RuneCountInString(t.Name); width <= widestColumn {
			nameWidth = max(nameWidth, width)
		}
	}
	for _, t := range targets {
		word := span{stateStyles[stateOf(t)], fmt.Sprintf("%-8s", stateWord(t))}
		p.row(word, span{text: fmt.Sprintf("%-*s ", nameWidth, t.Name)}, span{text: headline(t)})
	}
}

// headline is the most that one line can say of a target.
func headline(t report.Target) string {
	var troubles []string
	for _, f := range t.Findings {
		troubles = append(troubles, f.Story())
	}
	for _, why := range t.CannotAct {
		troubles = append(troubles, "cannot act: "+why)
	}
	if len(troubles) == 0 {
		troubles = cautionsOf(t)
	}
	switch len(troubles) {
	case 0:
		return counts(t)
	case 1:
		return troubles[0]
	}
	return fmt.Sprintf("%s (and %d more)", troubles[0], len(troubles)-1)
}

func (p *page) firstRemarks(remarks []string) []string {
	if p.Verbose || len(remarks) <= mostRemarks {
		return remarks
	}
	return append(slices.Clone(remarks[:mostRemarks]), fmt.Sprintf("and %d more", len(remarks)-mostRemarks))
}

// tally counts the targets of each word, in the order in which those first appear.
func tally(targets []report.Target) string {
	var words []string
	seen := map[string]int{}
	for _, t := range targets {
		words = evidence.Union(words, stateWord(t))
		seen[stateWord(t)]++
	}
	for i, word := range words {
		words[i] = fmt.Sprintf("%d %s", seen[word], word)
	}
	return strings.Join(words, ", ")
}
