package report

import (
	"cmp"
	"fmt"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

func incidentList(p *page) g.Node {
	var incidents g.Group
	for i, t := range p.incidents {
		key := fmt.Sprintf("%s %d", Brief(t.Target), t.Timeline[0].Time.UnixMilli())
		startsOpen := i == 0 && p.Single() != nil
		incidents = append(incidents, h.Details(h.Class("incident"), h.Data("key", key), g.If(startsOpen, g.Attr("open")),
			incidentSummary(p, t),
			incidentStory(t),
		))
	}
	return panel("incidents", "Incidents",
		incidents,
		g.If(len(incidents) == 0, noteLine("None that this instance knows of.")),
		g.If(p.newer != "" || p.older != "", newerAndOlder(p)),
	)
}

func newerAndOlder(p *page) g.Node {
	return h.P(h.Class("pages"),
		g.If(p.newer != "", h.A(h.Href(p.newer), g.Text("Newer"))), space,
		g.If(p.older != "", h.A(h.Class("older"), h.Href(p.older), g.Text("Older"))),
	)
}

func incidentSummary(p *page, t timeline) g.Node {
	return h.Summary(
		h.Span(h.Class("start"), g.Text(p.At(t.Start))), space,
		h.Span(h.Class("lasted"), g.Text(t.lasted), g.If(t.End.IsZero(), g.Group{g.Text(", "), h.B(g.Text("not over"))})), space,
		h.Span(h.Class("what"), g.If(len(p.All) > 1, g.Group{h.B(h.Class("of"), brief(t.Target)), space}), brief(t.Cause)),
	)
}

func incidentStory(t timeline) g.Node {
	return h.Div(h.Class("story"),
		g.If(len(t.Extent) > 0 || len(t.ReleasedBy) > 0, h.Dl(incidentFacts("At worst", t.Extent), incidentFacts("Released by", t.ReleasedBy))),
		h.Div(h.Class("lanes"), g.Map(t.lanes, timelineLane), timeAxis(t.axis)),
		h.Details(h.Summary(g.Textf("%d entries", len(t.rows))), h.Table(g.Map(t.rows, entryRow))),
		h.A(h.Href(t.markdown()), g.Text("As Markdown, for a post-mortem")),
	)
}

func incidentFacts(title string, facts []string) g.Node {
	if len(facts) == 0 {
		return nil
	}
	return g.Group{h.Dt(g.Text(title)), h.Dd(g.Map(facts, func(fact string) g.Node { return h.P(brief(fact)) }))}
}

func timelineLane(l *lane) g.Node {
	return g.Group{
		h.Span(brief(l.name)),
		h.SVG(h.Role("img"), svgTitle(Brief(l.name)), g.Map(l.spans, stateBar), g.Map(l.ticks, actionDot)),
		space,
	}
}

func stateBar(s span) g.Node {
	// The least widths that have room for the state's name, and for that in full size on a phone.
	const named, roomy = 9, 22
	return h.SVG(h.Class("span "+classOf(s.state)), g.Attr("x", percent(s.x)), h.Width(percent(s.width)),
		svgTitle(Brief(s.title)),
		g.El("rect", h.Width("100%"), h.Height("100%")),
		g.If(s.width >= named, g.El("text", g.If(s.width < roomy, h.Class("tight")), g.Attr("x", "9"), g.Attr("y", "13"), brief(s.state))),
	)
}

func actionDot(s span) g.Node {
	return g.El("circle", h.Class(classOf(s.state)), g.Attr("cx", percent(s.x)), g.Attr("cy", "9"), g.Attr("r", "3.5"), svgTitle(Brief(s.title)))
}

func timeAxis(labels []label) g.Node {
	return g.Group{
		h.Small(), // in the column of the lanes' names
		h.SVG(h.Class("axis"), g.Map(labels, func(l label) g.Node {
			return g.El("text", g.Attr("x", percent(l.x)), g.Attr("y", "12"), g.Text(l.text))
		})),
	}
}

func percent(x float64) string { return fmt.Sprintf("%.1f%%", x) }

func entryRow(row timelineRow) g.Node {
	return g.Group{
		h.Tr(
			h.Td(brief(cmp.Or(row.Name, "Blackwatch")), g.If(row.Action != "", aside(row.Action))),
			h.Td(g.If(row.State != "", badge(row.State))),
			h.Td(tooltip(row.offset), g.Text(row.Time.UTC().Format(time.TimeOnly))),
			whyCell(brief(row.Message)),
		),
		g.If(row.omittedAfter > 0, h.Tr(whyCell(h.ColSpan("4"), g.Textf("%d entries are left out", row.omittedAfter)))),
	}
}
