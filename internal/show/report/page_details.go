package report

import (
	"cmp"
	"fmt"
	"strconv"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const stripLength = 30 // page.css sizes the strip for it

// probesAndDependents is shown only for a single target.
func probesAndDependents(t *rankedTarget) g.Node {
	if t == nil {
		return nil
	}
	return h.Section(h.Class("card details"), h.ID("details"),
		h.H3(g.Text("Probes and dependents")),
		h.Table(probeRows(*t), dependentRows(*t), conditionRows(*t)),
		latestActionList(*t),
	)
}

func columnHeadings(names ...string) g.Node {
	return g.Map(names, func(name string) g.Node { return h.Th(g.Text(name)) })
}

// wide also takes the column that only probes have.
var wide = h.ColSpan("2")

func probeRows(t rankedTarget) g.Node {
	return g.Group{
		h.Tr(columnHeadings("Probe", "State", "For", "Latest results", "Why")),
		g.Map(t.Probes, func(p Probe) g.Node {
			return h.Tr(
				h.Td(brief(p.Name), g.If(p.Name != p.Kind, aside(p.Kind))),
				h.Td(badge(p.State.String())),
				h.Td(g.Text(t.Age(p.Since))),
				h.Td(latestResults(p)),
				whyCell(g.If(p.State != probe.Up, g.Group{h.B(brief(p.Reason)), space}), g.Text(t.Detail(p))),
			)
		}),
	}
}

func dependentRows(t rankedTarget) g.Node {
	if len(t.Dependents) == 0 {
		return nil
	}
	return g.Group{
		h.Tr(columnHeadings("Dependent", "State", "For"), h.Th(wide, g.Text("Why"))),
		g.Map(t.Dependents, func(d Dependent) g.Node {
			why := cmp.Or(d.Message, d.Subject)
			if d.Held() { // the card says why
				why = d.Subject
			}
			return h.Tr(
				h.Td(tooltip(d.Subject), brief(d.Name)),
				h.Td(badge(d.State)),
				h.Td(g.Text(t.Age(d.HeldSince))),
				whyCell(wide, brief(why)),
			)
		}),
	}
}

func conditionRows(t rankedTarget) g.Node {
	if len(t.Conditions) == 0 {
		return nil
	}
	return g.Group{
		h.Tr(columnHeadings("Condition", "Status", "For"), h.Th(wide, g.Text("Why"))),
		g.Map(t.Conditions, func(c model.Condition) g.Node {
			return h.Tr(
				h.Td(brief(c.Type)),
				h.Td(badge(c.Status)),
				h.Td(g.Text(t.Age(c.Since))),
				whyCell(wide, tooltip(c.Message), brief(c.Reason)),
			)
		}),
	}
}

func latestActionList(t rankedTarget) g.Node {
	if len(t.Actions) == 0 {
		return nil
	}
	return h.Details(
		h.Summary(g.Text("Latest actions")),
		h.Table(g.Map(t.LatestActions(), func(a model.Action) g.Node {
			return h.Tr(
				h.Td(brief(a.Action), space, brief(a.Dependent)),
				h.Td(badge(string(a.Outcome))),
				h.Td(g.Text(t.Age(a.Time)+" ago")),
				whyCell(brief(a.Message)),
			)
		})),
	)
}

func latestResults(p Probe) g.Node {
	return h.SVG(h.Class("strip"), g.Attr("viewBox", fmt.Sprintf("0 0 %d 1", stripLength)), g.Attr("preserveAspectRatio", "none"), h.Role("img"),
		svgTitle("The latest results of "+Brief(p.Name)),
		g.Map(strip(p.History), func(r run) g.Node {
			return g.El("rect", h.Class(classOf(r.state.String())), g.Attr("x", strconv.Itoa(r.start)), h.Width(strconv.Itoa(r.length)), h.Height("1"))
		}),
	)
}

// A run is a stretch of equal results in a strip.
type run struct {
	state         probe.State
	start, length int
}

// strip lays the latest results out so that the newest is at the right edge.
func strip(history []probe.State) (runs []run) {
	history = history[max(len(history)-stripLength, 0):]
	for i, state := range history {
		if i == 0 || state != history[i-1] {
			runs = append(runs, run{state: state, start: stripLength - len(history) + i})
		}
		runs[len(runs)-1].length++
	}
	return runs
}
