package kube

import (
	"encoding/json"

	"github.com/tidwall/gjson"
)

// Field returns the JSON at a path of literal keys, or nil if there is none. It runs on every change to a workload, so
// it neither decodes nor validates: raw must be valid JSON.
func Field(raw json.RawMessage, keys ...string) json.RawMessage {
	value := gjson.ParseBytes(raw)
	for _, key := range keys {
		if !value.IsObject() {
			return nil
		}
		value = value.Get(gjson.Escape(key))
	}
	if !value.Exists() {
		return nil
	}
	return json.RawMessage(value.Raw)
}
