package admission

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
)

// These bound what a schema can make us build.
const (
	maxSampleValues = 500
	maxSampleLength = 256
)

// schemaNode is one level of an OpenAPI schema. Its children stay encoded, as few of them are ever needed.
type schemaNode struct {
	Type, Format, Pattern          string
	Default, Items                 json.RawMessage
	Enum                           []json.RawMessage
	Required                       []string
	Properties                     map[string]json.RawMessage
	Minimum, Maximum               *float64
	ExclusiveMinimum               bool
	MinLength, MaxLength, MinItems int
}

// sampleObject returns a small object that is likely to fit a custom resource's schema.
func sampleObject(schema json.RawMessage) json.RawMessage {
	budget := maxSampleValues
	return sampleValue(schema, &budget, "spec") // webhooks tend to assume a spec, even an optional one
}

func sampleValue(schema json.RawMessage, budget *int, wanted ...string) json.RawMessage {
	var node schemaNode
	if *budget--; *budget < 0 || json.Unmarshal(schema, &node) != nil {
		return json.RawMessage(`{}`)
	}
	switch {
	case node.Default != nil && len(node.Default) <= maxSampleLength:
		return node.Default
	case len(node.Enum) > 0 && len(node.Enum[0]) <= maxSampleLength:
		return node.Enum[0]
	}
	switch node.Type {
	case "string":
		return encode(node.sampleString())
	case "integer", "number":
		return encode(node.sampleNumber())
	case "boolean":
		return encode(false)
	case "array":
		items := []json.RawMessage{}
		for len(items) < node.MinItems && *budget > 0 {
			items = append(items, sampleValue(node.Items, budget))
		}
		return encode(items)
	case "":
		if bytes.Contains(schema, []byte("x-kubernetes-int-or-string")) {
			return encode(1)
		}
	}
	fields := map[string]json.RawMessage{}
	for _, name := range slices.Concat(node.Required, wanted) {
		if property, ok := node.Properties[name]; ok {
			fields[name] = sampleValue(property, budget)
		}
	}
	return encode(fields)
}

var formatSamples = map[string]string{
	"date-time": "2000-01-01T00:00:00Z", "date": "2000-01-01", "duration": "1s", "byte": "AA==",
	"uri": "https://blackwatch.invalid", "email": "probe@blackwatch.invalid", "uuid": "00000000-0000-4000-8000-000000000000",
	"ipv4": "192.0.2.1", "ipv6": "2001:db8::1", "cidr": "192.0.2.0/24",
}

func (n schemaNode) sampleString() string {
	if sample, ok := formatSamples[n.Format]; ok {
		return sample
	}
	plain := "probe" + strings.Repeat("x", min(max(n.MinLength-len("probe"), 0), maxSampleLength))
	if n.MaxLength > 0 {
		plain = plain[:min(len(plain), n.MaxLength)]
	}
	pattern, err := regexp.Compile(n.Pattern)
	if err != nil {
		return plain
	}
	for _, guess := range []string{plain, "1", "1s", "1Gi", "v1", "1.0.0", "/", "Probe", "blackwatch.invalid", formatSamples["uri"]} {
		if pattern.MatchString(guess) {
			return guess
		}
	}
	return plain
}

func (n schemaNode) sampleNumber() float64 {
	least := math.Ceil(ptr.Deref(n.Minimum, math.Inf(-1)))
	if n.ExclusiveMinimum {
		least++
	}
	return max(least, min(1, ptr.Deref(n.Maximum, 1)))
}

// encode is for values that JSON can always hold.
func encode[T any](value T) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}
