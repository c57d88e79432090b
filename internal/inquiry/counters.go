package inquiry

import (
	"maps"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// counters are what one apiserver has counted of everyone's requests, since it started or since an earlier reading.
type counters struct {
	// started tells one apiserver process from another.
	started float64

	writes, failedWrites float64 // to etcd
	databaseBytes        float64
	// A Lease is small, so a slow request for one is etcd's fault rather than its own.
	leaseRequests, slowLeaseRequests   float64
	deniedLeaseWrites, throttledLeases float64
	failedLeaseWrites                  float64 // with a 5xx, as behind a dead webhook
	denials                            map[denier]float64
	certificates, expired              float64 // that clients have shown
	levels                             map[string]level
}

// A level is a priority level of API Priority and Fairness. Its seats and its queue are as of the reading.
type level struct {
	dispatched             float64
	rejected               map[string]float64 // by FlowSchema
	seats, taken, queueing float64
}

func (l level) rejections() (sum float64) {
	for _, n := range l.rejected {
		sum += n
	}
	return sum
}

func (l level) full() bool { return l.queueing > 0 || l.seats > 0 && l.taken >= l.seats }

// slowBucket is the bound of etcd's histogram that is nearest below the 5 s after which controllers give up.
const slowBucket = "4"

func isEtcdWrite(s kube.Sample) bool {
	return s.Labels["operation"] == "create" || s.Labels["operation"] == "update"
}

// isForOneLease knows both the labels of Kubernetes 1.34 and the one that they replaced.
func isForOneLease(s kube.Sample) bool {
	return (isEtcdWrite(s) || s.Labels["operation"] == "get") && (s.Labels["resource"] == "leases" || strings.HasPrefix(s.Labels["type"], "leases."))
}

func valueIf(condition bool, s kube.Sample) float64 {
	if condition {
		return s.Value
	}
	return 0
}

func ofLevel(add func(*level, kube.Sample)) func(*counters, kube.Sample) {
	return func(c *counters, s kube.Sample) {
		l := c.levels[s.Labels["priority_level"]]
		if l.rejected == nil {
			l.rejected = map[string]float64{}
		}
		add(&l, s)
		c.levels[s.Labels["priority_level"]] = l
	}
}

// series says what each of the apiserver's metrics adds to the counters.
var series = map[string]func(*counters, kube.Sample){
	"process_start_time_seconds":   func(c *counters, s kube.Sample) { c.started = s.Value },
	"apiserver_storage_size_bytes": func(c *counters, s kube.Sample) { c.databaseBytes = max(c.databaseBytes, s.Value) },
	"etcd_requests_total":          func(c *counters, s kube.Sample) { c.writes += valueIf(isEtcdWrite(s), s) },
	"etcd_request_errors_total":    func(c *counters, s kube.Sample) { c.failedWrites += valueIf(isEtcdWrite(s), s) },
	"etcd_request_duration_seconds_bucket": func(c *counters, s kube.Sample) {
		all := valueIf(isForOneLease(s) && s.Labels["le"] == "+Inf", s)
		c.leaseRequests += all
		c.slowLeaseRequests += all - valueIf(isForOneLease(s) && s.Labels["le"] == slowBucket, s)
	},
	"apiserver_request_total": func(c *counters, s kube.Sample) {
		write := s.Labels["resource"] == "leases" && s.Labels["dry_run"] == "" && (s.Labels["verb"] == "PUT" || s.Labels["verb"] == "PATCH" || s.Labels["verb"] == "POST")
		code := s.Labels["code"]
		c.deniedLeaseWrites += valueIf(write && strings.HasPrefix(code, "4") && code != "404" && code != "409" && code != "429", s)
		c.failedLeaseWrites += valueIf(write && strings.HasPrefix(code, "5"), s)
		c.throttledLeases += valueIf(s.Labels["resource"] == "leases" && code == "429", s)
	},
	"apiserver_validating_admission_policy_check_total": func(c *counters, s kube.Sample) {
		if s.Labels["enforcement_action"] == "deny" {
			c.denials[denier{policy: s.Labels["policy"], binding: s.Labels["policy_binding"]}] += s.Value
		}
	},
	"apiserver_admission_webhook_rejection_count": func(c *counters, s kube.Sample) {
		if s.Labels["error_type"] == "no_error" {
			c.denials[denier{webhook: s.Labels["name"]}] += s.Value
		}
	},
	"apiserver_client_certificate_expiration_seconds_bucket": func(c *counters, s kube.Sample) {
		c.certificates += valueIf(s.Labels["le"] == "+Inf", s)
		c.expired += valueIf(s.Labels["le"] == "0", s)
	},
	"apiserver_flowcontrol_dispatched_requests_total": ofLevel(func(l *level, s kube.Sample) { l.dispatched += s.Value }),
	"apiserver_flowcontrol_rejected_requests_total":   ofLevel(func(l *level, s kube.Sample) { l.rejected[s.Labels["flow_schema"]] += s.Value }),
	"apiserver_flowcontrol_current_limit_seats":       ofLevel(func(l *level, s kube.Sample) { l.seats = s.Value }),
	"apiserver_flowcontrol_current_executing_seats":   ofLevel(func(l *level, s kube.Sample) { l.taken += s.Value }),
	"apiserver_flowcontrol_current_inqueue_requests":  ofLevel(func(l *level, s kube.Sample) { l.queueing += s.Value }),
}

// selectors leave out what the two largest families say of resources other than Leases.
func selectors() (all []kube.MetricSelector) {
	for name := range series {
		selector := kube.MetricSelector{Name: name}
		if name == "apiserver_request_total" || name == "etcd_request_duration_seconds_bucket" {
			selector.Mentioning = `"leases`
		}
		all = append(all, selector)
	}
	return all
}

func newCounters() *counters {
	return &counters{denials: map[denier]float64{}, levels: map[string]level{}}
}

func (c *counters) add(s kube.Sample) { series[s.Name](c, s) }

// refusedLeases counts the requests for Leases that were refused, in whatever way. It does not tell whose they were.
func (c *counters) refusedLeases() float64 {
	return c.deniedLeaseWrites + c.failedLeaseWrites + c.throttledLeases
}

// since returns what was counted after an earlier reading, or nil unless both are of the same process.
func (c *counters) since(before *counters) *counters {
	if c == nil || before == nil || c.started != before.started {
		return nil
	}
	d := *c
	d.writes, d.failedWrites = c.writes-before.writes, c.failedWrites-before.failedWrites
	d.leaseRequests, d.slowLeaseRequests = c.leaseRequests-before.leaseRequests, c.slowLeaseRequests-before.slowLeaseRequests
	d.certificates, d.expired = c.certificates-before.certificates, c.expired-before.expired
	d.deniedLeaseWrites, d.denials = c.deniedLeaseWrites-before.deniedLeaseWrites, risen(c.denials, before.denials)
	d.throttledLeases = c.throttledLeases - before.throttledLeases
	d.failedLeaseWrites = c.failedLeaseWrites - before.failedLeaseWrites
	d.levels = maps.Clone(c.levels)
	for name, l := range d.levels {
		l.dispatched, l.rejected = l.dispatched-before.levels[name].dispatched, risen(l.rejected, before.levels[name].rejected)
		d.levels[name] = l
	}
	return &d
}

func risen[K comparable](now, before map[K]float64) map[K]float64 {
	rises := map[K]float64{}
	for key, n := range now {
		if n > before[key] {
			rises[key] = n - before[key]
		}
	}
	return rises
}
