package notify

import (
	"context"
	"encoding/json"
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
		// A chat shows only the first few.
		slices.SortStableFunc(sorted, func(a, b alert) int { return gravity(b) - gravity(a) })
		return r.chat(ctx, sorted)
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

func gravity(a alert) int {
	return slices.Index([]string{info, warning, critical}, a.Labels["severity"])
}

func (r *receiver) chat(ctx context.Context, batch []alert) error {
	address, lines := r.spec.Webhook, chatLines(batch)
	switch formatOf(r.spec) {
	case formatSlack:
		// Discord takes this format too, within its own limit.
		return post(ctx, r, address, textMessage{chatText(lines, slackText, discordLength)})
	case formatGoogleChat:
		return post(ctx, r, address, textMessage{chatText(lines, markdownText, chatLength)})
	case formatDiscord:
		return post(ctx, r, address, discordMessage{Content: chatText(lines, markdownText, discordLength)})
	case formatTeams:
		return post(ctx, r, address, newTeamsMessage(chatText(lines, markdownText, chatLength)))
	}
	return post(ctx, r, address, newMessage(batch))
}

func post[T message | textMessage | discordMessage | teamsMessage | []alert](ctx context.Context, r *receiver, address string, payload T) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	return r.call(ctx, http.MethodPost, address, body)
}
