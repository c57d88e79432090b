package admission

import (
	"context"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

const (
	processStart  = "process_start_time_seconds"
	failOpenCount = "apiserver_admission_webhook_fail_open_count"
)

var webhookMetrics = []kube.MetricSelector{
	{Name: processStart},
	{Name: failOpenCount},
	{Name: "apiserver_admission_webhook_request_total"},
	{Name: "apiserver_admission_webhook_rejection_count"},
}

type counterKey struct {
	name  string
	phase webhook.Phase
}

// counters are one apiserver's counts of its calls to admission webhooks, everyone's requests included.
type counters struct {
	// started tells one apiserver process from another.
	started float64
	calls   map[counterKey]webhook.Calls
}

func readCounters(ctx context.Context, conn *kube.Connection) (counters, error) {
	c := counters{calls: map[counterKey]webhook.Calls{}}
	err := conn.Metrics(ctx, webhookMetrics, c.add)
	return c, err
}

func (c *counters) add(s kube.Sample) {
	if s.Name == processStart {
		c.started = s.Value
		return
	}
	key := counterKey{s.Labels["name"], webhook.Validating}
	if s.Labels["type"] == "admit" {
		key.phase = webhook.Mutating
	}
	sum := c.calls[key]
	switch {
	case s.Name == failOpenCount, s.Labels["error_type"] == "calling_webhook_error":
		sum.Failed += s.Value
	case s.Labels["error_type"] == "no_error", s.Labels["code"] == "200" && s.Labels["rejected"] == "false":
		sum.Answered += s.Value
	}
	c.calls[key] = sum
}

// since returns the calls that were made after an earlier reading.
func (c counters) since(before counters, hooks []*webhook.Hook) map[*webhook.Hook]webhook.Calls {
	rise := map[*webhook.Hook]webhook.Calls{}
	for _, h := range hooks {
		key := counterKey{h.Name, h.Phase}
		now, then := c.calls[key], before.calls[key]
		rise[h] = webhook.Calls{Answered: now.Answered - then.Answered, Failed: now.Failed - then.Failed}
	}
	return rise
}
