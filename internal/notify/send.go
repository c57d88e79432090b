package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const alertsPath = "/api/v2/alerts"

func (r *receiver) send(ctx context.Context, batch alerts) error {
	var sorted []alert
	for _, key := range slices.Sorted(maps.Keys(batch)) {
		sorted = append(sorted, batch[key])
	}
	if r.spec.Webhook != "" {
		return post(ctx, r, r.spec.Webhook, newMessage(sorted))
	}

	address, err := url.Parse(r.spec.Alertmanager)
	if err != nil {
		return errBadURL
	}
	if !strings.HasSuffix(address.Path, alertsPath) {
		address = address.JoinPath(alertsPath)
	}
	// As with Prometheus, an alert outlives a few lost repeats or a restart, and lapses if we never come back.
	lapse := time.Now().Add(max(4*r.spec.Interval, 5*time.Minute))
	for i, a := range sorted {
		if a.firing() {
			sorted[i].EndsAt = lapse
		}
	}
	return post(ctx, r, address.String(), sorted)
}

func post[T message | []alert](ctx context.Context, r *receiver, address string, payload T) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	return r.call(ctx, http.MethodPost, address, body)
}

// message is what a webhook gets. Chat tools show Text and ignore the rest.
type message struct {
	Text string `json:"text"`
	// Status is firing if any of the alerts is, and else resolved.
	Status string         `json:"status"`
	Alerts []messageAlert `json:"alerts"`
}

type messageAlert struct {
	Status string `json:"status"`
	alert
}

// chatText keeps a cluster's words from becoming a mention or a disguised link in Slack or Markdown.
var chatText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "] (")

func newMessage(batch []alert) message {
	const mostLines = 10
	m := message{Status: "resolved"}
	var firing, resolved []string
	for _, a := range batch {
		from := " [" + a.Labels["instance"] + "]"
		if a.Labels["dry_run"] != "" {
			from += " [dry run]"
		}
		if a.firing() {
			m.Status = "firing"
			m.Alerts = append(m.Alerts, messageAlert{"firing", a})
			firing = append(firing, "FIRING "+a.Annotations["summary"]+". "+a.Annotations["description"]+from)
		} else {
			m.Alerts = append(m.Alerts, messageAlert{"resolved", a})
			resolved = append(resolved, "RESOLVED "+a.Annotations["summary"]+from)
		}
	}
	lines := slices.Concat(firing, resolved)
	if len(lines) > mostLines {
		lines = append(lines[:mostLines], fmt.Sprintf("and %d more", len(lines)-mostLines))
	}
	m.Text = chatText.Replace(strings.Join(lines, "\n"))
	return m
}
