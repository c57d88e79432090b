package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/watch"
)

var errBadEvent = errors.New("the reply is not a watch event")

type watchEvent struct {
	kind   watch.EventType
	object json.RawMessage
}

// An eventReader reads a watch, and no more of an event than one of its type may take.
type eventReader struct {
	allowance *io.LimitedReader
	decoder   *json.Decoder
}

func newEventReader(stream io.Reader) eventReader {
	allowance := &io.LimitedReader{R: stream}
	return eventReader{allowance, json.NewDecoder(allowance)}
}

// next returns io.EOF at the end of the watch.
func (r eventReader) next() (watchEvent, error) {
	r.allowance.N = maxErrorBody
	event, err := r.decode()
	if err != nil && r.allowance.N == 0 {
		return event, fmt.Errorf("%w: an event of type %.20q goes on for too long", ErrReplyTooLarge, event.kind)
	}
	return event, err
}

// decode goes field by field, since the type comes before the object.
func (r eventReader) decode() (event watchEvent, err error) {
	if opening, err := r.decoder.Token(); err != nil {
		return event, err
	} else if opening != json.Delim('{') {
		return event, errBadEvent
	}
	for r.decoder.More() {
		key, err := r.decoder.Token()
		switch {
		case err != nil:
		case key == "type":
			err = r.decoder.Decode(&event.kind)
		case key == "object" && event.object == nil:
			if event.kind != watch.Error {
				r.allowance.N += maxObject
			}
			err = r.decoder.Decode(&event.object)
		default:
			err = r.decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return event, err
		}
	}
	_, err = r.decoder.Token()
	return event, err
}
