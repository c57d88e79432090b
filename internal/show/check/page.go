package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// A style is the parameter of an ANSI escape sequence.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "1;31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

var stateStyles = map[probe.State]style{probe.Black: red, probe.Degraded: yellow, probe.Unknown: cyan, probe.Up: green}

const (
	// rowWidth is where a probe's line is cut when there is no terminal. The findings have the rest.
	rowWidth = 120
	// mostDetails are given under one label, and mostNames in one list, unless all are asked for.
	mostDetails = 2
	mostNames   = 3
	// narrowest is the least room that text is wrapped into, however narrow the terminal.
	narrowest = 20
)

// A span is text in one style.
type span struct {
	style style
	text  string
}

// page is a Text in the making. All that comes from a cluster enters it through report.Text, which makes it safe.
type page struct {
	Text
	strings.Builder
	terse bool
	// shortened is set once something has been left out.
	shortened bool
}

func (p *page) blank() { p.WriteByte('\n') }

func (p *page) paint(s style, text string) string {
	if p.Colour && s != "" {
		return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	return text
}

// lead writes the spans that start a line, and returns how many columns they take.
func (p *page) lead(spans []span) (columns int) {
	for _, s := range spans {
		text := report.Text(s.text)
		p.WriteString(p.paint(s.style, text) + " ")
		columns += utf8.RuneCountInString(text) + 1
	}
	return columns
}

// paragraph writes the spans on one line, and wraps the last under its own start.
func (p *page) paragraph(spans ...span) {
	last, indent := spans[len(spans)-1], p.lead(spans[:len(spans)-1])
	lines := []string{report.Text(last.text)}
	if p.Width > 0 {
		room := max(p.Width-indent, narrowest)
		var words []string
		for word := range strings.FieldsSeq(lines[0]) {
			for piece := range slices.Chunk([]rune(word), room) {
				words = append(words, string(piece))
			}
		}
		lines = fill(words, room)
	}
	for i, line := range lines {
		lines[i] = p.paint(last.style, line)
	}
	p.WriteString(strings.Join(lines, "\n"+strings.Repeat(" ", indent)) + "\n")
}

// row is a paragraph that is cut to one line.
func (p *page) row(spans ...span) {
	if p.Verbose {
		p.paragraph(spans...)
		return
	}
	room := max(cmp.Or(p.Width, rowWidth)-p.lead(spans[:len(spans)-1]), narrowest)
	text := report.Text(spans[len(spans)-1].text)
	if utf8.RuneCountInString(text) > room {
		text, p.shortened = evidence.Cut(text, room-1), true
	}
	p.WriteString(text + "\n")
}

func label(text string) span { return span{faint, fmt.Sprintf("  %-9s", text)} }

func (p *page) details(name string, details []string) {
	if more := len(details) - mostDetails; more > 0 && !p.Verbose {
		details, p.shortened = slices.Clone(details[:mostDetails]), true
		details[mostDetails-1] += fmt.Sprintf(" (and %d more)", more)
	}
	for _, detail := range details {
		p.paragraph(label(name), span{text: detail})
		name = ""
	}
}

func (p *page) names(name string, names []string) {
	most := mostNames
	if p.Verbose {
		most = len(names)
	}
	if len(names) > 0 {
		p.shortened = p.shortened || len(names) > most
		p.paragraph(label(name), span{text: evidence.List(names, most)})
	}
}

var shellWord = regexp.MustCompile(`(?:'[^']*'|\\.|[^\s'\\])+`)

// command breaks only between words and with a backslash, so that it can still be pasted.
func (p *page) command(name, command string) {
	if command == "" {
		return
	}
	const continued = ` \`
	lines, indent := []string{report.Text(command)}, p.lead([]span{label(name)})
	if p.Width > 0 && indent+utf8.RuneCountInString(lines[0]) > p.Width {
		lines = fill(shellWord.FindAllString(lines[0], -1), p.Width-indent-len(continued))
	}
	p.WriteString(strings.Join(lines, continued+"\n"+strings.Repeat(" ", indent)) + "\n")
}

func (p *page) remarks(name string, remarks []string) {
	if len(remarks) > 0 {
		p.blank()
	}
	for _, remark := range remarks {
		p.paragraph(span{yellow, name}, span{text: remark})
	}
}

// fill puts as many words on each line as there is room for, and at least one.
func fill(words []string, room int) (lines []string) {
	for _, word := range words {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+" "+word) <= room {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
