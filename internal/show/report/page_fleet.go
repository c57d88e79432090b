package report

import (
	"fmt"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

// fleetOverview sums up several targets, or leads back to them from the page of one.
func fleetOverview(p *page) g.Node {
	if len(p.All) <= 1 {
		return nil
	}
	if p.only != "" {
		return h.P(h.Class("back"), unfilteredLink(fmt.Sprintf("All %d targets", len(p.All))))
	}
	const hint = "Filter by name or state"
	return h.Form(h.ID("overview"), h.Role("search"),
		h.H2(g.Text(p.Headline())),
		h.Input(h.Type("search"), h.Name("q"), h.Value(p.filter), h.Placeholder(hint), h.Aria("label", hint), h.AutoComplete("off")),
		h.P(h.Class("tallies"), g.Map(p.tallies(), tallyLink), g.If(p.filter != "", unfilteredLink("Show all"))),
	)
}

func tallyLink(t tally) g.Node {
	name := t.Standing.String()
	return g.Group{h.A(h.Class("state "+classOf(name)), hrefWith("q", name), g.Textf("%d %s", t.Count, name)), space}
}

// moreInTrouble has a line for each target that there was no card left for.
func moreInTrouble(targets []rankedTarget) g.Node {
	if len(targets) == 0 {
		return nil
	}
	return panel("more-trouble", fmt.Sprintf("%d more in trouble", len(targets)), h.Table(h.Class("lines"), g.Map(targets, troubleLine)))
}

func troubleLine(t rankedTarget) g.Node {
	return h.Tr(keyed(t.Name),
		h.Td(targetLink(t.Name)),
		h.Td(badge(t.Standing.String())),
		h.Td(g.Text(t.InForce())),
		whyCell(brief(t.Headline())),
	)
}

func notInTrouble(targets []rankedTarget) g.Node {
	if len(targets) == 0 {
		return nil
	}
	return panel("quiet", fmt.Sprintf("%d not in trouble", len(targets)), h.Ul(h.Class("names"), g.Map(targets, quietName)))
}

func quietName(t rankedTarget) g.Node {
	return h.Li(h.Class(classOf(t.Standing.String())),
		targetLink(t.Name),
		g.If(t.Standing != standingUp, aside(t.Standing.String())),
	)
}
