package notify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

// A TestPage is an alert about nothing, which shows whether a real one would reach someone.
type TestPage struct {
	Instance, Severity string
	// Only has the indexes of the receivers to try. If it is empty, all are.
	Only []int
}

// A Delivery is how one receiver took a test page.
type Delivery struct {
	// Receiver is its name in the log and the status, and Sent says what it was sent.
	Receiver, Sent string
	Err            error
}

// Send calls the receivers as the daemon would, but tries each only once.
func (p TestPage) Send(ctx context.Context, receivers []config.Notify) ([]Delivery, error) {
	if len(receivers) == 0 {
		return nil, errors.New("the config has no receivers: add them under notify")
	}
	if severities := []string{critical, warning, info}; !slices.Contains(severities, p.Severity) {
		return nil, fmt.Errorf("there is no severity %q: use one of %s", p.Severity, strings.Join(severities, ", "))
	}
	if i := slices.IndexFunc(p.Only, func(index int) bool { return index < 0 || index >= len(receivers) }); i >= 0 {
		return nil, fmt.Errorf("there is no receiver %d: the config has 0 to %d", p.Only[i], len(receivers)-1)
	}

	deliveries := make([]Delivery, len(receivers))
	loop.Each(receivers, loop.Unlimited, func(i int, spec config.Notify) {
		if len(p.Only) == 0 || slices.Contains(p.Only, i) {
			spec.Interval = 0 // which gives the soonest lapse
			sent, err := p.sendTo(ctx, &receiver{spec: spec, transport: newTransport()})
			deliveries[i] = Delivery{receiverName(i), sent, err}
		}
	})
	return slices.DeleteFunc(deliveries, func(d Delivery) bool { return d.Receiver == "" }), nil
}

func (p TestPage) sendTo(ctx context.Context, r *receiver) (sent string, err error) {
	if r.spec.Heartbeat != "" {
		return "one heartbeat", r.call(ctx, http.MethodGet, r.spec.Heartbeat, nil)
	}
	page := alert{
		Labels: map[string]string{"alertname": "BlackwatchTest", "severity": p.Severity, "instance": p.Instance},
		Annotations: map[string]string{
			"summary": "Test page from Blackwatch", "description": "Someone ran `blackwatch test-page`. Nothing is wrong.", "runbook_url": runbook,
		},
		StartsAt: time.Now(), wording: wording{ended: "the test page from Blackwatch is over"},
	}
	if r.spec.Webhook == "" {
		// It is left to lapse: an alert that ended within Alertmanager's group_wait would page nobody.
		return "the alert BlackwatchTest, which lapses in 5 minutes", r.send(ctx, alerts{"": page})
	}
	sent = fmt.Sprintf("the alert BlackwatchTest and its end, as %s", formatOf(r.spec))
	if err := r.send(ctx, alerts{"": page}); err != nil {
		return sent, err
	}
	page.EndsAt = time.Now()
	return sent, r.send(ctx, alerts{"": page})
}
