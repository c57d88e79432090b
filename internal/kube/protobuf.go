package kube

import (
	"bytes"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// A FieldPath is the numbers that lead from a protobuf message to one of its fields.
type FieldPath []protowire.Number

// Paths that every Kubernetes object shares.
var (
	NameField      = FieldPath{1, 1}
	namespaceField = FieldPath{1, 3}
)

// Field numbers that every Kubernetes list, and the envelope around it, share.
const (
	listMetadataField protowire.Number = 1
	listItemsField    protowire.Number = 2
	envelopeRawField  protowire.Number = 2
)

var errBadProtobuf = errors.New("the reply is malformed protobuf")

// Each calls each with the strings or messages that a message has at the path, without copying them.
func (p FieldPath) Each(message []byte, each func(value []byte) error) error {
	if len(p) == 0 {
		return each(message)
	}
	return eachField(message, func(field protowire.Number, value []byte) error {
		switch {
		case field != p[0]:
			return nil
		case value == nil:
			return errBadProtobuf
		}
		return p[1:].Each(value, each)
	})
}

// eachField walks a message. The value is nil unless the field is a string or a message.
func eachField(message []byte, each func(field protowire.Number, value []byte) error) error {
	for len(message) > 0 {
		field, wireType, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 {
			return errBadProtobuf
		}
		var (
			value     []byte
			valueSize int
		)
		if wireType == protowire.BytesType {
			value, valueSize = protowire.ConsumeBytes(message[tagSize:])
		} else {
			valueSize = protowire.ConsumeFieldValue(field, wireType, message[tagSize:])
		}
		if valueSize < 0 {
			return errBadProtobuf
		}
		if err := each(field, value); err != nil {
			return err
		}
		message = message[tagSize+valueSize:]
	}
	return nil
}

// unmarshalWithout decodes all fields of a message but one. A generated Unmarshal adds to what it has, so it can take them in turn.
func unmarshalWithout(skipped protowire.Number, message []byte, unmarshal func([]byte) error) error {
	for len(message) > 0 {
		field, _, n := protowire.ConsumeField(message)
		if n < 0 {
			return errBadProtobuf
		}
		if field != skipped {
			if err := unmarshal(message[:n]); err != nil {
				return err
			}
		}
		message = message[n:]
	}
	return nil
}

// unwrapProtobuf returns the message inside Kubernetes' protobuf envelope, without copying it.
func unwrapProtobuf(body []byte) (raw []byte, ok bool) {
	envelope, ok := bytes.CutPrefix(body, []byte("k8s\x00"))
	if !ok {
		return nil, false
	}
	err := eachField(envelope, func(field protowire.Number, value []byte) error {
		if value == nil {
			return errBadProtobuf
		} else if field == envelopeRawField {
			raw = value
		}
		return nil
	})
	return raw, err == nil && len(raw) > 0
}
