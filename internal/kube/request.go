package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Request is one call of the apiserver, for when the reply's headers or exact bytes matter.
type Request struct {
	Method      string // GET if empty
	Path        string
	Query       url.Values
	Accept      string // JSON if empty
	ContentType string // JSON if empty
	Body        []byte
}

// Reply is the apiserver's answer, whatever its code.
type Reply struct {
	Code   int
	Header http.Header
	Body   []byte
	// The apiserver handled the request between Sent and Received, by our clock.
	Sent, Received time.Time
}

// Date returns the time of the reply by the apiserver's clock, or zero if it does not say.
func (r Reply) Date() time.Time {
	date, _ := http.ParseTime(r.Header.Get("Date"))
	return date
}

// Do sends one request. A reply outside 2xx comes back together with an error that apierrors understands.
func (c *Connection) Do(ctx context.Context, r Request) (Reply, error) {
	return c.do(ctx, r, io.ReadAll)
}

func (c *Connection) do(ctx context.Context, r Request, read func(io.Reader) ([]byte, error)) (reply Reply, err error) {
	if answer, withheld := c.throttle.withhold(r); withheld {
		return answer.reply, answer.err
	}
	done, err := c.admit(ctx)
	if err != nil {
		return Reply{}, err
	}
	defer func() { done(err) }()
	send := c.once
	if c.attempts > 0 {
		send = c.race
	}
	reply, err = send(ctx, r, read)
	if apierrors.IsForbidden(err) {
		err = c.explainRefusal(ctx, r, err)
	}
	return reply, err
}

func (c *Connection) once(ctx context.Context, r Request, read func(io.Reader) ([]byte, error)) (Reply, error) {
	reply := Reply{Sent: time.Now()}
	resp, err := c.open(ctx, r, boundedReply)
	if err != nil {
		return reply, err
	}
	defer func() { _ = resp.Body.Close() }()
	reply.Code, reply.Header, reply.Received = resp.StatusCode, resp.Header, time.Now()
	if resp.StatusCode/100 != 2 {
		return c.readRefusal(r, reply, resp.Body)
	}
	c.throttle.note(r, attempt{reply: reply})
	reply.Body, err = read(resp.Body)
	return reply, err
}

// readRefusal completes a reply outside 2xx, of whose body it reads only the beginning.
func (c *Connection) readRefusal(r Request, reply Reply, body io.Reader) (Reply, error) {
	reply.Body, _ = io.ReadAll(io.LimitReader(body, maxErrorBody)) // if it breaks off, the code stands
	err := statusError(reply.Code, reply.Header, reply.Body)
	c.throttle.note(r, attempt{reply, err})
	return reply, err
}

// Stream sends one request and returns its body unread and unbounded. The caller closes it.
func (c *Connection) Stream(ctx context.Context, r Request) (io.ReadCloser, error) {
	if answer, withheld := c.throttle.withhold(r); withheld {
		return nil, answer.err
	}
	done, err := c.admit(ctx)
	if err != nil {
		return nil, err
	}
	resp, err := c.open(ctx, r, streamedReply)
	done(nil)
	if err != nil {
		return nil, err
	}
	reply := Reply{Code: resp.StatusCode, Header: resp.Header}
	if resp.StatusCode/100 == 2 {
		c.throttle.note(r, attempt{reply: reply})
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }()
	_, err = c.readRefusal(r, reply, resp.Body)
	return nil, err
}

// open goes around http.Client, which would follow a tenant's redirect with our credentials.
func (c *Connection) open(ctx context.Context, r Request, kind replyKind) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, baseURL, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	req.URL.Path, req.URL.RawQuery = r.Path, r.Query.Encode()
	req.Header.Set("Accept", cmp.Or(r.Accept, runtime.ContentTypeJSON))
	if r.Body != nil {
		req.Header.Set("Content-Type", cmp.Or(r.ContentType, runtime.ContentTypeJSON))
	}
	return c.send(req, kind)
}

// Get reads the object at path into a T.
func Get[T any](ctx context.Context, c *Connection, path string) (T, error) {
	var object T
	reply, err := c.Do(ctx, Request{Path: path})
	if err != nil {
		return object, err
	}
	if err := Decode(reply.Body, &object); err != nil {
		return object, fmt.Errorf("decode %s: %w", path, err)
	}
	return object, nil
}

// Decode reads a stored object from JSON. A proxy's "{}" would otherwise pass for a Lease that nobody holds.
func Decode[T any](body []byte, object *T) error {
	err := json.Unmarshal(body, object)
	if stored, ok := any(object).(metav1.Object); err == nil && ok && stored.GetName() == "" && stored.GetResourceVersion() == "" {
		return errors.New("the reply is not an object")
	}
	return err
}

// Write sends r, with the JSON of body.
func Write[T any](ctx context.Context, c *Connection, r Request, body T) (_ Reply, err error) {
	if r.Body, err = json.Marshal(body); err != nil {
		return Reply{}, err
	}
	return c.Do(ctx, r)
}

// Send posts or puts object, and fills it in from the reply.
func Send[T any](ctx context.Context, c *Connection, r Request, object *T) error {
	reply, err := Write(ctx, c, r, object)
	if err != nil {
		return err
	}
	return json.Unmarshal(reply.Body, object)
}

// Patch returns the Request for a patch. One that includes metadata.resourceVersion conflicts if the object has changed.
func Patch(path string, format types.PatchType) Request {
	return Request{Method: http.MethodPatch, Path: path, ContentType: string(format)}
}

// OutOfSpace reports whether a write was refused because etcd is over its quota, which refuses everyone's.
func OutOfSpace(err error) bool {
	return err != nil && strings.Contains(err.Error(), "etcdserver: mvcc: database space exceeded")
}
