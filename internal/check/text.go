package check

import (
	"fmt"
	"io"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/report"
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

// Text writes a report for a person.
type Text struct {
	Colour bool
	// Kubectl starts each command that is suggested.
	Kubectl string
}

// page is a Text in the making. All that comes from a cluster enters it through paint, which makes it safe.
type page struct {
	Text
	strings.Builder
	nameWidth int
}

// Write gives each target's root causes, then a line for each probe, then the warnings.
func (t Text) Write(w io.Writer, d report.Document) error {
	p := &page{Text: t}
	for i, target := range d.Targets {
		if i > 0 {
			p.line()
		}
		if len(d.Targets) > 1 {
			p.line(p.paint(bold, "== "+target.Name))
		}
		p.target(target)
	}
	p.remarks("problem:", d.Problems)
	p.remarks("warning:", d.Warnings)
	if len(d.Targets) == 0 {
		p.line("There is no target to check.")
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *page) target(target report.Target) {
	p.nameWidth = 0
	var warnings []string
	for _, check := range target.Probes {
		p.nameWidth = max(p.nameWidth, len(check.Name))
		warnings = append(warnings, check.Warnings...)
	}

	roots := diagnose(target.Probes)
	for i, root := range roots {
		label := "Root cause:"
		if i > 0 {
			label = "Also:"
		}
		p.line(p.paint(stateStyles[root.worst()], label), p.paint(bold, strings.Join(root.chain(), " → ")))
	}
	if len(roots) > 0 {
		p.line()
	}
	for _, root := range roots {
		p.fault(root, nil)
	}
	for _, state := range []probe.State{probe.Unknown, probe.Up} {
		for _, check := range target.Probes {
			switch {
			case check.State != state:
			case check.Reason == "InternalPathDown" && len(roots) > 0:
				p.check(check, "cannot tell while the apiserver is down") // its message would repeat the root cause
			default:
				p.check(check, check.Message)
			}
		}
	}
	p.remarks("warning:", warnings)
	p.line()
	p.line(p.paint("", summary(target)))
}

// fault gives advice for a root cause only: mending its symptoms would be time lost.
func (p *page) fault(f, cause *fault) {
	short, a := headline(f.Probe), advise(f.Probe)
	if f.Kind == "nodeLeases" {
		short = f.Message // the rest is a few nodes' names, which are no cause
	}
	p.check(f.Probe, short)
	var causes []string
	if cause != nil {
		causes = append(causes, "follows from "+cause.Name)
	}
	// Under a webhook, a refused renewal would only name it again.
	if f.Message != short && (cause == nil || f.Kind != "leaseRenewal") {
		causes = append(causes, particulars(f.Probe)...)
	}
	if len(causes) == 0 {
		causes = append(causes, "no other check explains it")
	}
	p.detail("cause:", causes[0])
	for _, more := range causes[1:] {
		p.detail("", more)
	}
	p.detail("consequence:", a.consequence)
	if cause == nil {
		p.detail("try:", p.Kubectl+" "+a.try)
	}
	for _, effect := range f.effects {
		p.fault(effect, f)
	}
}

// particulars returns what the headline leaves out, with a line for each of several culprits.
func particulars(check report.Probe) []string {
	if len(check.Culprits) < 2 || check.Kind == "apiserver" {
		return []string{strings.TrimPrefix(check.Message, headline(check)+": ")}
	}
	return strings.Split(check.Message, "; ")
}

func (p *page) check(check report.Probe, message string) {
	p.line(p.paint(stateStyles[check.State], fmt.Sprintf("%-8s", check.State)),
		p.paint("", fmt.Sprintf("%-*s ", p.nameWidth, check.Name)), p.paint("", message))
}

func (p *page) detail(label, text string) {
	p.line(strings.Repeat(" ", len("Degraded  ")), p.paint(faint, fmt.Sprintf("%-12s", label)), p.paint("", text))
}

func (p *page) remarks(label string, remarks []string) {
	if len(remarks) > 0 {
		p.line()
	}
	for _, remark := range remarks {
		p.line(p.paint(yellow, label), p.paint("", remark))
	}
}

func (p *page) line(parts ...string) { p.WriteString(strings.Join(parts, " ") + "\n") }

func (p *page) paint(s style, text string) string {
	if text = report.Brief(text); p.Colour && s != "" {
		return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	return text
}

func summary(target report.Target) string {
	probes := map[probe.State]int{}
	for _, p := range target.Probes {
		probes[p.State]++
	}
	var counts []string
	for _, state := range []probe.State{probe.Black, probe.Degraded, probe.Unknown, probe.Up} {
		if n := probes[state]; n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, state))
		}
	}
	if target.Paused != "" {
		counts = append(counts, target.Paused)
	}
	return target.Name + ": " + strings.Join(counts, ", ")
}
