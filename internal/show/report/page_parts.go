package report

import (
	"net/url"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

// The views escape HTML and nothing else. So text from a cluster goes through [brief], a link's query is built with
// [url.Values], and g.Raw is only for our own style and script.

// space separates two inline elements.
var space = g.Text(" ")

// brief shows text that we did not write.
func brief(s string) g.Node { return g.Text(Brief(s)) }

// tooltip is brief, for the title of an element.
func tooltip(s string) g.Node { return h.Title(Brief(s)) }

// keyed lets page.js know an element again after those around it have changed.
func keyed(key string) g.Node { return h.Data("key", Brief(key)) }

// classOf returns the class that gives a state its colour and shape.
func classOf(state string) string { return strings.ToLower(strings.ReplaceAll(Text(state), " ", "-")) }

func badge(state string) g.Node { return h.Span(h.Class("state "+classOf(state)), brief(state)) }

func hrefWith(key, value string) g.Node { return h.Href("?" + url.Values{key: {value}}.Encode()) }

func targetLink(name string) g.Node {
	return h.A(h.Class("name"), hrefWith("target", name), brief(name))
}

func unfilteredLink(text string) g.Node { return h.A(h.Href("?"), g.Text(text)) }

// panel is a part of the page, under its heading.
func panel(id, heading string, content ...g.Node) g.Node {
	return h.Section(h.Class("card"), h.ID(id), h.H3(g.Text(heading)), g.Group(content))
}

// whyCell is the last of a row, and takes the width that is left.
func whyCell(content ...g.Node) g.Node { return h.Td(h.Class("why"), g.Group(content)) }

func noteLine(text string) g.Node { return h.P(h.Class("note"), brief(text)) }

func definition(n notice) g.Node { return g.Group{h.Dt(brief(n.Title)), h.Dd(brief(n.Text))} }

// commandBox shows a command whole, however long, since it is there to be copied.
func commandBox(command string) g.Node {
	var words g.Group
	for i, word := range strings.Split(Text(command), " ") {
		words = append(words, g.If(i > 0, space), h.Span(g.Text(word)))
	}
	return h.Div(h.Class("command"), h.Code(words), h.Button(h.Type("button"), g.Text("Copy")))
}

func labelledCommand(purpose, command string) g.Node {
	return g.Group{h.P(h.Class("label"), g.Text(purpose)), commandBox(command)}
}

// svgTitle is the tooltip of a shape, and what a screen reader says of it.
func svgTitle(text string) g.Node { return g.El("title", g.Text(text)) }

// aside follows a name, in small print.
func aside(text string) g.Node { return g.Group{space, h.Small(brief(text))} }
