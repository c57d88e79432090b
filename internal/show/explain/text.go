package explain

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/preflight"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

// Write gives each target's probes, its dependents in the order in which they would be acted on, and its remedies.
func Write(w io.Writer, targets []Target) error {
	var out strings.Builder
	for i, t := range targets {
		if i > 0 {
			out.WriteByte('\n')
		}
		t.write(&out)
	}
	if len(targets) == 0 {
		out.WriteString("There is no target to explain.\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (t Target) write(out *strings.Builder) {
	fmt.Fprintf(out, "Target %s\n", report.Text(t.Name))
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, v := range t.Verdicts {
		_, _ = fmt.Fprintf(columns, "  %s\t%s\t%s\n", v.Probe.Name, v.State, report.Brief(report.Text(v.Message)))
	}
	_ = columns.Flush() // writing to memory cannot fail

	line := func(label, text string) { fmt.Fprintf(out, "   %-12s%s\n", label+":", report.Text(text)) }
	dependencies := func(probes []string) {
		for _, v := range t.Verdicts {
			if slices.Contains(probes, v.Probe.Name) {
				line("depends on", v.Probe.Name+", which is Black once "+blackWhen(*v.Probe))
			}
		}
	}
	obstacles := slices.Clone(t.Obstacles)
	for i, d := range t.Dependents {
		fmt.Fprintf(out, "\n%d. %s\n", i+1, report.Text(d.Name+": "+d.Subject()))
		for _, now := range d.Now {
			line("now", now)
		}
		for _, o := range t.Obstacles {
			if o.Who == d.Name && !slices.Contains(d.Now, o.Why) {
				line("cannot act", o.Why)
			}
		}
		obstacles = slices.DeleteFunc(obstacles, func(o preflight.Obstacle) bool { return o.Who == d.Name })
		dependencies(d.DependsOn)
		if d.Restart != nil {
			line("restart", restartPlan(*d.Restart))
		} else {
			line("outage", t.holdPlan(d))
			line("recovery", t.releasePlan(d))
		}
	}
	for _, r := range t.Remedies {
		fmt.Fprintf(out, "\n%s\n", report.Text(r.Title))
		for _, now := range r.Now {
			line("now", now)
		}
		dependencies(r.DependsOn)
		if r.Outage != "" {
			line("outage", r.Outage)
		}
	}

	var remarks []string
	if len(t.Dependents) == 0 {
		remarks = append(remarks, "It has no dependents, so no controller is ever held or restarted.")
	}
	if t.Paused != "" {
		remarks = append(remarks, "Paused: "+t.Paused)
	}
	for _, o := range obstacles {
		remarks = append(remarks, "Cannot act: "+o.String())
	}
	for _, warning := range t.Warnings {
		remarks = append(remarks, "Warning: "+warning)
	}
	for _, remark := range remarks {
		fmt.Fprintf(out, "\n%s\n", report.Text(remark))
	}
}

func (t Target) holdPlan(d Dependent) string {
	text := place(d.ScaleDown.Level, d.ScaleDown.Delay, t.holdables(func(o Dependent) bool { return o.ScaleDown.Level < d.ScaleDown.Level }))
	if d.fallback {
		text = "only if nodeKeepAlive cannot renew the nodes' Leases; " + text
	}
	if d.ScaleDown.RacesGracePeriod {
		text += "; before other holds in a backlog"
	}
	if d.ScaleDown.MaxHold == config.Never {
		return text + "; with no limit (maxHold: never)"
	}
	return text + "; for at most " + short(time.Duration(d.ScaleDown.MaxHold)) + " (maxHold)"
}

func (t Target) releasePlan(d Dependent) string {
	text := place(d.ScaleUp.Level, d.ScaleUp.Delay, t.holdables(func(o Dependent) bool { return o.ScaleUp.Level < d.ScaleUp.Level }))
	if later := t.holdables(func(o Dependent) bool { return o.ScaleUp.Level > d.ScaleUp.Level }); len(later) > 0 {
		text += "; later levels wait up to " + short(d.ScaleUp.Timeout) + " for it to be ready"
	}
	return text
}

// holdables returns the numbers, as they are printed, of the dependents that can be held and that match.
func (t Target) holdables(match func(Dependent) bool) (numbers []string) {
	for i, d := range t.Dependents {
		if d.Holdable != nil && match(d) {
			numbers = append(numbers, fmt.Sprintf("#%d", i+1))
		}
	}
	return numbers
}

func place(level int, delay time.Duration, after []string) string {
	text := fmt.Sprintf("level %d", level)
	if len(after) > 0 {
		text += ", after " + strings.Join(after, " and ")
	}
	if delay > 0 {
		return text + ", with a delay of " + short(delay)
	}
	return text + ", with no delay"
}

func restartPlan(r config.Restart) string {
	when := "while that is Black"
	if r.When == config.WhenRecovered {
		when = "for " + short(r.Window) + " after that has recovered"
	}
	return fmt.Sprintf("%s; at least %s apart, and at most %s in %s", when, short(r.Cooldown), evidence.Count(r.Budget, "restart"), short(r.BudgetPeriod))
}

// short writes a duration as a config does: 2h, and not 2h0m0s.
func short(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.Round(time.Millisecond).String())
}
