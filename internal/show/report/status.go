package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/show/history"
)

// How many incidents and warnings `status` shows.
const statusIncidents, statusRemarks = 3, 10

// WriteStatus writes a briefing for a terminal. With everything set, each target has its details, and all its conditions.
func WriteStatus(w io.Writer, d Document, h History, everything bool) error {
	if !everything {
		d = d.WithProbedConditions()
	}
	s := statusText{briefing: newBriefing(d, func(rankedTarget) bool { return true })}
	s.header()
	s.section("WHAT IS WRONG", s.wrong())
	s.section("WHAT BLACKWATCH IS DOING", s.doing())
	s.section("NODES", s.nodes())
	s.section("PROTECTION", s.protection())
	s.section("WARNINGS", s.warnings(everything))
	s.section("INCIDENTS", s.incidents(h.Incidents))
	if everything || len(s.Shown) <= mostInFull {
		s.details()
	} else {
		s.out.WriteString("\nFor one target in full, add --target NAME.\n")
	}
	_, err := io.WriteString(w, s.out.String())
	return err
}

type statusText struct {
	briefing
	out strings.Builder
}

func (s *statusText) header() {
	var counts []string
	for _, t := range tallies(s.All, rankedTarget.isSummedUpBy) {
		counts = append(counts, fmt.Sprintf("%d %s", t.Count, t.Standing))
	}
	now := s.Time.UTC().Format(time.DateTime)
	if s.Stalled != "" {
		fmt.Fprintf(&s.out, "OUT OF DATE at %s UTC: %s. What follows may be old, and the daemon may not act.\n", now, Text(s.Stalled))
	} else {
		fmt.Fprintf(&s.out, "Current at %s UTC.\n", now)
	}
	fmt.Fprintf(&s.out, "Blackwatch %s on %s, %s. Targets: %s.\n", Text(s.Version), Text(s.Instance), s.Role(), cmp.Or(strings.Join(counts, ", "), "none"))
}

// about names a target in its first row, if there are several.
func (s *statusText) about(t rankedTarget, rows table) table {
	if s.Single() != nil {
		return rows
	}
	name := t.Name
	for i := range rows {
		rows[i], name = append([]string{name}, rows[i]...), ""
	}
	return rows
}

func (s *statusText) wrong() (all table) {
	for _, t := range s.InFull {
		var rows table
		for _, c := range t.Causes() {
			rows.add(c.State.String(), Brief(c.Summary))
			if since := t.Since(c.Since); since != "" {
				rows.add("", since)
			}
			for _, effect := range c.Follows() {
				rows.add("", "→ "+Brief(effect))
			}
			for _, fact := range c.Facts() {
				rows.add("", strings.ToLower(fact.Title)+": "+Brief(fact.Text))
			}
			for _, command := range c.Commands() {
				rows.add("", strings.ToLower(command.Title)+": "+command.Text)
			}
		}
		if len(rows) == 0 && t.InTrouble() {
			rows.add(t.Standing.String(), t.Headline())
		}
		all = append(all, s.about(t, rows)...)
	}
	for _, t := range s.InBrief {
		all.add(t.Name, t.Standing.String(), Brief(t.Headline()))
	}
	for _, fault := range s.Faults() {
		all.add(fault.Title + ": " + fault.Text)
	}
	if len(all) == 0 {
		all.add("Nothing.")
	}
	return all
}

func (s *statusText) doing() (all table) {
	for _, t := range s.InFull {
		var rows table
		for _, a := range t.Activities() {
			rows.add(a.State, strings.Join(slices.DeleteFunc([]string{a.Subject, a.Since, a.Until}, func(part string) bool { return part == "" }), ", "))
			if a.Note != "" {
				rows.add("", Brief(a.Note))
			}
			if a.Undo != "" {
				rows.add("", "undo: "+a.Undo)
			}
		}
		if len(rows) == 0 && len(t.Causes()) > 0 {
			rows.add(t.Idle())
		}
		if t.Release != "" {
			rows.add("To stop", t.Release)
			rows.add("", "Run it "+t.CommandsRun+". "+t.ReleaseWarning())
		}
		all = append(all, s.about(t, rows)...)
	}
	for _, t := range s.InBrief {
		if inForce := t.InForce(); inForce != "" {
			all.add(t.Name, inForce)
		}
	}
	return all
}

