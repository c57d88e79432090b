// Package kube connects to apiservers.
//
// A [Connection] follows rotating credentials, retries only if asked to, slows down under 429s, bounds the size of
// replies and, in a dry run, refuses to write. It takes client-go's transport and kubeconfig handling but not
// its typed clients, which link every API group and would double the daemon's resident memory.
package kube

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
)

// baseURL is the address that requests are built with. A Connection replaces it with its current server.
const baseURL = "https://apiserver"

var (
	// ErrCredential marks a request that failed for want of a usable kubeconfig or credential of ours.
	ErrCredential = errors.New("no usable credential")
	// ErrReplyTooLarge marks a reply that was dropped rather than held in memory.
	ErrReplyTooLarge = errors.New("the reply is too large")
	// ErrNoTimeLeft marks a request whose context ended before it could be sent. It says nothing of the cluster.
	ErrNoTimeLeft = errors.New("no time was left to send the request")

	errDryRun = errors.New("refusing to write in a dry run")
)

// A Source returns the current address and credentials. It is asked before every request, and returns the same
// pointer for as long as nothing has changed.
type Source func() (*rest.Config, error)

// Options tune a Connection. The zero value has no rate limit and may write.
type Options struct {
	QPS    float64
	Burst  int
	DryRun bool
	// HTTP1 suits a cluster that is asked one thing at a time. It keeps one socket, which takes less memory than with HTTP/2.
	HTTP1 bool
}

// A Connection is one path to an apiserver.
type Connection struct {
	*link
	scope Scope
	// An urgent view's requests wait in urgentQueue by their priority. The others wait for the limiter.
	urgent   bool
	priority queue.Priority
	// attempts is zero unless the view races.
	attempts int
	// confirm, unless it is nil, is asked before each hedge.
	confirm func(context.Context) error
}

// link is what the differently scoped views of a Connection share.
type link struct {
	source      Source
	dryRun      bool
	http1       bool
	limiter     flowcontrol.RateLimiter
	urgentQueue *queue.Queue
	// throttle is shared with fresh connections too.
	throttle *throttle
	watches  atomic.Int32
	// These are how long the last racing read and write took to be answered.
	readLatency, writeLatency atomic.Int64

	mu        sync.Mutex
	current   *transport
	closed    bool
	resources map[[2]string]Resource
	mirrors   map[mirrorKey]*sharedMirror
	permits   map[Access]*permit
}

// Connect returns a Connection without dialling: a faulty source shows in the error of each request.
func Connect(source Source, opts Options) *Connection {
	c := &Connection{link: &link{source: source, dryRun: opts.DryRun, http1: opts.HTTP1, urgentQueue: queue.New(urgentSlots, slotPatience), throttle: &throttle{}}}
	if opts.QPS > 0 {
		c.limiter = flowcontrol.NewTokenBucketRateLimiter(float32(opts.QPS), max(opts.Burst, 1))
	}
	return c
}

// ConnectTo is [Connect] for a config that never changes.
// The config's rate limit, unlike that of [Options], binds urgent requests and fresh connections too.
func ConnectTo(config *rest.Config) *Connection {
	if config.RateLimiter == nil && config.QPS > 0 {
		config = rest.CopyConfig(config)
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(config.QPS, cmp.Or(config.Burst, rest.DefaultBurst))
	}
	return Connect(func() (*rest.Config, error) { return config, nil }, Options{})
}

// Current returns a copy of the real address and credentials, for callers that must dial by themselves.
func (c *Connection) Current() (*rest.Config, error) {
	config, err := c.source()
	if err != nil {
		return nil, credentialError(err)
	}
	return rest.CopyConfig(config), nil
}

// Address returns the current server's address, or "" while there is none. It may hold a password: do not show it.
func (c *Connection) Address() string {
	config, err := c.source()
	if err != nil {
		return ""
	}
	return config.Host
}

// Fresh returns a Connection to the same apiserver that is as urgent as this one, and shares no socket with it. The caller closes it.
func (c *Connection) Fresh() *Connection { return c.freshFrom(c.source) }

func (c *Connection) freshFrom(source Source) *Connection {
	fresh := Connect(source, Options{DryRun: c.dryRun})
	fresh.throttle, fresh.urgent, fresh.priority = c.throttle, c.urgent, c.priority
	return fresh
}

// ForLargeReply returns a Connection that keeps little memory once done is called. A socket that speaks HTTP/2 keeps the
// buffers of its largest reply, and the timer of its health check keeps them for half a minute after it is closed.
// One that speaks HTTP/1.1 already is used again, which spares a fleet's outage a handshake for each cluster.
func (c *Connection) ForLargeReply() (conn *Connection, done func()) {
	if c.http1 {
		return c, func() {}
	}
	fresh := c.Fresh()
	fresh.http1 = true
	return fresh, fresh.Close
}

// Close drops the Connection's sockets as soon as the requests in flight have ended.
func (c *Connection) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.retire(c.current)
}

func (c *Connection) send(req *http.Request, kind replyKind) (*http.Response, error) {
	if c.dryRun && isWrite(req) {
		return nil, errDryRun
	}
	t, err := c.acquire()
	if err != nil {
		return nil, credentialError(err)
	}
	resp, err := t.send(req, kind)
	if err != nil {
		// A black-holed socket looks open for a long time. After a timeout, dial anew.
		c.release(t, errors.Is(req.Context().Err(), context.DeadlineExceeded))
		return nil, err
	}
	resp.Body = newBody(kind, resp.Body, func() { c.release(t, false) })
	return resp, nil
}

// Describe returns err's text without the request line that net/http puts before it.
func Describe(err error) string {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if errors.Is(err, ErrNoTimeLeft) {
		return ErrNoTimeLeft.Error()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer in time"
	}
	return err.Error()
}
