package report

import (
	"cmp"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// protectionOfShown says whether the targets that were asked for are protected.
func protectionOfShown(p *page) g.Node {
	switch t := p.Single(); {
	case len(p.All) == 0:
		return h.P(h.Class("empty"), g.Text("There are no targets yet, so nothing is protected."))
	case len(p.Shown) == 0:
		return h.P(h.Class("empty"), g.Text("No target matches."))
	case t == nil:
		return fleetProtection(p)
	default:
		return g.Group{
			g.If(!t.InTrouble(), targetCard(*t)), // that of one in trouble is further up
			g.If(!t.isUneventful(), h.Div(h.Class("card"), h.ID("protection"), targetProtection(*t))),
		}
	}
}

func fleetProtection(p *page) g.Node {
	gaps := p.SharedGaps()
	return panel("protection", "Protection",
		verdictLine(len(gaps) == 0, g.Text(p.Protected())),
		g.If(len(gaps) > 0, h.Dl(g.Map(gaps, sharedGapLine))),
	)
}

func sharedGapLine(gap sharedGap) g.Node {
	reason := string(gap.Reason)
	return g.Group{
		h.Dt(h.A(hrefWith("q", reason), brief(reason))),
		h.Dd(h.B(brief(gap.Who()), g.Text(":")), space, brief(gap.Message)),
	}
}

func targetProtection(t rankedTarget) g.Node {
	gaps, peers := t.Reasons(), t.ShownPeers()
	return h.Section(h.Class("protection"),
		h.H3(g.Text("Protection")),
		verdictLine(t.Protected, h.Span(brief(t.protectionVerdict()))),
		g.If(len(gaps) > 0, h.Dl(g.Map(gaps, gapLine))),
		g.If(t.Resume != "", labelledCommand("To resume, run this "+Brief(t.CommandsRun), t.Resume)),
		g.If(len(peers) > 0, h.Ul(h.Class("rows hosts"), g.Map(peers, hostLine))),
	)
}

func (t rankedTarget) protectionVerdict() string {
	switch {
	case !t.Protected:
		return cmp.Or(t.ProtectionSummary(), "not known")
	case len(t.Causes()) > 0:
		return "Blackwatch is able to act"
	}
	return "An outage now would be acted on in time"
}

func verdictLine(isProtected bool, words g.Node) g.Node {
	if isProtected {
		return h.P(h.Class("verdict up"), words)
	}
	return h.P(h.Class("verdict unprotected"), words)
}

func gapLine(gap model.Gap) g.Node { return definition(notice{string(gap.Reason), gap.Message}) }

func hostLine(peer model.Peer) g.Node {
	return h.Li(
		h.P(badge(string(peer.State)), space, h.B(tooltip(peer.Instance), brief(peer.Node)), g.If(peer.Self, aside("this one"))),
		noteLine(peer.Message),
	)
}
