package report

import (
	"slices"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

func wholePage(p *page) g.Node {
	return h.Doctype(h.HTML(h.Lang("en"),
		pageHead(p),
		h.Body(h.Data("build", p.build()), g.If(p.Stalled != "", g.Attr("data-stalled")), g.If(p.still, g.Attr("data-still")),
			outOfDateAlarm(p),
			g.If(p.Stalled != "", stalledAlarm(p.Stalled)),
			topBar(p),
			mainColumn(p),
			pageFooter(p),
			h.Script(g.Raw(pageJS)),
		),
	))
}

func pageHead(p *page) g.Node {
	return h.Head(
		h.Meta(h.Charset("utf-8")),
		h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
		g.If(!p.still, h.NoScript(h.Meta(g.Attr("http-equiv", "refresh"), h.Content("10")))),
		h.TitleEl(g.Text(p.title())),
		h.Link(h.Rel("icon"), h.Href("data:,")),
		h.StyleEl(g.Raw(pageCSS)),
	)
}

// outOfDateAlarm is hidden until the page has gone too long without a refresh.
func outOfDateAlarm(p *page) g.Node {
	why := g.Text("Blackwatch does not answer: it has stopped or frozen, or cannot be reached from here.")
	if p.still {
		why = g.Group{g.Text("Refreshing is paused. "), h.A(h.Href(p.toggle()), g.Text("Resume")), g.Text(".")}
	}
	return alarm("old", why, g.Textf(" This is how things stood at %s.", p.At(p.Time)))
}

func stalledAlarm(why string) g.Node {
	return alarm("stalled", g.Textf("Blackwatch answers, but %s. It may not act.", Brief(why)))
}

func alarm(id string, why ...g.Node) g.Node {
	return h.Div(h.Class("alarm"), h.ID(id), h.Role("alert"), h.B(g.Text("Out of date.")), space, g.Group(why))
}

func topBar(p *page) g.Node {
	return h.Nav(
		h.H1(unfilteredLink("Blackwatch")),
		h.Span(h.Class("instance"), brief(p.Instance)),
		h.Span(h.Class("role "+classOf(p.Role())), g.Text(p.Role())), space,
		h.Span(h.Class("current"), h.Span(h.Class("live"), g.Text("Live")), space, g.Text(p.At(p.Time))),
	)
}

// mainColumn has what is most urgent first.
func mainColumn(p *page) g.Node {
	troubled := slices.DeleteFunc(slices.Clone(p.InFull), func(t rankedTarget) bool { return !t.InTrouble() })
	return h.Main(
		fleetOverview(p),
		g.Map(troubled, targetCard),
		moreInTrouble(p.InBrief),
		ownFaults(p.Faults()),
		protectionOfShown(p),
		warningList(p.Remarks()),
		incidentList(p),
		probesAndDependents(p.Single()),
		notInTrouble(p.Quiet),
	)
}

func pageFooter(p *page) g.Node {
	toggle := "Pause refreshing"
	if p.still {
		toggle = "Resume refreshing"
	}
	return h.Footer(
		h.Span(g.Textf("Blackwatch %s on %s. This page changes nothing.", Brief(p.Version), Brief(p.Instance))), space,
		h.A(h.Href(p.toggle()), g.Text(toggle)), space,
		h.A(h.Href("status"), g.Text("JSON")), space,
		h.A(h.Href("history"), g.Text("History")), space,
		h.A(h.Href("metrics"), g.Text("Metrics")),
	)
}

func ownFaults(faults []notice) g.Node {
	if len(faults) == 0 {
		return nil
	}
	return h.Section(h.Class("card faults failed"), h.ID("faults"), h.H3(g.Text("Wrong with Blackwatch itself")), noticeList(faults))
}

func warningList(remarks []notice) g.Node {
	if len(remarks) == 0 {
		return nil
	}
	return panel("warnings", "Warnings", noticeList(remarks))
}

// noticeList folds a long list, so that it does not bury the targets. A fold for one line would save none.
func noticeList(notices []notice) g.Node {
	const open = 4
	if len(notices) <= open+1 {
		return h.Dl(g.Map(notices, definition))
	}
	folded := notices[open:]
	return g.Group{
		h.Dl(g.Map(notices[:open], definition)),
		h.Details(h.Summary(g.Textf("%d more", len(folded))), h.Dl(g.Map(folded, definition))),
	}
}
