package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// targetCard tells of one target in full: what is wrong, what is being done, and where to look.
func targetCard(t rankedTarget) g.Node {
	firstPane := whatBlackwatchIsDoing
	if t.isUneventful() {
		firstPane = targetProtection
	}
	return h.Article(h.Class("card target "+classOf(t.Standing.String())), keyed(t.Name),
		cardHeader(t),
		h.Div(h.Class("panes"), firstPane(t), nodesPane(t.NodeMaps())),
		lookCloser(t),
	)
}

// isUneventful reports whether nothing is wrong and nothing is being done, which leaves room in the card for protection.
func (t rankedTarget) isUneventful() bool { return len(t.Causes()) == 0 && len(t.Activities()) == 0 }

func cardHeader(t rankedTarget) g.Node {
	causes, headline := t.Causes(), t.Headline()
	isExposed := len(causes) > 0 && len(t.Reasons()) > 0
	header := g.Group{
		h.P(h.Class("who"),
			badge(t.Standing.String()), space, targetLink(t.Name),
			g.If(isExposed, g.Group{space, h.Span(h.Class("state unprotected"), g.Text("Not protected"))}),
		),
		h.H2(g.If(isProse(headline), h.Class("prose")), brief(headline)),
	}
	if len(causes) > 0 {
		worst := causes[0]
		header = append(header, h.P(h.Class("when"), g.Text(t.Since(worst.Since))), effectList(worst), alsoWrong(causes[1:]))
	}
	return h.Header(h.Class("lead"), header)
}

var plainFirstWord = regexp.MustCompile(`^[a-z]+ `)

// isProse tells a sentence that may get a capital from one that begins with a name.
func isProse(s string) bool { return plainFirstWord.MatchString(s) && !strings.HasPrefix(s, "etcd") }

func effectList(c cause) g.Node {
	effects := c.Follows()
	if len(effects) == 0 {
		return nil
	}
	return h.Ul(h.Class("follows"), g.Map(effects, func(effect string) g.Node { return h.Li(brief(effect)) }))
}

func alsoWrong(others []cause) g.Node {
	if len(others) == 0 {
		return nil
	}
	more := len(others) - 1
	return h.P(h.Class("also"), g.Text("Also wrong: "), brief(others[0].Summary), g.If(more > 0, g.Textf(", and %d more below", more)))
}

func whatBlackwatchIsDoing(t rankedTarget) g.Node {
	activities := t.Activities()
	return h.Section(h.Class("doing"),
		h.H3(g.Text("What Blackwatch is doing")),
		h.Ul(h.Class("rows"), g.Map(activities, activityLine), g.If(len(activities) == 0, h.Li(g.Text(t.Idle())))),
		g.If(t.Release != "", howToStop(t)),
	)
}

func activityLine(a activity) g.Node {
	return h.Li(keyed(a.Subject),
		h.P(badge(a.State), space, h.B(brief(a.Subject))),
		activityTimes(a),
		g.If(a.Note != "", noteLine(a.Note)),
		g.If(a.Undo != "", labelledCommand("To undo it", a.Undo)),
	)
}

func activityTimes(a activity) g.Node {
	switch {
	case a.Since != "":
		return h.P(h.Class("times"), h.Span(g.Text(a.Since)), space, h.Span(g.Text(a.Until)))
	case a.Until != "":
		return h.P(h.Class("times"), g.Text(a.Until))
	}
	return nil
}

func howToStop(t rankedTarget) g.Node {
	return h.Div(h.Class("stop"), labelledCommand("To stop it, run this "+Brief(t.CommandsRun), t.Release), noteLine(t.ReleaseWarning()))
}

func nodesPane(maps []nodeMap) g.Node {
	if len(maps) == 0 {
		return nil
	}
	return h.Section(h.Class("nodes"), g.Map(maps, nodesByZone))
}

func nodesByZone(m nodeMap) g.Node {
	const few = 40 // so many have room for larger squares
	squaresClass := "squares"
	if m.Nodes <= few {
		squaresClass = "squares few"
	}
	return g.Group{
		h.H3(
			g.Text(evidence.Count(m.Nodes, "node")),
			g.If(m.Probe != "", g.Text(" of "+Brief(m.Probe))),
			g.If(m.PerSquare > 1, aside(fmt.Sprintf("a square stands for up to %d", m.PerSquare))),
		),
		h.Ul(h.Class("zones"), g.Map(m.Zones, func(zone zoneRow) g.Node {
			return h.Li(
				h.B(brief(zone.Name)),
				h.Span(h.Class("counts"), g.Map(zone.Groups, nodeCount)), space,
				h.Span(h.Class(squaresClass), h.Aria("hidden", "true"), g.Map(zone.Groups, nodeSquares)),
			)
		})),
	}
}

// square is drawn by the class of the element around it.
var square = h.I()

func nodeCount(nodes nodeGroup) g.Node {
	return g.Group{h.Span(h.Class(classOf(nodes.State)), square, g.Textf("%d %s", nodes.Count, nodes.State)), space}
}

func nodeSquares(nodes nodeGroup) g.Node {
	return h.Span(h.Class(classOf(nodes.State)), slices.Repeat(g.Group{square}, nodes.Squares))
}

func lookCloser(t rankedTarget) g.Node {
	causes := t.Causes()
	if len(causes) == 0 {
		return nil
	}
	var advice g.Group
	for i, c := range causes {
		advice = append(advice, h.Div(h.Class("cause"), keyed(c.ID),
			g.If(len(causes) > 1, causeLine(t.clock, c)),
			g.If(i > 0, effectList(c)), // those of the first are in the card's header
			h.Dl(g.Map(c.Facts(), definition), g.Map(c.Commands(), suggestedCommand)),
		))
	}
	return h.Section(h.Class("advice"), h.H3(g.Text("Look closer")), advice)
}

func causeLine(now clock, c cause) g.Node {
	return h.P(badge(c.State.String()), space, h.B(brief(c.Summary)), space, h.Span(h.Class("times"), g.Text(now.Since(c.Since))))
}

func suggestedCommand(n notice) g.Node {
	return g.Group{h.Dt(g.Text(n.Title)), h.Dd(h.Class(classOf(n.Title)), commandBox(n.Text))}
}
