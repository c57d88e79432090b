package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const (
	pageSize = 500

	acceptProtobuf = runtime.ContentTypeProtobuf + ", " + runtime.ContentTypeJSON
	acceptMetadata = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, " +
		runtime.ContentTypeJSON + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, " + runtime.ContentTypeJSON
)

var errBadList = errors.New("the reply is not a list")

// pages recycles the buffers of lists, which would be a third of all that the daemon allocates.
var pages = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A pageBuffer is taken from the pool only once there is something to read: a fleet's lists can all be waiting at once.
type pageBuffer struct{ buffer *bytes.Buffer }

func (p *pageBuffer) read(body io.Reader) ([]byte, error) {
	if p.buffer == nil {
		p.buffer = pages.Get().(*bytes.Buffer)
	}
	p.buffer.Reset()
	_, err := p.buffer.ReadFrom(body)
	return p.buffer.Bytes(), err
}

func (p *pageBuffer) release() {
	if p.buffer != nil {
		pages.Put(p.buffer)
	}
}

// Query selects objects of one resource.
type Query struct {
	Resource  Resource
	Namespace string // all if empty
	Labels    string
	Fields    string
	Name      string // stands in for Fields
	// PageSize is 500 if zero. Lower it for kinds whose objects are large.
	PageSize int
	// FirstPage ends the list after one page, however large the cluster is.
	FirstPage bool
}

func (q Query) values() url.Values {
	values := url.Values{}
	if q.Labels != "" {
		values.Set("labelSelector", q.Labels)
	}
	if q.Name != "" {
		q.Fields = fields.OneTermEqualSelector(metav1.ObjectNameField, q.Name).String()
	}
	if q.Fields != "" {
		values.Set("fieldSelector", q.Fields)
	}
	return values
}

// Listed describes a finished list.
type Listed struct {
	// First is the reply to the first page, without its body. The whole list is a snapshot of that moment.
	First           Reply
	ResourceVersion string
}

// At returns the time of the list by the apiserver's clock, which also stamps managedFields.
func (l Listed) At() time.Time { return cmp.Or(l.First.Date(), l.First.Received) }

// List reads consistently, a page at a time, and calls each with one object at a time decoded from JSON into a T.
func List[T any](ctx context.Context, c *Connection, q Query, each func(*T)) (Listed, error) {
	return c.list(ctx, q, "", func(raw []byte, _ bool) error {
		var item T
		if err := json.Unmarshal(raw, &item); err != nil {
			return err
		}
		each(&item)
		return nil
	})
}

// builtInType is a pointer to an API type with a protobuf encoding.
type builtInType[T any] interface {
	*T
	Unmarshal([]byte) error
}

// ListBuiltIn is like List for a type from k8s.io/api, which travels as protobuf at a fraction of the cost.
func ListBuiltIn[T any, P builtInType[T]](ctx context.Context, c *Connection, q Query, each func(*T)) (Listed, error) {
	return c.list(ctx, q, acceptProtobuf, decodeBuiltIn[T, P](each))
}

// ListMetadata is like List, but the apiserver sends only the objects' metadata.
func ListMetadata(ctx context.Context, c *Connection, q Query, each func(*metav1.PartialObjectMetadata)) (Listed, error) {
	return c.list(ctx, q, acceptMetadata, decodeBuiltIn(each))
}

func decodeBuiltIn[T any, P builtInType[T]](each func(*T)) func([]byte, bool) error {
	return func(raw []byte, protobuf bool) (err error) {
		var item T
		if protobuf {
			err = P(&item).Unmarshal(raw)
		} else {
			err = json.Unmarshal(raw, &item)
		}
		if err == nil {
			each(&item)
		}
		return err
	}
}

func (c *Connection) list(ctx context.Context, q Query, accept string, each func(raw []byte, protobuf bool) error) (Listed, error) {
	values := q.values()
	if q.PageSize == 0 {
		q.PageSize = pageSize
	}

	items, size := 0, 0
	bounded := func(raw []byte, protobuf bool) error {
		if items, size = items+1, size+len(raw); items > maxItems || size > maxList {
			return fmt.Errorf("%w: over %d objects, or %d MiB in all", ErrReplyTooLarge, maxItems, maxList>>20)
		}
		if _, err := checkObject(raw, protobuf); errors.Is(err, ErrReplyTooLarge) { // any other is for each to judge
			return err
		}
		return each(raw, protobuf)
	}
	var (
		listed Listed
		page   pageBuffer
	)
	defer page.release()
	for range maxPages {
		values.Set("limit", strconv.Itoa(q.PageSize))
		reply, err := c.do(ctx, Request{Path: q.Resource.Path(q.Namespace), Query: values, Accept: accept}, page.read)
		if errors.Is(err, ErrReplyTooLarge) && q.PageSize > 1 {
			// A few large objects of one tenant must not hide everyone's.
			q.PageSize = max(q.PageSize/8, 1)
			continue
		}
		if err != nil {
			return listed, err
		}
		meta, err := splitList(reply.Body, bounded)
		if err != nil {
			return listed, fmt.Errorf("decode %s: %w", q.Resource, err)
		}
		if !values.Has("continue") {
			reply.Body = nil
			listed = Listed{First: reply, ResourceVersion: meta.ResourceVersion}
		}
		if meta.Continue == "" || q.FirstPage {
			return listed, nil
		}
		values.Set("continue", meta.Continue)
	}
	return listed, fmt.Errorf("%w: over %d pages", ErrReplyTooLarge, maxPages)
}

// splitList hands over a list's items still encoded, so that only one is ever decoded at a time.
func splitList(body []byte, each func(raw []byte, protobuf bool) error) (metav1.ListMeta, error) {
	if raw, ok := unwrapProtobuf(body); ok {
		return splitProtobufList(raw, each)
	}
	var (
		meta    metav1.ListMeta
		isList  bool
		decoder = json.NewDecoder(bytes.NewReader(body))
	)
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return meta, errBadList
	}
	for decoder.More() {
		var value json.RawMessage
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "items" && isList:
			err = errBadList
		case key == "items":
			isList, err = true, splitJSONItems(decoder, each)
		default:
			if err = decoder.Decode(&value); err == nil && key == "metadata" {
				err = utiljson.Unmarshal(value, &meta)
			}
		}
		if err != nil {
			return meta, err
		}
	}
	// Without this, a proxy's "{}" would read as a cluster with no nodes.
	if _, err := decoder.Token(); err != nil || !isList || len(bytes.TrimRight(body[decoder.InputOffset():], " \t\r\n")) > 0 {
		return meta, errBadList
	}
	return meta, nil
}

func splitJSONItems(decoder *json.Decoder, each func([]byte, bool) error) error {
	open, err := decoder.Token()
	if err != nil || open == nil {
		return err
	}
	if open != json.Delim('[') {
		return errBadList
	}
	for decoder.More() {
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		if err := each(item, false); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

func splitProtobufList(list []byte, each func([]byte, bool) error) (metav1.ListMeta, error) {
	var meta metav1.ListMeta
	err := eachField(list, func(field protowire.Number, value []byte) error {
		switch {
		case value == nil:
			return errBadList
		case field == listMetadataField:
			return meta.Unmarshal(value)
		case field == listItemsField:
			return each(value, true)
		}
		return nil
	})
	return meta, err
}
