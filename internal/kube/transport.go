package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	clienttransport "k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

const (
	// userAgent also names us as the field manager of what we write.
	userAgent = "blackwatch"
	// smallestFrame is the lowest limit that HTTP/2 allows.
	smallestFrame = 16 << 10
	// headerTable fits the headers that repeat. A larger one only fills up with audit IDs.
	headerTable = 1 << 10
	// http1Buffer is half of Go's default, and no limit. It fits the headers with a usual token, and large reads bypass it.
	http1Buffer = 2 << 10
	// streamWindow is how far a server may send ahead of what we read.
	streamWindow = 256 << 10
)

// A transport serves one version of a Connection's credentials.
type transport struct {
	config *rest.Config
	server *url.URL
	next   http.RoundTripper
	dialer *connrotation.Dialer

	// Guarded by the Connection's mutex.
	inFlight int
	retired  bool
}

func newTransport(config *rest.Config, http1 bool) (*transport, error) {
	if strings.ContainsAny(config.BearerToken, "\r\n") {
		return nil, errors.New("the token has a line break in it; remove that, and keep one token in a tokenFile")
	}
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	t := &transport{config: config, dialer: connrotation.NewDialer(dial)}

	own := rest.CopyConfig(config)
	own.Dial = t.dialer.DialContext
	own.UserAgent = cmp.Or(own.UserAgent, userAgent)
	if http1 {
		own.NextProtos = []string{"http/1.1"}
	}
	if own.Proxy == nil {
		// This is the default, but naming it keeps the transport out of client-go's global cache.
		own.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	if own.Transport == nil {
		own.WrapTransport = clienttransport.Wrappers(useSmallBuffers(http1), own.WrapTransport)
	}
	var err error
	if t.server, _, err = rest.DefaultServerUrlFor(own); err != nil {
		// The error quotes the address, which may hold a password.
		return nil, errors.New("the server address is not a URL or a host:port pair")
	}
	if t.next, err = rest.TransportFor(own); err != nil {
		return nil, err
	}
	if t.next, err = pacePlugin(own, t.next); err != nil {
		return nil, err
	}
	return t, nil
}

// useSmallBuffers shrinks what each of a fleet's connections keeps for good.
func useSmallBuffers(http1 bool) clienttransport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper {
		if inner := innermost(next); inner != nil {
			inner.HTTP2 = &http.HTTP2Config{MaxReadFrameSize: smallestFrame, MaxDecoderHeaderTableSize: headerTable, MaxReceiveBufferPerStream: streamWindow}
			inner.MaxResponseHeaderBytes = maxHeaders
			if http1 {
				inner.MaxIdleConnsPerHost = 1
				inner.ReadBufferSize, inner.WriteBufferSize = http1Buffer, http1Buffer
			}
		}
		return next
	}
}

// innermost returns the transport under client-go's wrappers, or nil if it is of another kind.
func innermost(outer http.RoundTripper) *http.Transport {
	switch layer := outer.(type) {
	case *http.Transport:
		return layer
	case utilnet.RoundTripperWrapper:
		return innermost(layer.WrappedRoundTripper())
	}
	return nil
}

// send keeps to the config's rate limit and timeout, which only a caller of the public packages sets.
func (t *transport) send(req *http.Request, kind replyKind) (*http.Response, error) {
	if limiter := t.config.RateLimiter; limiter != nil {
		if err := limiter.Wait(req.Context()); err != nil {
			return nil, unsentError{err}
		}
	}
	if t.config.Timeout <= 0 || kind == streamedReply {
		return t.roundTrip(req)
	}
	ctx, cancel := context.WithTimeout(req.Context(), t.config.Timeout)
	resp, err := t.roundTrip(req.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	resp.Body = newBody(kind, resp.Body, cancel)
	return resp, nil
}

func (t *transport) roundTrip(req *http.Request) (*http.Response, error) {
	if err := req.Context().Err(); err != nil {
		return nil, noTimeLeft(err)
	}
	var dialled atomic.Bool
	ctx := httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{GetConn: func(string) { dialled.Store(true) }})
	out := req.Clone(ctx)
	out.Host = ""
	out.URL.Scheme, out.URL.Host = t.server.Scheme, t.server.Host
	out.URL.Path, out.URL.RawPath = strings.TrimSuffix(t.server.Path, "/")+req.URL.Path, ""

	send, hasPlugin := t.next.RoundTrip, t.config.ExecProvider != nil || t.config.AuthProvider != nil
	if hasPlugin {
		send = t.sendWithPlugin
	}
	resp, err := send(out)
	// What fails before a dial says nothing about the cluster. A caller's own transport may not tell of its dials.
	switch traced := t.config.Transport == nil && t.config.WrapTransport == nil; {
	case err == nil:
	case hasPlugin && !dialled.Load():
		return nil, credentialError(err)
	case traced && !dialled.Load() && ctx.Err() != nil:
		return nil, noTimeLeft(ctx.Err())
	case traced && !dialled.Load(), cannotDial(err):
		return nil, unsentError{err}
	}
	return resp, err
}

func noTimeLeft(cause error) error { return fmt.Errorf("%w: %w", ErrNoTimeLeft, cause) }

// cannotDial reports whether a dial ended before its first packet: on a malformed address, or for want of a socket.
func cannotDial(err error) bool {
	_, malformed := errors.AsType[*net.AddrError](err)
	call, ok := errors.AsType[*os.SyscallError](err)
	return malformed || ok && call.Syscall == "socket"
}

// unsentError is an [ErrCredential] whose cause may be any part of our own setup.
type unsentError struct{ cause error }

func (e unsentError) Error() string   { return "the request never left this machine: " + e.cause.Error() }
func (e unsentError) Unwrap() []error { return []error{ErrCredential, e.cause} }

// sendWithPlugin returns when the request's context ends, which a credential plugin alone would ignore.
func (t *transport) sendWithPlugin(req *http.Request) (*http.Response, error) {
	type outcome struct {
		resp *http.Response
		err  error
	}
	done := make(chan outcome)
	go func() {
		var o outcome
		if crash := loop.Guard(func() error { o.resp, o.err = t.next.RoundTrip(req); return nil }); crash != nil { //nolint:bodyclose // the caller's, or closed below
			o.err = credentialError(crash)
		}
		select {
		case done <- o:
		case <-req.Context().Done():
			if o.err == nil {
				_ = o.resp.Body.Close()
			}
		}
	}()
	select {
	case o := <-done:
		return o.resp, o.err
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

func credentialError(cause error) error {
	if errors.Is(cause, context.DeadlineExceeded) {
		return fmt.Errorf("%w: the credential plugin did not finish in time", ErrCredential)
	}
	return fmt.Errorf("%w: %w", ErrCredential, cause)
}

// acquire returns the transport for the current credentials, and counts a request on it.
func (l *link) acquire() (*transport, error) {
	config, err := l.source()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil || l.current.config != config {
		l.retire(l.current)
		if l.current, err = newTransport(config, l.http1); err != nil {
			return nil, err
		}
	}
	t := l.current
	t.inFlight++
	if l.closed {
		l.retire(t)
	}
	return t, nil
}

func (l *link) release(t *transport, suspect bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t.inFlight--
	if suspect || t.retired {
		l.retire(t)
	}
}

// retire keeps new requests off t, and closes its sockets once the last one has ended.
func (l *link) retire(t *transport) {
	if t == nil {
		return
	}
	t.retired = true
	if l.current == t {
		l.current = nil
	}
	if t.inFlight == 0 {
		t.dialer.CloseAll()
		utilnet.CloseIdleConnectionsFor(t.next)
	}
}
