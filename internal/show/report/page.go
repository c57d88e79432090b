package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // the page's style and script
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/show/history"
)

const pageIncidents = 10

var (
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string

	// pagePolicy lets only our own style and script run, even if some text escaped its escaping.
	pagePolicy = strings.Join([]string{
		"default-src 'none'", "style-src 'sha256-" + digest(pageCSS) + "'", "script-src 'sha256-" + digest(pageJS) + "'",
		"connect-src 'self'", "img-src data:", "form-action 'self'", "base-uri 'none'", "frame-ancestors 'none'",
		"require-trusted-types-for 'script'",
	}, "; ")
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// A page is the briefing that a query asks for. [wholePage] draws it.
type page struct {
	briefing
	query url.Values
	// filter is for [rankedTarget.matches], and only one whole name.
	filter, only string
	// still is set when the page does not refresh itself.
	still bool

	// incidents are one page of them. newer and older link to the pages on either side, if there are any.
	incidents    []timeline
	newer, older string
}

func newPage(d Document, query url.Values) *page {
	if !query.Has("conditions") {
		d = d.WithProbedConditions()
	}
	p := &page{query: query, filter: strings.TrimSpace(query.Get("q")), only: query.Get("target"), still: query.Has("still")}
	p.briefing = newBriefing(d, func(t rankedTarget) bool { return t.Name == p.only || p.only == "" && t.matches(p.filter) })
	p.addIncidents()
	return p
}

// addIncidents keeps those of a target that has gone, and lets the filter find one by its cause.
func (p *page) addIncidents() {
	shown := map[string]bool{p.only: true}
	for _, t := range p.Shown {
		shown[t.Name] = true
	}
	_, byStanding := standingNamed(p.filter)
	incidents := slices.DeleteFunc(p.History.Incidents(), func(i history.Incident) bool {
		found := p.only == "" && !byStanding && (containsFold(i.Target, p.filter) || containsFold(i.Cause, p.filter))
		return !shown[i.Target] && !found
	})
	skip, _ := strconv.Atoi(p.query.Get("skip")) // anything else is the first page
	first := min(max(skip, 0), len(incidents))
	last := min(first+pageIncidents, len(incidents))
	for _, incident := range newestFirst(incidents, p.Time)[first:last] {
		p.incidents = append(p.incidents, newTimeline(incident, p.Time))
	}
	if first > 0 {
		p.newer = p.linkWith("skip", strconv.Itoa(max(first-pageIncidents, 0))) + "#incidents"
	}
	if last < len(incidents) {
		p.older = p.linkWith("skip", strconv.Itoa(last)) + "#incidents"
	}
}

// linkWith returns the address of this page with one parameter changed, or removed if it is given no value.
func (p *page) linkWith(key string, value ...string) string {
	query := maps.Clone(p.query)
	query[key] = value
	return "?" + query.Encode()
}

// toggle links to the page that refreshes if this one is still, and the reverse.
func (p *page) toggle() string {
	if p.still {
		return p.linkWith("still")
	}
	return p.linkWith("still", "")
}

// title is what a browser's tab shows.
func (p *page) title() string {
	worst := tallies(p.All, rankedTarget.isSummedUpBy)
	switch {
	case p.Stalled != "":
		return "Out of date · Blackwatch"
	case len(worst) == 0:
		return "Blackwatch"
	}
	return strconv.Itoa(worst[0].Count) + " " + worst[0].Standing.String() + " · Blackwatch"
}

// build tells an open page that an upgrade has outdated it.
func (p *page) build() string { return digest(p.Version + pageCSS + pageJS) }

// tallies count what each filter by standing would find.
func (p *page) tallies() []tally { return tallies(p.All, rankedTarget.is) }

func servePage(w http.ResponseWriter, r *http.Request, d Document) {
	var body bytes.Buffer
	if err := wholePage(newPage(d, r.URL.Query())).Render(&body); err != nil {
		http.Error(w, "render the page: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", pagePolicy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	_, _ = body.WriteTo(w)
}
