package report

import (
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// mostEffects keeps what Blackwatch is doing on a phone's first screen.
const mostEffects = 3

const kindNodeLeases = "nodeLeases"

// A cause is a finding that is not our own doing.
type cause struct{ findings.Finding }

// newCause shortens a long summary, and moves the rest of it to what was seen.
func (t rankedTarget) newCause(f findings.Finding) cause {
	// A probe knows only since when this process has seen the fault.
	if f.ID == t.Onset.Cause.ID && t.Onset.Start.Before(f.Since) {
		f.Since = t.Onset.Start
	}
	f = withSecondSightings(f)
	if gist := Gist(f.Summary); gist != f.Summary {
		whole := wholeSummary(f)
		f.Evidence = slices.DeleteFunc(slices.Clone(f.Evidence), func(text string) bool { return text == whole })
		f.Summary, f.Evidence = gist, slices.Insert(f.Evidence, 0, strings.TrimPrefix(whole, gist+": "))
	}
	if f.Kind == kindNodeLeases && f.Consequence != "" && t.KeepsNodes() {
		f.Consequence = "unless they are kept Ready, " + f.Consequence
	}
	return cause{f}
}

// wholeSummary undoes the cut of a long summary, whose whole is then the first evidence.
func wholeSummary(f findings.Finding) string {
	if len(f.Evidence) > 0 && strings.HasPrefix(f.Evidence[0], Gist(f.Summary)) {
		return f.Evidence[0]
	}
	return f.Summary
}

// withSecondSightings turns what another probe says of the same kubelets from an effect into evidence, less the clauses
// that the two share. That probe may be the only one that asked whether the nodes are alive.
func withSecondSightings(f findings.Finding) findings.Finding {
	if f.Kind != kindNodeLeases {
		return f
	}
	said, effects := strings.Split(wholeSummary(f), "; "), f.Effects
	f.Effects = nil
	for _, effect := range effects {
		if effect.Kind != kindNodeLeases {
			f.Effects = append(f.Effects, effect)
			continue
		}
		f.Effects = append(f.Effects, effect.Effects...)
		news := slices.DeleteFunc(strings.Split(wholeSummary(effect), "; "), func(clause string) bool { return slices.Contains(said, clause) })
		if len(news) > 0 {
			f.Evidence = append(slices.Clip(f.Evidence), strings.Join(news, "; "))
		}
	}
	return f
}

// Gist returns a summary, or what it says before its particulars if it is too long for a headline.
func Gist(summary string) string {
	const longestHeadline, shortestGist = 120, 30
	if gist, _, found := strings.Cut(summary, ": "); found && len(summary) > longestHeadline && len(gist) >= shortestGist {
		return gist
	}
	return summary
}

// isOurDoing is true of what the reader finds among the activities.
func isOurDoing(f findings.Finding) bool {
	return f.Reason == findings.ReasonHeld || f.Reason == findings.ReasonBypassed
}

// Causes returns what is wrong with the target, worst first.
func (t rankedTarget) Causes() (causes []cause) {
	kubeletsAreNamed := false
	for _, root := range slices.Concat(t.mutedFaults(), t.Findings) {
		if !isOurDoing(root) {
			causes = append(causes, t.newCause(root))
		}
		for f := range root.All() {
			kubeletsAreNamed = kubeletsAreNamed || f.Kind == kindNodeLeases && f.State != probe.Unknown
		}
	}
	// Nodes are kept however few they are, and before their probe turns Black.
	if t.KeepsNodes() && !kubeletsAreNamed {
		summary := evidence.Count(t.KeepAlive.Kept, "node") + " stopped renewing the Lease"
		causes = append(causes, cause{findings.Finding{ID: "kept", State: probe.Degraded, Summary: summary, Since: t.KeepAlive.Since}})
	}
	return causes
}

// mutedFaults returns what the probes of a paused target see, if they make no finding so as to page nobody.
func (t rankedTarget) mutedFaults() []findings.Finding {
	if t.Paused == "" || slices.ContainsFunc(t.Findings, func(f findings.Finding) bool { return f.Probe != "" || len(f.Effects) > 0 }) {
		return nil
	}
	var faults []findings.Finding
	for _, p := range t.Probes {
		if p.State == probe.Black {
			faults = append(faults, findings.Finding{ID: p.Name, State: p.State, Summary: p.Message, Probe: p.Name, Kind: p.Kind, Since: p.Since})
		}
	}
	return faults
}

// Follows returns the summaries of the cause's effects, nearest first. What we have stopped on purpose is none.
func (c cause) Follows() (summaries []string) {
	for queue := c.NewEffects(); len(queue) > 0; queue = queue[1:] {
		if !isOurDoing(queue[0]) {
			summaries, queue = append(summaries, Gist(queue[0].Summary)), append(slices.Clip(queue), queue[0].NewEffects()...)
		}
	}
	if more := len(summaries) - mostEffects; more > 1 {
		return append(summaries[:mostEffects], evidence.Count(more, "more effect"))
	}
	return summaries
}

// Facts returns what was seen of the cause, and what it means.
func (c cause) Facts() []notice {
	seen := slices.DeleteFunc(slices.Clone(c.Evidence), func(text string) bool { return text == c.Summary })
	return withText(notice{"Seen", strings.Join(seen[:min(len(seen), 2)], "; ")}, notice{"Blocks", Names(c.Blocks)}, notice{"So", c.Consequence})
}

// Commands returns those that go with the cause.
func (c cause) Commands() []notice {
	return withText(notice{"Look", c.Look}, notice{"Repair", c.Repair}, notice{"Undo", c.Undo})
}

func withText(notices ...notice) []notice {
	return slices.DeleteFunc(notices, func(n notice) bool { return n.Text == "" })
}

// tellsOf reports whether a finding of the target has this very sentence.
func (t rankedTarget) tellsOf(sentence string) bool {
	for _, root := range slices.Concat(t.mutedFaults(), t.Findings) {
		for f := range root.All() {
			if f.Summary == sentence || Gist(f.Summary) == sentence || slices.Contains(f.Evidence, sentence) {
				return true
			}
		}
	}
	return false
}

// Headline is the one sentence that best explains the target's standing.
func (t rankedTarget) Headline() string {
	switch causes := t.Causes(); {
	case len(causes) > 0:
		return causes[0].Summary
	case t.Standing < standingCannotAct:
		return "No fault is seen, but something is not put back yet"
	case t.Standing == standingCannotAct:
		return "No fault is seen, but Blackwatch could not act on one"
	case t.Paused != "":
		return "Paused: " + t.Paused
	case t.Protected:
		return "Healthy and protected"
	case len(t.Reasons()) > 0:
		return "Healthy, but not protected"
	}
	return "No fault is seen"
}

// Explain returns the probe's message, and its culprits if the message names none.
func (p Probe) Explain() string {
	if len(p.Culprits) > 0 && !slices.ContainsFunc(p.Culprits, func(c string) bool { return strings.Contains(p.Message, c) }) {
		return Brief(p.Message) + " (" + Names(p.Culprits) + ")"
	}
	return Brief(p.Message)
}
