package notify

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func TestEachOutageHasOneAlert(t *testing.T) {
	black := func(name string, stops, needs evidence.Capability) report.Probe {
		fault := evidence.Fault{Subject: evidence.Subject{Name: name}, Stops: stops, Needs: needs}
		return report.Probe{Name: name, State: probe.Black, Evidence: evidence.Evidence{Faults: []evidence.Fault{fault}}}
	}
	var (
		cause, other  = black("cause", evidence.Writes, 0), black("other", 0, 0)
		first, second = black("first", 0, evidence.Writes), black("second", 0, evidence.Writes)
		unconfirmed   = report.Probe{Name: "cause", State: probe.Up, History: []probe.State{probe.Black}}
	)
	type step struct {
		probes []report.Probe
		firing string
	}
	with := func(firing string, probes ...report.Probe) step { return step{probes, firing} }
	// The steps are 15 s apart.
	for name, steps := range map[string][]step{
		"symptoms come later, and go later":   {with("cause", cause), with("cause", cause, first, second), with("cause", first, second), with("cause", second), with("")},
		"a symptom is seen first":             {with("first", first), with("first", cause, first, second), with("first", cause), with("")},
		"the cause is on its way":             {with("", unconfirmed, first, second), with("cause", cause, first, second)},
		"it never comes":                      {with("", unconfirmed, first), with("", unconfirmed, first), with("first", unconfirmed, first)},
		"a second outage":                     {with("cause", cause, first), with("cause other", cause, first, other), with("other", other)},
		"a graver cause takes over a symptom": {with("cause", cause, first), with("cause graver", cause, black("graver", evidence.Reads|evidence.Writes, 0), first)},
		"two that turn out to be one":         {with("first second", first, second), with("first second", cause, first, second), with("")},
	} {
		var alerts tracker
		for i, step := range steps {
			d := diagnosed(step.probes...)
			d.Time = time.Unix(int64(15*i), 0)
			var firing []string
			for _, a := range alerts.update(d) {
				firing = append(firing, a.Labels["finding"])
			}
			if slices.Sort(firing); strings.Join(firing, " ") != step.firing {
				t.Errorf("%s, step %d: firing %q, want %q", name, i, firing, step.firing)
			}
		}
	}
}

func TestEachHostThatIsLostPagesOnce(t *testing.T) {
	var alerts tracker
	for i, step := range []struct{ down, unreachable, firing string }{
		{"a", "", "control-plane-host/a"},
		{"a", "a", "control-plane-host/a"},
		{"ab", "a", "control-plane-host/a,b"},
		{"", "ab", "control-plane-host/a,b"},
		{"", "", ""},
	} {
		var target report.Target
		nodes := evidence.Fault{Subject: evidence.Subject{Kind: evidence.Nodes}}
		for name := range strings.SplitSeq("abcde", "") {
			host := model.ControlPlaneHost{Name: name}
			if strings.Contains(step.down, name) {
				host.DownSince = time.Unix(1, 0)
			}
			if target.Hosts = append(target.Hosts, host); strings.Contains(step.unreachable, name) {
				nodes.Members = append(nodes.Members, evidence.Member{Node: name})
			}
		}
		if len(nodes.Members) > 0 {
			target.Probes = []report.Probe{{Name: "nodes", State: probe.Black, Evidence: evidence.Evidence{Faults: []evidence.Fault{nodes}}}}
		}
		target.Diagnose()
		var firing []string
		for _, a := range alerts.update(report.Document{Time: time.Unix(int64(15*i), 0), Targets: []report.Target{target}}) {
			firing = append(firing, a.Labels["finding"])
		}
		if got := strings.Join(firing, " "); got != step.firing {
			t.Errorf("step %d: firing %q, want %q", i, got, step.firing)
		}
	}
}

func TestEachChatGetsItsOwnFormat(t *testing.T) {
	const teams = `{"type":"message","attachments":[{"contentType":"application/vnd.microsoft.card.adaptive","content":{` +
		`"$schema":"http://adaptivecards.io/schemas/adaptive-card.json","type":"AdaptiveCard","version":"1.2","body":[` +
		`{"type":"TextBlock","text":"LINE","wrap":true},{"type":"TextBlock","text":"LINK","wrap":true}]}}]}`
	const text, discord = `{"text":"LINE\nLINK"}`, `{"content":"LINE\nLINK","allowed_mentions":{"parse":[]}}`
	for _, tc := range []struct{ path, format, want string }{
		{"/services/T0001/B0002/token", "", text},
		{"/v1/spaces/AAAA/messages?key=k&token=t", "", text},
		{"/api/webhooks/123/token", "", discord},
		{"/api/webhooks/123/token/slack", "", text},
		{"/powerautomate/automations/direct/workflows/abc/triggers/manual/paths/invoke?sig=s", "", teams},
		{"/webhookb2/a@b/IncomingWebhook/c/d", "", teams},
		{"/relay", "discord", discord},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := start(t, config.Notify{Webhook: "http://chat" + tc.path, Format: tc.format})
			body := w.after(pollInterval, func() { w.state = probe.Black })[0]
			if got := strings.NewReplacer(firingLine, "LINE", link[1:], "LINK").Replace(body); got != tc.want {
				t.Errorf("%s got %s, want %s", tc.path, got, tc.want)
			}
		})
	}
}

func TestAFloodFitsEveryChat(t *testing.T) {
	flood := slices.Repeat([]alert{{Annotations: map[string]string{"summary": strings.Repeat("<users/all>@everyone😀", 100)}}}, 300)
	lines := chatLines(flood)
	if text := chatText(lines, markdownText, discordLength); utf8.RuneCountInString(text) > 2000 || strings.Contains(text, "<users") || strings.Contains(text, "@everyone") {
		t.Errorf("the text is too long, or mentions people: %q", text)
	}
	if card, _ := json.Marshal(newTeamsMessage(chatText(lines, markdownText, chatLength))); len(card) > 28_000 {
		t.Errorf("the card has %d bytes", len(card))
	}
}

func TestAPageNeverCutsItsCommandShort(t *testing.T) {
	for length := range 700 {
		f := findings.Finding{Reason: "Why", Evidence: []string{"it is down"}, Look: "kubectl get " + strings.Repeat("x", length) + " --context=prod"}
		told := report.Brief(describeFinding("", f))
		whole := strings.Contains(told, f.Look+"`")
		if !whole && (length < 500 || strings.Contains(told, "kubectl")) {
			t.Fatalf("a page reads %q", told)
		}
	}
}
