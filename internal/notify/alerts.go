package notify

import (
	"fmt"
	"maps"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/report"
)

// alert has the JSON form of Alertmanager's API. Its maps are never changed once made.
type alert struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	// EndsAt is zero while the alert fires.
	EndsAt time.Time `json:"endsAt,omitzero"`
}

func (a alert) firing() bool { return a.EndsAt.IsZero() }

// alerts are keyed by their labels.
type alerts map[string]alert

// A tracker turns a series of documents into the alerts that fire.
type tracker struct {
	found  map[string]time.Time // when each finding was first made
	firing alerts
}

// update returns the alerts that fire at d.Time.
func (t *tracker) update(d report.Document) alerts {
	found, firing := map[string]time.Time{}, alerts{}
	for _, r := range rules {
		for _, f := range r.find(d) {
			labels := map[string]string{"alertname": r.name, "severity": r.severity, "instance": d.Instance}
			if d.DryRun {
				labels["dry_run"] = "true"
			}
			maps.Copy(labels, f.labels)
			key := fmt.Sprintf("%q", labels) // fmt sorts a map's keys

			since, known := t.found[key]
			if !known {
				if f.lingering {
					continue
				}
				since = d.Time
			}
			found[key] = since
			switch start := since.Add(r.wait); {
			case f.lingering:
				firing[key] = t.firing[key]
			case !d.Time.Before(start):
				annotations := map[string]string{"summary": report.Brief(f.summary), "description": report.Brief(f.description)}
				firing[key] = alert{Labels: labels, Annotations: annotations, StartsAt: start}
			}
		}
	}
	t.found, t.firing = found, firing
	return firing
}
