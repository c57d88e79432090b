package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
)

const (
	// Past the first promptHedges, the pause between hedges doubles up to maxHedgeDelay. A longer one would miss the end of a blip.
	maxAttempts, promptHedges = 12, 7
	// A request is hedged once it has taken three times as long as the last of its sort, within these bounds.
	minHedgeDelay, maxHedgeDelay = 500 * time.Millisecond, 2 * time.Second
	// writeHedging is how long a write is hedged. A later attempt could outlive the reason for it.
	writeHedging = 3 * time.Second
	// throttledPause is the least that follows a 429. A full Retry-After would use up a quarter of the time left.
	throttledPause = 250 * time.Millisecond
)

// ErrInDoubt marks a write that failed in one attempt while another may have been made.
var ErrInDoubt = errors.New("another attempt may have been made")

var (
	errCrashed   = errors.New("the attempt crashed")
	retryBackoff = wait.Backoff{Duration: 10 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: maxAttempts, Cap: throttledPause}
	// hedges keeps a fleet that is slow from overload from doubling its load.
	hedges = queue.New(32, slotPatience)
)

// Racing returns a view of the same Connection for requests that race the node grace period. A request that is slow
// is hedged by a second, and a read that fails is retried, each time on a new socket: the old one may be dead, or lead
// to the one bad apiserver behind an address. A write may thus be sent twice, so it must carry a precondition.
func (c *Connection) Racing() *Connection { return c.RacingUpTo(maxAttempts) }

// RacingUpTo is like Racing, with a lower limit on the attempts.
func (c *Connection) RacingUpTo(attempts int) *Connection {
	view := *c
	view.attempts = attempts
	return &view
}

// Confirming returns a view that sends a request again only if confirm, which may be nil, returns no error.
// The right to make a write can end while its first attempt is on the way.
func (c *Connection) Confirming(confirm func(context.Context) error) *Connection {
	view := *c
	view.confirm = confirm
	return &view
}

// Transient reports whether a request that failed could well succeed if it were sent again.
func Transient(err error) bool {
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return status.ErrStatus.Code == http.StatusTooManyRequests || status.ErrStatus.Code >= http.StatusInternalServerError
	}
	return err != nil && !errors.Is(err, ErrCredential) && !errors.Is(err, ErrReplyTooLarge) && !errors.Is(err, errDryRun)
}

// Unanswered reports whether a request failed on its way, so that the apiserver may never have seen it.
func Unanswered(err error) bool {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return !answered && Transient(err)
}

type attempt struct {
	reply Reply
	err   error
}

// race returns the first answer. Only the first attempt uses read, whose buffer cannot be shared.
func (c *Connection) race(ctx context.Context, r Request, read func(io.Reader) ([]byte, error)) (Reply, error) {
	var running loop.Group
	defer func() { _ = running.Wait() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	isRead, latency := r.Method == "" || r.Method == http.MethodGet, &c.writeLatency
	if isRead {
		latency = &c.readLatency
	}
	var (
		ended         = make(chan attempt, c.attempts)
		sent, pending int
		backoff       = retryBackoff
		delay         = min(max(3*time.Duration(latency.Load()), minHedgeDelay), maxHedgeDelay)
		next          = time.NewTimer(delay)
		socket        *transport
		began         = time.Now()
	)
	defer next.Stop()
	send := func(read func(io.Reader) ([]byte, error), done func()) {
		socket = c.replace(socket)
		sent, pending = sent+1, pending+1
		running.Go(func() error {
			a := attempt{err: errCrashed}
			defer func() { done(); ended <- a }()
			a.reply, a.err = c.once(ctx, r, read)
			return nil
		})
	}
	var failed attempt
	for send(read, func() {}); ; {
		var over <-chan struct{}
		if pending == 0 {
			over = ctx.Done() // otherwise an attempt ends with it
		}
		select {
		case <-over:
			c.replace(socket)
			return failed.reply, failed.err
		case <-next.C:
			spent := sent == c.attempts || ctx.Err() != nil || !isRead && time.Since(began) > writeHedging
			if spent || c.confirm != nil && c.confirm(ctx) != nil {
				continue
			}
			if pending == 0 {
				send(io.ReadAll, func() {})
			} else if done, ok := hedges.TryTake(queue.Urgent); ok {
				send(io.ReadAll, done)
			}
			next.Reset(min(delay<<max(pending-promptHedges, 0), maxHedgeDelay))
		case a := <-ended:
			pending, failed = pending-1, a
			switch {
			case errors.Is(a.err, errCrashed): // Wait passes the panic on
			case !Transient(a.err):
				latency.Store(int64(time.Since(a.reply.Sent)))
			case ctx.Err() != nil, pending == 0 && (!isRead || sent == c.attempts):
				c.replace(socket)
			case apierrors.IsTooManyRequests(a.err) && c.throttle.throttled(r):
			case !isRead && a.reply.Code != 0:
				// The attempt that is pending would be turned down too, or the caller's retry finds it made.
				c.replace(socket)
			case apierrors.IsTooManyRequests(a.err):
				next.Reset(max(backoff.Step(), throttledPause))
				continue
			default:
				next.Reset(backoff.Step())
				continue
			}
			if a.err != nil && !isRead && sent > 1 {
				a.err = inDoubt{a.err}
			}
			return a.reply, a.err
		}
	}
}

// inDoubt reads as the error that it wraps.
type inDoubt struct{ error }

func (e inDoubt) Unwrap() []error { return []error{e.error, ErrInDoubt} }

// replace keeps new requests off a transport that is suspect, and returns the one that they will use.
// Requests that race side by side thus share one new socket.
func (l *link) replace(suspect *transport) *transport {
	if suspect != nil {
		l.mu.Lock()
		l.retire(suspect)
		l.mu.Unlock()
	}
	t, err := l.acquire()
	if err == nil { // otherwise the request meets the same error
		l.release(t, false)
	}
	return t
}
