package report

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/google/go-cmp/cmp"

	"github.com/blackwatch-dev/blackwatch/probe"
)

func TestEndpoints(t *testing.T) {
	src := &fixedSource{ready: errors.New("still starting")}
	h := Handler(src)
	want := func(method, path string, code int, body string) {
		t.Helper()
		if got := request(h, method, path); got.Code != code || !strings.Contains(got.Body.String(), body) {
			t.Errorf("%s %s = %d %q, want %d with %q", method, path, got.Code, got.Body, code, body)
		}
	}
	want(http.MethodGet, "/", http.StatusOK, "There are no targets yet")
	want(http.MethodGet, "/status", http.StatusOK, `"targets": []`)
	want(http.MethodGet, "/healthz", http.StatusOK, "ok")
	want(http.MethodGet, "/readyz", http.StatusServiceUnavailable, "still starting")
	want(http.MethodGet, "/debug/pprof/", http.StatusNotFound, "")
	for _, path := range []string{"/", "/status", "/metrics", "/healthz", "/readyz"} {
		want(http.MethodPost, path, http.StatusMethodNotAllowed, "")
	}
	src.alive, src.ready = errors.New("a loop is stuck"), nil
	want(http.MethodGet, "/healthz", http.StatusServiceUnavailable, "a loop is stuck")
	want(http.MethodGet, "/readyz", http.StatusOK, "ok")
}

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func cards(page string) []string { return matches(`<article [^>]*data-key="([^"]+)"`, page) }
func lines(page string) []string {
	return matches(`<(?:td|li[^>]*)><a class="name" href="\?target=([^"]+)"`, page)
}

func TestPageShowsWorstFirstAndSaysWhy(t *testing.T) {
	held, bypassed, barred, failed := targetIn("held", probe.Up), targetIn("bypassed", probe.Up), targetIn("barred", probe.Up), targetIn("failed", probe.Up)
	asleep := targetIn("asleep", probe.Unknown)
	held.Dependents = []Dependent{{Name: "kcm", State: "Holding", Message: "pods remain"}}
	bypassed.Bypasses = []model.Bypass{{Webhook: "w", Active: true, Message: "it is dead"}}
	barred.CannotAct = []string{"no permission"}
	failed.Dependents = []Dependent{{Name: "kcm", State: "Failed", Message: "conflict"}}
	asleep.Paused = "hibernated"
	d := document(targetIn("a-up", probe.Up), asleep, targetIn("degraded", probe.Degraded), targetIn("unknown", probe.Unknown), failed, barred, bypassed, held, outage("z-black"))

	page := get(t, d, "/")
	want := []string{"z-black", "held", "bypassed", "barred", "failed", "unknown", "degraded", "asleep", "a-up"}
	if diff := cmp.Diff(want, append(cards(page), lines(page)...)); diff != "" {
		t.Errorf("order (-want +got):\n%s", diff)
	}
	for _, part := range []string{"4 of 5 nodes are silent", "a clock is off", "kubelets is Black", "may not patch", "3 objects as zombies", "pods remain", "it is dead", "no permission", "conflict"} {
		if !strings.Contains(page, part) {
			t.Errorf("the page lacks %q", part)
		}
	}
}

func TestPageOfAFleet(t *testing.T) {
	for _, tc := range []struct {
		path                     string
		firstBlack, cards, lines int
	}{
		{"/", 300, 0, 300},
		{"/", 298, 2, 298},
		{"/", 0, mostInFull, 300 - mostInFull},
		{"/?q=black", 298, 2, 0},
		{"/?q=held", 298, 2, 0},
		{"/?q=SHOOT-01", 298, 0, 10},
		{"/?target=shoot-007", 298, 1, 0},
		{"/?target=shoot-00", 298, 0, 0},
	} {
		page := get(t, fleet(tc.firstBlack), tc.path)
		if c, l := len(cards(page)), len(lines(page)); c != tc.cards || l != tc.lines {
			t.Errorf("%+v: got %d cards and %d lines", tc, c, l)
		}
		if len(page) > 250<<10 {
			t.Errorf("%+v: the page has %d bytes", tc, len(page))
		}
	}
}

func TestManyNoticesDoNotBuryTheTargets(t *testing.T) {
	d := fleet(298)
	d.Orphans = make([]Orphan, 900)
	open, folded, _ := strings.Cut(get(t, d, "/"), "<summary>896 more")
	if a, b := strings.Count(open, "Orphaned hold"), strings.Count(folded, "Orphaned hold"); a != 4 || b != 896 {
		t.Errorf("%d notices are open and %d folded, want 4 and 896", a, b)
	}
}

func TestCulpritsAreNotNamedTwice(t *testing.T) {
	p := Probe{Message: "silent: node-1 and 1 more", Culprits: []string{"node-1", "node-2"}}
	if got := p.Explain(); got != p.Message {
		t.Errorf("Explain = %q, want the message alone", got)
	}
}

func TestPageNeedsNothingElse(t *testing.T) {
	page := get(t, fleet(298), "/")
	if found := matches(`(src=|url\(|@import|https?://|href="//)`, page); found != nil {
		t.Errorf("the page has %q", found)
	}
	// A browser drops a style that does not match the policy's hash.
	if got := matches(`(?s)<style>(.*)</style>`, page); !slices.Equal(got, []string{pageCSS}) {
		t.Error("the style is not served as it was hashed")
	}
	policy := request(Handler(&fixedSource{}), http.MethodGet, "/").Header().Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") || strings.Contains(policy, "*") {
		t.Errorf("the policy is %q", policy)
	}
}

func TestPageCanStopReloading(t *testing.T) {
	reloading, still := get(t, fleet(300), "/?q=up"), get(t, fleet(300), "/?q=up&still=")
	if !strings.Contains(reloading, `"refresh"`) || !strings.Contains(reloading, `href="?q=up&amp;still="`) {
		t.Error("the page does not reload, or has no link to stop that")
	}
	if strings.Contains(still, `"refresh"`) || !strings.Contains(still, `href="?q=up"`) {
		t.Error("the stopped page reloads, or has no link to resume")
	}
}

func TestStripEndsWithTheNewest(t *testing.T) {
	short := []probe.State{probe.Up, probe.Up, probe.Black}
	if diff := cmp.Diff([]run{{probe.Up, 27, 2}, {probe.Black, 29, 1}}, strip(short), cmp.AllowUnexported(run{})); diff != "" {
		t.Error(diff)
	}
	long := append(slices.Repeat([]probe.State{probe.Up}, 100), probe.Unknown)
	if diff := cmp.Diff([]run{{probe.Up, 0, 29}, {probe.Unknown, 29, 1}}, strip(long), cmp.AllowUnexported(run{})); diff != "" {
		t.Error(diff)
	}
}

func TestAStalledDaemonSaysThatItIsOutOfDate(t *testing.T) {
	src := &fixedSource{Document: fleet(300)}
	for _, src.alive = range []error{nil, errors.New("a loop is stuck")} {
		for _, view := range []string{request(Handler(src), http.MethodGet, "/").Body.String(), statusOf(t, snapshot(src))} {
			if strings.Contains(view, "a loop is stuck") != (src.alive != nil) {
				t.Errorf("with the error %v it shows:\n%.1000s", src.alive, view)
			}
		}
	}
}

func BenchmarkFleet(b *testing.B) {
	h := Handler(&fixedSource{Document: fleet(0)})
	for name, path := range map[string]string{"page": "/", "status": "/status", "metrics": "/metrics"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				request(h, http.MethodGet, path)
			}
		})
	}
}
