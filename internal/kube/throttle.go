package kube

import (
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// A request is throttled once it has got nothing but 429s for throttledAfter. Until then it may be racing the grace
	// period past bad luck. Two of its own are enough if the apiserver has sent manyRefusals in all.
	throttledAfter, manyRefusals = 2 * time.Second, 10
	// Of the calls for a throttled request, leastWithheld in a row are not sent. So every caller, whatever its pace, slows
	// to a third of it.
	leastWithheld = 2
	// longestRetryAfter still finds an outage that begins as the throttling ends within a grace period of 40 s.
	longestRetryAfter = 20 * time.Second
	// refusalMemory is how long a 429 counts for a request that is not tried again.
	refusalMemory = 5 * time.Minute
)

// A throttle keeps back the requests that an apiserver keeps answering with 429, whoever makes them. The caller gets the
// last 429 again. Each kind of request goes by its own answers, since Priority and Fairness exempts some, and one
// resource or namespace can be refused alone. As soon as one that was refused gets through, all may try again.
type throttle struct {
	mu      sync.Mutex
	refused map[requestKind]*refusals
}

type requestKind struct {
	method, path  string
	watch, dryRun bool
}

func kindOf(r Request) requestKind {
	return requestKind{method: r.Method, path: r.Path, watch: r.Query.Has("watch"), dryRun: r.Query.Has("dryRun")}
}

// refusals are an unbroken run of 429s.
type refusals struct {
	count        int
	first, last  time.Time
	latestAnswer attempt
	// pauseUntil is zero unless the request is throttled. withheld counts the calls since it was last sent.
	pauseUntil time.Time
	withheld   int
}

// withhold returns the answer that stands for a request which must not be sent now.
func (t *throttle) withhold(r Request) (answer attempt, withheld bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	run, now := t.refused[kindOf(r)], time.Now()
	if run == nil || run.pauseUntil.IsZero() || run.forgotten(now) {
		return attempt{}, false
	}
	if !now.Before(run.pauseUntil) && run.withheld >= leastWithheld {
		return attempt{}, false
	}
	run.withheld++
	answer = run.latestAnswer
	answer.reply.Sent, answer.reply.Received = now, now
	return answer, true
}

// throttled reports whether a request has been refused for too long to be tried again at once.
func (t *throttle) throttled(r Request) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	run := t.refused[kindOf(r)]
	return run != nil && !run.pauseUntil.IsZero()
}

// note takes the apiserver's answer to a request.
func (t *throttle) note(r Request, answer attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kind, now := kindOf(r), time.Now()
	if !asksToSlowDown(answer) {
		if t.refused[kind] != nil {
			t.refused = nil
		}
		return
	}

	maps.DeleteFunc(t.refused, func(_ requestKind, run *refusals) bool { return run.forgotten(now) })
	if t.refused == nil {
		t.refused = map[requestKind]*refusals{}
	}
	run := t.refused[kind]
	if run == nil {
		run = &refusals{first: now}
		t.refused[kind] = run
	}
	run.count++
	run.last, run.latestAnswer, run.withheld = now, answer, 0

	if now.Sub(run.first) >= throttledAfter || run.count >= 2 && t.total() >= manyRefusals {
		retryAfter, _ := apierrors.SuggestsClientDelay(answer.err)
		// A short burst of refusals must not cost a hold much more time than it has lasted.
		run.pauseUntil = now.Add(min(time.Duration(retryAfter)*time.Second, now.Sub(run.first)/2, longestRetryAfter))
	}
}

func (t *throttle) total() (count int) {
	for _, run := range t.refused {
		count += run.count
	}
	return count
}

func (r *refusals) forgotten(now time.Time) bool { return now.Sub(r.last) > refusalMemory }

// asksToSlowDown is false for a webhook's denial, which may have any code.
func asksToSlowDown(answer attempt) bool {
	return answer.reply.Code == http.StatusTooManyRequests && !strings.HasPrefix(answer.err.Error(), "admission webhook ")
}
