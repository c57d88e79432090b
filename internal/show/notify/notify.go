// Package notify pushes alerts and heartbeats, for when a cluster's own Prometheus has gone down with it.
//
// It reads the daemon's report, and settles with its peers who sends what. Which alerts fire is a pure function of
// those reports: rules*.go restate the rules that Prometheus has, and alerts.go evaluates them as it would.
//
// Each receiver has a goroutine of its own, so a slow receiver delays neither an action nor another receiver.
// A receiver's URL and headers are credentials, and appear in no log or error.
package notify

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

const (
	pollInterval = time.Second
	slowestPoll  = 5 * time.Second
	firstRetry   = time.Second
	lastRetry    = 30 * time.Second
	// longestRetryAfter keeps one odd answer from silencing a receiver for the length of an outage.
	longestRetryAfter = 5 * time.Minute
)

// Run serves the receivers until ctx ends, and keeps status up to date.
func Run(ctx context.Context, receivers []config.Notify, src Source, status *Status, log logrus.FieldLogger) {
	run(ctx, receivers, src, status, log, newTransport())
}

func newTransport() *http.Transport {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
}

func run(ctx context.Context, receivers []config.Notify, src Source, status *Status, log logrus.FieldLogger, transport http.RoundTripper) {
	var wg sync.WaitGroup
	defer wg.Wait()

	status.reset(len(receivers))
	var outboxes []*turns
	for i, spec := range receivers {
		r := &receiver{spec: spec, transport: transport, log: log.WithField("receiver", receiverName(i)), status: status, index: i}
		r.spec.Interval = cmp.Or(spec.Interval, time.Minute)
		if spec.Heartbeat != "" {
			wg.Go(func() { r.beat(ctx, src) })
			continue
		}
		box := newOutbox()
		outboxes = append(outboxes, &turns{receiver: spec, box: box})
		wg.Go(func() { r.deliver(ctx, box) })
	}

	var t tracker
	defer src.SetPages(nil)
	for len(outboxes) > 0 {
		began := time.Now()
		d := src.Report()
		d.Time = time.Now()
		firing, pages := t.update(d), map[string]model.Pages{}
		for _, box := range outboxes {
			box.put(d, firing, pages)
		}
		src.SetPages(pages)
		// A large fleet's report is costly, so it is read less often. But a peer waits only so long for a page that we have claimed.
		pause := min(max(pollInterval, 50*time.Since(began)), slowestPoll)
		if hasClaim(pages) {
			pause = pollInterval
		}
		if !loop.Sleep(ctx, pause) {
			return
		}
	}
	<-ctx.Done()
}

type receiver struct {
	spec      config.Notify
	transport http.RoundTripper
	log       logrus.FieldLogger
	status    *Status
	index     int

	failures int
	logged   time.Time
}

// beat calls the heartbeat URL for as long as the daemon's loops make progress.
func (r *receiver) beat(ctx context.Context, src report.Source) {
	for {
		wait := min(r.spec.Interval, pollInterval)
		if src.Alive() == nil {
			wait = r.spec.Interval
			if err := r.call(ctx, http.MethodGet, r.spec.Heartbeat, nil); !r.note(ctx, err) {
				wait = min(wait, r.backoff(err))
			}
		}
		if !loop.Sleep(ctx, wait) {
			return
		}
	}
}

// deliver sends what has changed at once, and whatever fires again at each interval.
func (r *receiver) deliver(ctx context.Context, box *outbox) {
	repeat := time.NewTicker(r.spec.Interval)
	defer repeat.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-repeat.C:
			box.repeat()
		case <-box.wake:
		}
		for batch := box.unsent(); len(batch) > 0; batch = box.unsent() {
			err := r.send(ctx, batch)
			box.noteOutcome(batch, err == nil)
			// What is refused for good is dropped. Whatever still fires is tried again with the next repeat.
			if !r.note(ctx, err) && !r.refusedForGood(err) {
				if !loop.Sleep(ctx, r.backoff(err)) {
					return
				}
				continue
			}
			// A batch with all that fires is as good as a repeat, so none follows hard on the first news.
			if box.sent(batch) {
				repeat.Reset(r.spec.Interval)
			}
		}
	}
}

func (r *receiver) refusedForGood(err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && refused.final(r.failures)
}

// note logs a change in how the receiver fares, and reports whether the call succeeded.
func (r *receiver) note(ctx context.Context, err error) bool {
	const remindAfter = 10 * time.Minute
	switch {
	case err == nil:
		if r.failures > 0 {
			r.log.Info("the receiver answers again")
		}
		r.failures = 0
		r.status.set(r.index, "")
		return true
	case ctx.Err() == nil && (r.failures == 0 || time.Since(r.logged) > remindAfter):
		r.log.WithError(err).Error("cannot notify the receiver")
		r.logged = time.Now()
	}
	r.failures++
	r.status.set(r.index, err.Error())
	return false
}

func (r *receiver) backoff(failure error) time.Duration {
	wait := min(firstRetry<<min(r.failures-1, 10), lastRetry)
	if refused, ok := errors.AsType[*refusal](failure); ok {
		return max(wait, min(refused.retryAfter, longestRetryAfter))
	}
	return wait
}
