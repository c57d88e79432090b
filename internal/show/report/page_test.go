package report

import (
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/show/history"
)

const hostileText = `x"' onclick="y"></title><img src=z>&still=&amp;+%41#end`

// pagesWith returns the fleet's page and a target's, with the text as a name, a message, a reason and the query.
func pagesWith(t *testing.T, text string) (ofFleet, ofTarget string) {
	target := outage(text)
	target.Probes[0].Message, target.Conditions[0].Message = text, text
	target.Gaps = []model.Gap{{Reason: model.GapReason(text), Message: text}}
	target.Diagnose()
	d := document(target, outage(text+"2"))
	d.History = &history.Log{}
	recorder{d.History, text, noon}.begin()
	return get(t, d, "/?"+url.Values{"q": {text}}.Encode()), get(t, d, "/?"+url.Values{"target": {text}}.Encode())
}

// markupOf returns a page's tags with the names of their attributes.
func markupOf(page string) []string {
	withoutValues := regexp.MustCompile(`="[^"]*"`).ReplaceAllString(page, "")
	return matches(`(<[^>]*>)`, withoutValues)
}

func TestHostileTextAddsNoMarkup(t *testing.T) {
	ofFleet, ofTarget := pagesWith(t, hostileText)
	plainFleet, plainTarget := pagesWith(t, "X y z") // as many words, and likewise no prose
	if diff := cmp.Diff(markupOf(plainFleet+plainTarget), markupOf(ofFleet+ofTarget)); diff != "" {
		t.Errorf("markup (-plain +hostile):\n%s", diff)
	}
}

func TestHostileTextIsShownWhole(t *testing.T) {
	ofFleet, ofTarget := pagesWith(t, hostileText)
	for _, place := range []string{`<h2[^>]*>([^<]*)`, `<a class="name"[^>]*>([^<]*)`, `data-key="([^"]*)"`, ` title="([^"]*)"`, ` value="([^"]*)"`} {
		found := matches(place, ofFleet+ofTarget)
		if !slices.ContainsFunc(found, func(text string) bool { return html.UnescapeString(text) == hostileText }) {
			t.Errorf("%s finds only %q", place, found)
		}
	}
}

func TestHostileTextStaysOneParameterOfALink(t *testing.T) {
	ofFleet, _ := pagesWith(t, hostileText)
	for link, want := range map[string]url.Values{
		`<a class="name" href="([^"]*)"`: {"target": {hostileText}},
		`<dt><a href="([^"]*)"`:          {"q": {hostileText}},
		`href="([^"]*)">Pause`:           {"q": {hostileText}, "still": {""}},
		`href="([^"]*)">As Markdown`:     {"target": {hostileText}, "incident": {"2026-03-01T12:00:00Z"}, "format": {"markdown"}},
	} {
		found := matches(link, ofFleet)
		if len(found) == 0 {
			t.Fatalf("the page has no %s", link)
		}
		address, err := url.Parse(html.UnescapeString(found[0]))
		if err != nil || !cmp.Equal(address.Query(), want) {
			t.Errorf("%s is %q (%v), want the query %q", link, found[0], err, want)
		}
	}
}

func TestOnlyAnUpgradeReloadsAnOpenPage(t *testing.T) {
	buildOf := func(d Document) string { return strings.Join(matches(`data-build="([^"]+)"`, get(t, d, "/")), "") }
	upgraded := document()
	upgraded.Version = "v1.0.1"
	if before, after := buildOf(document()), buildOf(upgraded); before == after {
		t.Errorf("the build is %q before an upgrade and after", before)
	}
	if calm, troubled := buildOf(document()), buildOf(document(outage("prod"))); calm != troubled {
		t.Errorf("an outage changes the build from %q to %q", calm, troubled)
	}
}
