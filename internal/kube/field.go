package kube

import (
	"encoding/json"

	"github.com/tidwall/gjson"
)

// Field returns the JSON under some keys, or nil. It decodes nothing, since it is asked several times of every change
// to every workload of a fleet.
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
