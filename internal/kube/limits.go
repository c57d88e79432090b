package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
)

const (
	urgentSlots = 32
	// slotPatience stops requests that hang, in one namespace say, from keeping every slot.
	slotPatience = time.Second
)

// Urgent returns a view of the same Connection for requests that race the node grace period, or whose duration is judged.
// They skip the rate limit and are bounded in number instead.
func (c *Connection) Urgent() *Connection { return c.UrgentAt(queue.Urgent) }

// UrgentAt is like Urgent, and says how soon its requests go when there are more than that bound.
func (c *Connection) UrgentAt(priority queue.Priority) *Connection {
	view := *c
	view.urgent, view.priority = true, priority
	return &view
}

// admit waits for the request's turn. The caller passes done how the request ended.
func (c *Connection) admit(ctx context.Context) (done func(error), err error) {
	if !c.urgent {
		if c.limiter != nil {
			err = c.limiter.Wait(ctx)
		}
		return func(error) {}, err
	}
	free, err := c.urgentQueue.Take(ctx, c.priority)
	return func(outcome error) {
		if apierrors.IsTooManyRequests(outcome) {
			// Its slot stays idle, so the more of our requests an apiserver turns away, the fewer it gets.
			time.AfterFunc(throttledPause, free)
		} else {
			free()
		}
	}, err
}

// isWrite reports whether req could change what the cluster stores.
func isWrite(req *http.Request) bool {
	switch req.Method {
	case http.MethodGet, http.MethodHead:
		return false
	case http.MethodDelete:
		return true // one with a body ignores ?dryRun
	}
	return req.URL.Query().Get("dryRun") != "All" && !strings.HasPrefix(req.URL.Path, "/apis/authorization.k8s.io/")
}

// A replyKind says whether a reply must fit in memory and arrive within the config's timeout.
type replyKind int

const (
	boundedReply replyKind = iota
	streamedReply
)

// body is a reply that ends in ErrReplyTooLarge past its limit, and tells when it is closed.
type body struct {
	io.ReadCloser
	bounded bool
	read    int
	closed  func()
}

func newBody(kind replyKind, inner io.ReadCloser, closed func()) *body {
	return &body{ReadCloser: inner, bounded: kind == boundedReply, closed: sync.OnceFunc(closed)}
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.read += n; b.bounded && b.read > maxReply {
		return 0, fmt.Errorf("%w: over %d MiB", ErrReplyTooLarge, maxReply>>20)
	}
	return n, err
}

func (b *body) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}