func (s *statusText) nodes() (all table) {
	for _, t := range s.InFull {
		var rows table
		for _, m := range t.NodeMaps() {
			for _, zone := range m.Zones {
				rows.add(strings.TrimSpace(m.Probe+" "+zone.Name), zone.String())
			}
		}
		all = append(all, s.about(t, rows)...)
	}
	return all
}

func (s *statusText) protection() (rows table) {
	if t := s.Single(); t != nil {
		rows.add(t.Name + " is " + cmp.Or(t.ProtectionSummary(), "not known to be protected") + ".")
		for _, gap := range t.Reasons() {
			rows.add(string(gap.Reason), Brief(gap.Message))
		}
	} else if len(s.Shown) > 0 {
		rows.add(s.Protected() + ".")
		for _, gap := range s.SharedGaps() {
			rows.add(string(gap.Reason), gap.Who()+": "+Brief(gap.Message))
		}
	}
	released := slices.DeleteFunc(slices.Clone(s.Shown), func(t rankedTarget) bool { return t.Resume == "" })
	for _, t := range released[:min(len(released), mostInFull)] {
		rows.add("To resume", t.Resume)
	}
	if more := len(released) - mostInFull; more > 0 {
		rows.add("", fmt.Sprintf("and %d more; --target NAME shows the command for each", more))
	}
	for _, t := range s.Shown {
		var hosts table
		for _, p := range t.ShownPeers() {
			if p.Self {
				p.Message = "this one: " + p.Message
			}
			hosts.add(p.Node, string(p.State), Brief(p.Message))
		}
		rows = append(rows, s.about(t, hosts)...)
	}
	return rows
}

func (s *statusText) warnings(everything bool) (rows table) {
	remarks := s.Remarks()
	for i, remark := range remarks {
		if i == statusRemarks && !everything {
			rows.add(fmt.Sprintf("%d more are shown with --conditions.", len(remarks)-i))
			break
		}
		rows.add(strings.TrimPrefix(remark.Title+": ", "Warning: ") + remark.Text)
	}
	return rows
}

func (s *statusText) incidents(incidents []history.Incident) (rows table) {
	incidents = newestFirst(slices.Clone(incidents), s.Time)
	for _, incident := range incidents[:min(len(incidents), statusIncidents)] {
		// The cause of one that lasts is above, unless it has ended first.
		saidAbove := incident.End.IsZero() && slices.ContainsFunc(s.Shown, func(t rankedTarget) bool { return t.Name == incident.Target && t.tellsOf(incident.Cause) })
		lasted := "not over"
		if !incident.End.IsZero() {
			lasted = "lasted " + lasting(incident.End.Sub(incident.Start))
		}
		if saidAbove {
			incident.Cause = "as above"
		}
		rows.add(incident.Target, s.At(incident.Start), lasted, Brief(incident.Cause))
	}
	if len(rows) > 0 {
		rows.add(fmt.Sprintf(`%d in all. The command "history" has their timelines.`, len(incidents)))
	}
	return rows
}

// details leaves out each sentence that the sections above have.
func (s *statusText) details() {
	probes := table{{"TARGET", "PROBE", "STATE", "FOR", "REASON", "MESSAGE"}}
	dependents := table{{"TARGET", "DEPENDENT", "STATE", "MESSAGE"}}
	conditions := table{{"TARGET", "CONDITION", "STATUS", "REASON"}}
	for _, t := range s.Shown {
		for _, p := range t.Probes {
			probes.add(t.Name, p.Name, p.State.String(), t.Age(p.Since), p.Reason, t.Detail(p))
		}
		for _, d := range t.Dependents {
			if d.Held() {
				d.Message = d.Subject
			}
			dependents.add(t.Name, d.Name, d.State, Brief(d.Message))
		}
		for _, c := range t.Conditions {
			conditions.add(t.Name, c.Type, c.Status, c.Reason)
		}
	}
	for _, rows := range []table{probes, dependents, conditions} {
		if len(rows) > 1 {
			s.out.WriteByte('\n')
			rows.write(&s.out, "")
		}
	}
}

func (s *statusText) section(title string, rows table) {
	if len(rows) > 0 {
		s.out.WriteString("\n" + title + "\n")
		rows.write(&s.out, "  ")
	}
}

// A table's rows may differ in length. The last cell of each is in no column.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) write(out *strings.Builder, indent string) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range t {
		for i := range row {
			row[i] = Text(row[i])
		}
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t")) // writing to memory cannot fail
	}
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(indent + strings.TrimRight(line, " \n") + "\n")
	}
}
