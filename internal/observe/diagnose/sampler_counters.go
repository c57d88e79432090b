package diagnose

import (
	"context"
	"errors"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

var readMetrics = kube.Access{Verb: "get", URL: "/metrics"}

type counterSample struct {
	// counters is nil if they cannot be had, and lost is set if that is not for want of a grant.
	counters *policy.Counters
	lost     bool
}

func (s *Sampler) readCounters(ctx context.Context) counterSample {
	if !may(ctx, s.conn, readMetrics) {
		return counterSample{}
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	counters := &policy.Counters{Denials: map[string]float64{}, Deniers: map[string]policy.Denier{}, Levels: map[string]policy.PriorityLevel{}}
	if err := s.conn.Urgent().Metrics(ctx, selectors(), func(sample kube.Sample) { series[sample.Name](counters, sample) }); err != nil {
		return counterSample{lost: kube.Transient(err) || errors.Is(err, kube.ErrReplyTooLarge)}
	}
	return counterSample{counters: counters}
}

func addDenials(c *policy.Counters, denier policy.Denier, count float64) {
	c.Denials[denier.Name] += count
	c.Deniers[denier.Name] = denier
}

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

func ofLevel(add func(*policy.PriorityLevel, kube.Sample)) func(*policy.Counters, kube.Sample) {
	return func(c *policy.Counters, s kube.Sample) {
		l := c.Levels[s.Labels["priority_level"]]
		if l.Rejected == nil {
			l.Rejected = map[string]float64{}
		}
		add(&l, s)
		c.Levels[s.Labels["priority_level"]] = l
	}
}

// series says what each of the apiserver's metrics adds to the counters.
var series = map[string]func(*policy.Counters, kube.Sample){
	"process_start_time_seconds":   func(c *policy.Counters, s kube.Sample) { c.Started = s.Value },
	"apiserver_storage_size_bytes": func(c *policy.Counters, s kube.Sample) { c.DatabaseBytes = max(c.DatabaseBytes, s.Value) },
	"etcd_requests_total":          func(c *policy.Counters, s kube.Sample) { c.Writes += valueIf(isEtcdWrite(s), s) },
	"etcd_request_errors_total":    func(c *policy.Counters, s kube.Sample) { c.FailedWrites += valueIf(isEtcdWrite(s), s) },
	"etcd_request_duration_seconds_bucket": func(c *policy.Counters, s kube.Sample) {
		all := valueIf(isForOneLease(s) && s.Labels["le"] == "+Inf", s)
		c.LeaseRequests += all
		c.SlowLeaseRequests += all - valueIf(isForOneLease(s) && s.Labels["le"] == policy.SlowBucket, s)
	},
	"apiserver_request_total": func(c *policy.Counters, s kube.Sample) {
		write := s.Labels["resource"] == "leases" && s.Labels["dry_run"] == "" && (s.Labels["verb"] == "PUT" || s.Labels["verb"] == "PATCH" || s.Labels["verb"] == "POST")
		code := s.Labels["code"]
		c.DeniedLeaseWrites += valueIf(write && strings.HasPrefix(code, "4") && code != "404" && code != "409" && code != "429", s)
		c.FailedLeaseWrites += valueIf(write && strings.HasPrefix(code, "5"), s)
		c.ThrottledLeases += valueIf(s.Labels["resource"] == "leases" && code == "429", s)
	},
	"apiserver_validating_admission_policy_check_total": func(c *policy.Counters, s kube.Sample) {
		if s.Labels["enforcement_action"] == "deny" {
			addDenials(c, policyDenier(webhook.PolicyDenial{Policy: s.Labels["policy"], Binding: s.Labels["policy_binding"]}), s.Value)
		}
	},
	"apiserver_admission_webhook_rejection_count": func(c *policy.Counters, s kube.Sample) {
		if s.Labels["error_type"] == "no_error" {
			addDenials(c, webhookDenier(s.Labels["name"], ""), s.Value)
		}
	},
	"apiserver_client_certificate_expiration_seconds_bucket": func(c *policy.Counters, s kube.Sample) {
		c.Certificates += valueIf(s.Labels["le"] == "+Inf", s)
		c.Expired += valueIf(s.Labels["le"] == "0", s)
	},
	"apiserver_flowcontrol_dispatched_requests_total": ofLevel(func(l *policy.PriorityLevel, s kube.Sample) { l.Dispatched += s.Value }),
	"apiserver_flowcontrol_rejected_requests_total":   ofLevel(func(l *policy.PriorityLevel, s kube.Sample) { l.Rejected[s.Labels["flow_schema"]] += s.Value }),
	"apiserver_flowcontrol_current_limit_seats":       ofLevel(func(l *policy.PriorityLevel, s kube.Sample) { l.Seats = s.Value }),
	"apiserver_flowcontrol_current_executing_seats":   ofLevel(func(l *policy.PriorityLevel, s kube.Sample) { l.Taken += s.Value }),
	"apiserver_flowcontrol_current_inqueue_requests":  ofLevel(func(l *policy.PriorityLevel, s kube.Sample) { l.Queueing += s.Value }),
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
