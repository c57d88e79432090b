package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/show/history"
)

// History is the reply of /history and the output of `history -o json`.
type History struct {
	Incidents []history.Incident `json:"incidents"`
}

// WriteHistory writes each incident as a timeline, in UTC, fit to be pasted into a post-mortem.
func WriteHistory(w io.Writer, h History) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(h.Incidents) == 0 {
		fmt.Fprintln(out, "No incidents.")
	}
	for i, incident := range h.Incidents {
		if i > 0 {
			fmt.Fprintln(out)
		}
		ended := "and not over"
		if !incident.End.IsZero() {
			ended = fmt.Sprintf("to %s (%s)", incident.End.UTC().Format(time.DateTime), incident.End.Sub(incident.Start).Round(time.Second))
		}
		fmt.Fprintf(out, "%s: from %s %s, UTC\n", Text(incident.Target), incident.Start.UTC().Format(time.DateTime), ended)
		fmt.Fprintf(out, "Cause: %s\n", Text(incident.Cause))
		if len(incident.ReleasedBy) > 0 {
			fmt.Fprintf(out, "Released by: %s\n", Text(strings.Join(incident.ReleasedBy, "; ")))
		}
		for index, e := range incident.Timeline {
			fmt.Fprintf(out, "  %s\t+%s\t%s\t%s\t%s\n", e.Time.UTC().Format(time.TimeOnly), e.Time.Sub(incident.Start).Round(time.Second),
				Text(cmp.Or(e.Name, string(e.Kind))), Text(strings.TrimSpace(e.Action+" "+e.State)), Text(e.Message))
			if omitted := incident.OmittedAfter(index); omitted > 0 {
				fmt.Fprintf(out, "  …\t\t\t\t%d entries are left out\n", omitted)
			}
		}
	}
	return out.Flush()
}
