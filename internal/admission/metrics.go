package admission

import (
	"bufio"
	"context"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

const (
	// maxMetrics is several times the size of a large cluster's metrics, which are read a line at a time.
	maxMetrics = 256 << 20
	maxSeries  = 10_000
)

var (
	webhookSeries = regexp.MustCompile(`^apiserver_admission_webhook_(request_total|rejection_count|fail_open_count)\{(.*)\} (\S+)$`)
	seriesLabel   = regexp.MustCompile(`(\w+)="([^"]*)"`)
)

type counterKey struct {
	name  string
	phase Phase
}

type calls struct{ answered, failed float64 }

// counters are one apiserver's counts of its calls to admission webhooks, everyone's requests included.
type counters struct {
	// started tells one apiserver process from another.
	started string
	calls   map[counterKey]calls
}

func readCounters(ctx context.Context, conn *kube.Connection) (counters, error) {
	stream, err := conn.Stream(ctx, kube.Request{Path: "/metrics", Accept: "text/plain"})
	if err != nil {
		return counters{}, err
	}
	defer func() { _ = stream.Close() }()
	return parseCounters(io.LimitReader(stream, maxMetrics))
}

// parseCounters skips all but three families unparsed. A general parser would hold tens of megabytes.
func parseCounters(text io.Reader) (counters, error) {
	c := counters{calls: map[counterKey]calls{}}
	lines := bufio.NewScanner(text)
	for lines.Scan() && len(c.calls) < maxSeries {
		if started, ok := strings.CutPrefix(lines.Text(), "process_start_time_seconds "); ok {
			c.started = started
		}
		series := webhookSeries.FindSubmatch(lines.Bytes())
		if series == nil {
			continue
		}
		label := map[string]string{}
		for _, pair := range seriesLabel.FindAllStringSubmatch(string(series[2]), -1) {
			label[pair[1]] = pair[2]
		}
		key := counterKey{label["name"], Validating}
		if label["type"] == "admit" {
			key.phase = Mutating
		}
		value, _ := strconv.ParseFloat(string(series[3]), 64)
		sum := c.calls[key]
		switch {
		case string(series[1]) == "fail_open_count", label["error_type"] == "calling_webhook_error":
			sum.failed += value
		case label["error_type"] == "no_error", label["code"] == "200" && label["rejected"] == "false":
			sum.answered += value
		}
		c.calls[key] = sum
	}
	return c, lines.Err()
}

// since returns the calls to h that were made after an earlier reading.
func (c counters) since(before counters, h *Hook) calls {
	key := counterKey{h.Name, h.Phase}
	return calls{c.calls[key].answered - before.calls[key].answered, c.calls[key].failed - before.calls[key].failed}
}
