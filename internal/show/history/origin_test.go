package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

func after(seconds int) time.Time { return noon.Add(time.Duration(seconds) * time.Second) }

func black(second int, probe string, faults ...model.Fault) Entry {
	return Entry{Time: after(second), Kind: Probe, Name: probe, Effect: Opens, Faults: faults}
}

func up(second int, probe string) Entry {
	return Entry{Time: after(second), Kind: Probe, Name: probe, Effect: Clears}
}

func held(second int, onset model.Onset) Entry {
	return Entry{Time: after(second), Kind: Dependent, Name: "web", Message: "held", Effect: Opens, Onset: onset}
}

func (e Entry) since(second int) Entry {
	e.Began = after(second)
	return e
}

// seeing says which of the entry's faults its own probe sees.
func (e Entry) seeing(ids ...string) Entry {
	e.Own = ids
	return e
}

func TestALastingFaultSwallowsNoOutage(t *testing.T) {
	const day = 86400
	dns, webhook, leader := model.Fault{ID: "d", Summary: "dns"}, model.Fault{ID: "w", Summary: "webhook"}, model.Fault{ID: "l", Summary: "leader"}
	under := func(root, f model.Fault) model.Fault {
		f.Root = root.ID
		return f
	}
	lasting, outage := black(0, "d", dns).seeing("d"), black(day, "w", dns, webhook).seeing("w")
	both := black(day, "d", dns, webhook).seeing("d", "w").since(0)
	for name, c := range map[string]struct {
		entries []Entry
		want    string
	}{
		"another first cause":  {[]Entry{outage, held(day+1, model.Onset{})}, "dns [] 0 open; webhook [] 86400 open"},
		"each ends by itself":  {[]Entry{outage, up(day+9, "w")}, "dns [] 0 open; webhook [] 86400"},
		"the older ends first": {[]Entry{outage, up(day+9, "d")}, "dns [] 0; webhook [] 86400 open"},
		"a late effect":        {[]Entry{black(day, "l", dns, under(dns, leader)).seeing("l")}, "dns [leader] 0 open"},
		"at about one time":    {[]Entry{black(60, "w", dns, webhook).seeing("w")}, "dns [webhook] 0 open"},
		"the old probe speaks first": {
			[]Entry{black(day, "d", webhook, under(webhook, dns)).seeing("d"), black(day, "w", webhook, under(webhook, dns)).seeing("w")},
			"dns [] 0 open; webhook [] 86400 open",
		},
		"a symptom outlasts the outage": {
			[]Entry{outage, up(day+900, "w"), black(day+910, "l", dns, leader).seeing("l").since(day + 890)},
			"dns [] 0 open; webhook [leader] 86400 open",
		},
		"a second fault of one probe": {[]Entry{both}, "dns [] 0 open; webhook [] 86400 open"},
		"the second one ends":         {[]Entry{both, black(day+9, "d", dns).seeing("d")}, "dns [] 0 open; webhook [] 86400"},
		"the first one ends":          {[]Entry{both, black(day+9, "d", webhook).seeing("w")}, "dns [] 0; webhook [] 86400 open"},
		"both end":                    {[]Entry{both, up(day+9, "d")}, "dns [] 0; webhook [] 86400"},
		"a second fault comes soon":   {[]Entry{black(60, "d", dns, webhook).seeing("d", "w")}, "dns [webhook] 0 open"},
		"a second fault follows":      {[]Entry{black(day, "d", dns, under(dns, leader)).seeing("d", "l")}, "dns [leader] 0 open"},
		"one fault replaces another":  {[]Entry{black(day, "d", webhook).seeing("w")}, "dns [webhook] 0 open"},
		"what had healed comes back": {
			[]Entry{black(9, "w", dns, webhook).seeing("w"), up(20, "w"), outage}, "dns [webhook] 0 open; webhook [] 86400 open",
		},
	} {
		dir := t.TempDir()
		live := save(t, dir, func(l *Log) {
			for _, e := range append([]Entry{lasting}, c.entries...) {
				l.Record("prod", e)
			}
		})
		for when, l := range map[string]*Log{"as it runs": live, "after a restart": save(t, dir, func(*Log) {})} {
			var told []string
			for _, i := range l.Incidents() {
				text := fmt.Sprint(i.Cause, " ", i.Extent, " ", i.Start.Sub(noon).Seconds())
				if i.isOpen() {
					text += " open"
				}
				told = append(told, text)
			}
			if got := strings.Join(told, "; "); got != c.want {
				t.Errorf("%s, %s: got %q, want %q", name, when, got, c.want)
			}
		}
	}
}

func TestHowAnIncidentIsTold(t *testing.T) {
	webhook, leader := model.Fault{ID: "w", Summary: "webhook"}, model.Fault{ID: "l", Summary: "leader"}
	follows := model.Fault{ID: "l", Summary: "leader", Root: "w"}
	nodes := func(n int) model.Fault {
		return model.Fault{ID: "n", Summary: fmt.Sprint(n, " nodes"), Extent: float64(n)}
	}
	for name, c := range map[string]struct {
		entries []Entry
		want    string // of each incident: its start in seconds, its cause and its extent
	}{
		"the first cause stays":                {[]Entry{black(0, "a", webhook), black(9, "b", leader), up(10, "a"), black(11, "b", leader)}, "0 webhook [leader]"},
		"at its worst":                         {[]Entry{black(0, "a", nodes(3)), black(9, "a", nodes(9)), black(20, "a", nodes(4))}, "0 9 nodes []"},
		"a deeper cause comes to light":        {[]Entry{black(0, "b", leader), black(9, "a", webhook, follows)}, "0 webhook [leader]"},
		"what fails much later is no cause":    {[]Entry{black(0, "b", leader), black(200, "a", webhook, follows)}, "0 leader [webhook]"},
		"a silence that began during it":       {[]Entry{black(0, "a", webhook), up(10, "a"), black(40, "b", leader).since(5)}, "0 webhook [leader]"},
		"a silence that began after it":        {[]Entry{black(0, "a", webhook), up(10, "a"), black(40, "b", leader).since(15)}, "0 webhook []; 15 leader []"},
		"a new pod reads the record":           {[]Entry{black(100, "b", leader), held(101, model.Onset{Start: noon, Cause: webhook})}, "0 webhook [leader]"},
		"a standby was a little earlier":       {[]Entry{black(0, "a", nodes(4)), held(3, model.Onset{Start: after(2), Cause: nodes(3)})}, "2 4 nodes []"},
		"a later pod's record knows less":      {[]Entry{black(0, "a", webhook), held(300, model.Onset{Start: after(290), Cause: leader})}, "0 webhook []"},
		"an earlier release's record":          {[]Entry{black(100, "a", webhook), held(101, model.Onset{}).since(7)}, "7 webhook []"},
		"an earlier release's entry, and ours": {[]Entry{held(0, model.Onset{}), {Time: after(1), Name: "a", Cause: "old"}, black(9, "b", leader)}, "0 old [leader]"},
	} {
		dir := t.TempDir()
		live := save(t, dir, func(l *Log) {
			for _, e := range c.entries {
				l.Record("prod", e)
			}
		})
		for when, l := range map[string]*Log{"as it runs": live, "after a restart": save(t, dir, func(*Log) {})} {
			var told []string
			for _, i := range l.Incidents() {
				told = append(told, fmt.Sprint(i.Start.Sub(noon).Seconds(), " ", i.Cause, " ", i.Extent))
			}
			if got := strings.Join(told, "; "); got != c.want {
				t.Errorf("%s, %s: got %q, want %q", name, when, got, c.want)
			}
		}
	}
}
