package simulation

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// A leaseRequest is the labels under which the apiserver counts a request for a Lease.
type leaseRequest struct {
	verb   string
	code   int
	dryRun string
}

// counters are what the main cluster's apiserver has counted of everyone's requests.
type counters struct {
	leaseRequests     map[leaseRequest]int
	webhookRejections int
}

// countLeaseRequests takes a 500 for a failed call to the webhook, since nothing else that reaches a Lease gets one.
func (c *counters) countLeaseRequests(labels leaseRequest, n int) {
	if c.leaseRequests == nil {
		c.leaseRequests = map[leaseRequest]int{}
	}
	c.leaseRequests[labels] += n
	if labels.code == http.StatusInternalServerError {
		c.webhookRejections += n
	}
}

func (c *counters) metrics() reply {
	var lines []string
	for labels, n := range maps.All(c.leaseRequests) {
		lines = append(lines, fmt.Sprintf(`apiserver_request_total{code="%d",dry_run=%q,resource="leases",verb=%q} %d`, labels.code, labels.dryRun, labels.verb, n))
	}
	slices.Sort(lines)
	lines = append(lines,
		fmt.Sprintf(`apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error",name=%q,type="validating"} %d`, webhook, c.webhookRejections),
		fmt.Sprint("process_start_time_seconds ", midnight.Unix()))
	return success(strings.Join(lines, "\n") + "\n")
}
