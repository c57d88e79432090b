package notify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

const runbook = "https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md"

// alert has the JSON form of Alertmanager's API. Its maps are never changed once made.
type alert struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	// EndsAt is zero while the alert fires.
	EndsAt time.Time `json:"endsAt,omitzero"`

	wording
	// covers are the findings that it tells of, and roots those of them that are causes. The worst is first in both.
	covers, roots []string
	// mentions is that of its first match, for as long as that stays true.
	mentions string
}

// wording is how to tell a chat that an alert has ended.
type wording struct {
	// past is what is then no longer so, unless ended has a sentence of its own.
	past, ended string
}

func (a alert) firing() bool { return a.EndsAt.IsZero() }

// alerts are keyed by their labels.
type alerts map[string]alert

// mentioning returns the targets that have an alert which tells the news of a rule as well.
func (all alerts) mentioning(rule string) map[string]bool {
	targets := map[string]bool{}
	for _, a := range all {
		if a.mentions == rule {
			targets[a.Labels["target"]] = true
		}
	}
	return targets
}

// A tracker turns a series of documents into the alerts that fire.
type tracker struct {
	found  map[string]time.Time // when each match was first made
	firing alerts
}

// update returns the alerts that fire at d.Time.
func (t *tracker) update(d report.Document) alerts {
	next := tracker{found: map[string]time.Time{}, firing: alerts{}}
	for _, r := range rules {
		t.applyRule(r, d, next)
		if r.name == probeBlack || r.name == nodesDead {
			t.linger(r.name, d, next)
		}
	}
	*t = next
	return t.firing
}

// applyRule adds to next what one rule finds.
func (t *tracker) applyRule(r rule, d report.Document, next tracker) {
	matches := r.find(d)
	covering, mentioned := t.byFinding(r.name, matches), next.firing.mentioning(r.name)
	for _, m := range matches {
		labels := r.labelsOf(m, d)
		isToldOtherwise := m.isHandled || mentioned[labels["target"]]
		for _, key := range m.keys(labels, covering) {
			a, fires := t.firing[key]
			if !fires && isToldOtherwise {
				continue
			}
			next.found[key] = cmp.Or(t.found[key], d.Time)
			if !fires {
				a = alert{Labels: labels, StartsAt: next.found[key].Add(r.wait), mentions: m.mentions}
			}
			if isDue := !d.Time.Before(a.StartsAt.Add(m.patience)); fires || isDue {
				next.keep(key, a, m)
			}
		}
	}
}

func (r rule) labelsOf(m match, d report.Document) map[string]string {
	labels := map[string]string{"alertname": r.name, "severity": r.severity, "instance": d.Instance}
	if d.DryRun {
		labels["dry_run"] = "true"
	}
	maps.Copy(labels, m.labels)
	return labels
}

// keys returns those of the alerts that a match continues, or else its own. An outage keeps the alerts that it has, as
// its cause comes to light or its symptoms outlast that.
func (m match) keys(labels map[string]string, covering map[findingAt][]string) (keys []string) {
	for _, id := range m.covers {
		if !m.isNews || id == labels["finding"] {
			keys = append(keys, covering[findingAt{labels["target"], id}]...)
		}
	}
	if len(keys) == 0 {
		return []string{fmt.Sprintf("%q", labels)} // fmt sorts a map's keys
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// keep makes an alert fire, in the words of its worst match. A chat is told the end of what it was told first.
func (t *tracker) keep(key string, a alert, m match) {
	if worse, kept := t.firing[key]; kept {
		worse.covers, worse.roots = slices.Concat(worse.covers, m.covers), append(worse.roots, m.labels["finding"])
		t.firing[key] = worse
		return
	}
	a.Annotations = map[string]string{
		"summary": report.Brief(m.summary), "description": report.Brief(m.description), "runbook_url": runbook,
	}
	if a.mentions != m.mentions {
		a.mentions = ""
	}
	a.covers, a.roots = m.covers, []string{m.labels["finding"]}
	a.wording = cmp.Or(a.wording, m.wording, wording{past: m.summary})
	t.firing[key] = a
}

type findingAt struct{ target, id string }

// byFinding returns the keys of a rule's firing alerts by each finding that they cover. While an alert's cause is
// still one, it covers only that: a second cause is news, even if it takes over a symptom of the first.
func (t *tracker) byFinding(rule string, matches []match) map[findingAt][]string {
	roots := map[findingAt]bool{}
	for _, m := range matches {
		roots[findingAt{m.labels["target"], m.labels["finding"]}] = true
	}
	keys := map[findingAt][]string{}
	for key, a := range t.firing {
		if a.Labels["alertname"] != rule {
			continue
		}
		ids := a.covers
		if len(ids) > 0 && roots[findingAt{a.Labels["target"], ids[0]}] {
			ids = a.roots
		}
		for _, id := range ids {
			at := findingAt{a.Labels["target"], id}
			keys[at] = append(keys[at], key)
		}
	}
	return keys
}

// linger carries over a rule's alerts of outages that can no longer be seen.
func (t *tracker) linger(rule string, d report.Document, next tracker) {
	for key, a := range t.firing {
		if _, fires := next.firing[key]; fires || a.Labels["alertname"] != rule {
			continue
		}
		if slices.ContainsFunc(d.Targets, func(target report.Target) bool { return target.Name == a.Labels["target"] && outOfSight(target, a) }) {
			next.found[key], next.firing[key] = t.found[key], a
		}
	}
}
