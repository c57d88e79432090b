package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/show/history"
)

// A recorder writes one target's entries, so many seconds after its start.
type recorder struct {
	log    *history.Log
	target string
	start  time.Time
}

func (r recorder) at(second int, kind history.Kind, name, state string) {
	effect := map[string]history.Effect{"Black": history.Opens, "Held": history.Opens, "Up": history.Clears, "Normal": history.Clears}[state]
	r.log.Record(r.target, history.Entry{Time: r.start.Add(time.Duration(second) * time.Second), Kind: kind, Name: name, State: state, Effect: effect, Message: name + " is " + state})
}

func (r recorder) begin() {
	r.at(0, history.Probe, "kubelets", "Black")
	r.at(12, history.Action, "autoscaler", "done")
	r.at(24, history.Dependent, "autoscaler", "Held")
}

func (r recorder) end() {
	r.at(72, history.Probe, "kubelets", "Up")
	r.at(96, history.Dependent, "autoscaler", "Normal")
}

func drawn(t timeline) (lanes []string) {
	for _, l := range t.lanes {
		text := l.name + ":"
		for _, s := range l.spans {
			text += fmt.Sprintf(" %s %.0f-%.0f", s.state, s.x, s.x+s.width)
		}
		for _, s := range l.ticks {
			text += fmt.Sprintf(" %s@%.0f", s.state, s.x)
		}
		lanes = append(lanes, text)
	}
	return lanes
}

func TestATimelineIsDrawnToScale(t *testing.T) {
	r := recorder{&history.Log{}, "prod", noon}
	want := func(second int, lanes ...string) {
		t.Helper()
		if diff := cmp.Diff(lanes, drawn(newTimeline(r.log.Incidents()[0], noon.Add(time.Duration(second)*time.Second)))); diff != "" {
			t.Errorf("after %d s (-want +got):\n%s", second, diff)
		}
	}
	r.begin()
	want(48, "kubelets: Black 0-96", "autoscaler: Held 48-96 done@24")
	r.at(30, history.Daemon, "", "")
	r.at(36, history.Probe, "apiserver", "Unknown")
	r.end()
	want(1000, "kubelets: Black 0-72 Up 72-100", "apiserver: Unknown 36-100", "autoscaler: Held 24-96 Normal 96-100 done@12", "Blackwatch: @30")
}

func TestATimelineDrawsNothingWhereEntriesWereDropped(t *testing.T) {
	r := recorder{&history.Log{}, "prod", noon}
	r.at(0, history.Dependent, "autoscaler", "Held")
	for i := 1; i < 960; i++ {
		r.at(i, history.Probe, "kubelets", []string{"Up", "Black"}[i%2])
	}
	lanes := drawn(newTimeline(r.log.Incidents()[0], noon.Add(960*time.Second)))
	if !strings.Contains(lanes[0], " 10-10 Up 86-86") || lanes[1] != "autoscaler: Held 0-10" {
		t.Errorf("lanes = %q, want a gap from 10 to 86", lanes)
	}
}

func TestPageDrawsTheIncidentsOfWhatItShows(t *testing.T) {
	d := fleet(298)
	d.History = &history.Log{}
	recorder{d.History, "shoot-299", noon.Add(-time.Hour)}.begin()
	for i, name := range []string{"shoot-001", "shoot-002", "shoot-003", "shoot-004", "shoot-001", "<b>gone"} {
		r := recorder{d.History, name, noon.Add(time.Duration(i-6) * 9 * time.Minute)}
		r.begin()
		r.end()
	}
	for path, want := range map[string][]string{
		"/":                  {"shoot-299", "&lt;b&gt;gone", "shoot-001", "shoot-004", "shoot-003", "shoot-002", "shoot-001"},
		"/?skip=5":           {"shoot-002", "shoot-001"},
		"/?q=gone":           {"&lt;b&gt;gone"},
		"/?q=black":          {"shoot-299"},
		"/?target=shoot-001": {"shoot-001", "shoot-001"},
		"/?target=shoot-100": nil,
	} {
		page := get(t, d, path)
		if got := matches(`<b class="of">([^<]+)`, page); !slices.Equal(got, want) {
			t.Errorf("%s draws %q, want %q", path, got, want)
		}
		// The page's policy would drop a style attribute.
		if found := matches(`(src=|style=|https?://|ZgotmplZ)`, page); found != nil {
			t.Errorf("%s has %q", path, found)
		}
	}
	if page := get(t, d, "/"); !strings.Contains(page, `<svg class="span held" x="24.0%" width="72.0%">`) {
		t.Error("the page does not draw a hold")
	}
	if !strings.Contains(get(t, d, "/?target=shoot-001"), "autoscaler is Held") {
		t.Error("a target's page lacks the entries")
	}
}

