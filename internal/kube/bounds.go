package kube

import (
	"bytes"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A tenant may control what its apiserver sends. These bounds are well above what a real one would.
const (
	maxReply = 16 << 20
	// maxObject is above what etcd will store.
	maxObject = 4 << 20
	// maxParts bounds what an object decodes to: an empty entry takes two bytes to send, and a hundred to hold.
	maxParts = 150_000
	// maxName bounds what is kept of each object.
	maxName = validation.DNS1123SubdomainMaxLength
	// These end a list or a watch that would go on for ever.
	maxItems, maxPages, maxList = 100_000, 1000, 1 << 30
	// maxMessage bounds the text of an error, and maxErrorBody what is read of it: a Status repeats its message in its causes.
	maxMessage, maxErrorBody = 4 << 10, 32 << 10
	maxHeaders               = 256 << 10
)

// checkObject refuses an object that is still encoded, if decoding or keeping it would take too much.
// Of one in JSON it returns the identity.
func checkObject(raw []byte, protobuf bool) (id identity, err error) {
	var parts, name int
	switch {
	case len(raw) > maxObject:
		return id, fmt.Errorf("%w: an object is over %d MiB", ErrReplyTooLarge, maxObject>>20)
	case protobuf:
		name = longestProtobufName(raw)
		if len(raw) > 2*maxParts {
			parts = countProtobufParts(raw, 32)
		}
	default:
		id, err = identify(raw)
		name = max(len(id.Metadata.Name), len(id.Metadata.Namespace), len(id.Metadata.ResourceVersion))
		parts = bytes.Count(raw, []byte(","))
	}
	if parts > maxParts || name > maxName {
		return id, fmt.Errorf("%w: an object has over %d parts, or a name of over %d bytes", ErrReplyTooLarge, maxParts, maxName)
	}
	return id, err
}

// longestProtobufName leaves it to the decoder to refuse what is malformed.
func longestProtobufName(object []byte) (longest int) {
	measure := func(name []byte) error { longest = max(longest, len(name)); return nil }
	_, _ = NameField.Each(object, measure), namespaceField.Each(object, measure)
	return longest
}

// countProtobufParts takes every string for a message, as far as it parses as one.
func countProtobufParts(message []byte, depth int) (parts int) {
	if depth > 0 {
		_ = eachField(message, func(_ protowire.Number, value []byte) error {
			if value != nil {
				parts += 1 + countProtobufParts(value, depth-1)
			}
			return nil
		})
	}
	return parts
}
