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

type (
	urgentKey   struct{}
	streamedKey struct{}
)

// Urgent marks requests that race the node grace period, or whose duration is judged.
// They skip the rate limit and are bounded in number instead.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

func isUrgent(ctx context.Context) bool { return ctx.Value(urgentKey{}) != nil }

// admit waits for the request's turn. The caller passes done how the request ended.
func (l *link) admit(ctx context.Context) (done func(error), err error) {
	if !isUrgent(ctx) {
		if l.limiter != nil {
			err = l.limiter.Wait(ctx)
		}
		return func(error) {}, err
	}
	free, err := l.urgent.Take(ctx, queue.Of(ctx))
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

// body is a reply that ends in ErrReplyTooLarge past its limit, and tells when it is closed.
type body struct {
	io.ReadCloser
	bounded bool
	read    int
	closed  func()
}

func newBody(req *http.Request, inner io.ReadCloser, closed func()) *body {
	return &body{ReadCloser: inner, bounded: !isEndless(req), closed: sync.OnceFunc(closed)}
}

func isEndless(req *http.Request) bool {
	return req.URL.Query().Get("watch") == "true" || req.Context().Value(streamedKey{}) != nil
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