func TestEveryIncidentCanBeReached(t *testing.T) {
	d := document()
	d.History = &history.Log{}
	for i := range 25 {
		r := recorder{d.History, fmt.Sprint("shoot-", i), noon.Add(-time.Duration(i+1) * time.Hour)}
		r.begin()
		r.end()
	}
	var reached []string
	for older := []string{""}; len(older) > 0; {
		page := get(t, d, "/"+older[0])
		for _, link := range matches(`<a href="(history\?[^"]+)"`, page) {
			reached = append(reached, matches(`## Incident on ([^,]+)`, get(t, d, "/"+html.UnescapeString(link)))...)
		}
		older = matches(`class="older" href="([^"#]+)`, page)
	}
	if len(reached) != 25 || reached[0] != "shoot-0" || reached[24] != "shoot-24" {
		t.Errorf("the links lead to %q", reached)
	}
}

func TestAnIncidentAsMarkdown(t *testing.T) {
	r := recorder{&history.Log{}, "prod", noon}
	r.at(0, history.Probe, "a|b ![x](y)", "Black")
	r.at(9*3600+55*60, history.Probe, "a|b ![x](y)", "Up")
	const want = `## Incident on prod, 2026-03-01

- **When:** from 2026-03-01 12:00:00 to 2026-03-01 21:55:00 (9h55m), UTC
- **Cause:** a\|b \!\[x\](y) is Black

| Time (UTC) | After | Of | What | Why |
|---|---|---|---|---|
| 12:00:00 | +0s | a\|b \!\[x\](y) | Black | a\|b \!\[x\](y) is Black |
| 21:55:00 | +9h55m | a\|b \!\[x\](y) | Up | a\|b \!\[x\](y) is Up |
`
	if diff := cmp.Diff(want, get(t, Document{History: r.log}, "/history?format=markdown&target=prod")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAStandbyThatSawAnIncidentFirstLinksToIt(t *testing.T) {
	r := recorder{&history.Log{}, "prod", noon}
	r.at(0, history.Probe, "kubelets", "Black")
	began := noon.Add(2 * time.Second)
	r.log.Record("prod", history.Entry{Time: began.Add(time.Second), Kind: history.Dependent, Name: "web", Effect: history.Opens, Onset: model.Onset{Start: began}})
	link := newTimeline(r.log.Incidents()[0], noon.Add(time.Minute)).markdown()
	if got := get(t, Document{History: r.log}, "/"+link); !strings.Contains(got, "## Incident on prod") {
		t.Errorf("%s leads to %q", link, got)
	}
}

func TestAnIncidentsLinkLeavesOutThoseThatOverlapIt(t *testing.T) {
	log := &history.Log{}
	for day, name := range []string{"dns", "webhook"} {
		log.Record("prod", history.Entry{
			Time: noon.AddDate(0, 0, day), Kind: history.Probe, Name: name, Effect: history.Opens, Faults: []model.Fault{{ID: name, Summary: name}}, Own: []string{name},
		})
	}
	for i, cause := range []string{"dns", "webhook"} {
		link := newTimeline(log.Incidents()[i], noon.AddDate(0, 0, 2)).markdown()
		if got := get(t, Document{History: log}, "/"+link); strings.Count(got, "## Incident") != 1 || !strings.Contains(got, "**Cause:** "+cause) {
			t.Errorf("%s leads to %q", link, got)
		}
	}
}
