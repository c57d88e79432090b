package kube

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestFieldFollowsKeysOfObjectsOnly(t *testing.T) {
	const object = ` { "spec" : {"replicas": 0, "paused": null, "image": "a\"b", "ports": [{"port": 1}]}, "text": "{\"a\":1}" }`
	for _, test := range []struct {
		keys []string
		want string // empty for nil
	}{
		{[]string{"spec", "replicas"}, `0`},
		{[]string{"spec", "paused"}, `null`},
		{[]string{"spec", "image"}, `"a\"b"`},
		{[]string{"spec", "ports"}, `[{"port": 1}]`},
		{[]string{"spec", "ports", "0"}, ""},
		{[]string{"spec", "port"}, ""},
		// These would mean more to gjson.
		{[]string{"spec.replicas"}, ""},
		{[]string{"sp*", "replicas"}, ""},
		{[]string{"@this"}, ""},
		{[]string{"text", "a"}, ""},
	} {
		if got := Field([]byte(object), test.keys...); string(got) != test.want || (got == nil) != (test.want == "") {
			t.Errorf("%q is %q, want %q", test.keys, got, test.want)
		}
	}
}

func TestFieldTakesKeysLiterally(t *testing.T) {
	key := rapid.StringOfN(rapid.RuneFrom([]rune(`a0é .*?|#@!:,<&"\/[]{}()`+"\n")), 0, 3, -1)
	rapid.Check(t, func(t *rapid.T) {
		object := rapid.MapOf(key, rapid.Int()).Draw(t, "object")
		raw, err := json.Marshal(object)
		if err != nil {
			t.Fatal(err)
		}
		var want map[string]json.RawMessage
		if err := json.Unmarshal(raw, &want); err != nil {
			t.Fatal(err)
		}
		for _, name := range slices.AppendSeq([]string{key.Draw(t, "another key")}, maps.Keys(object)) {
			if got := Field(raw, name); string(got) != string(want[name]) {
				t.Fatalf("%q of %s is %q, want %q", name, raw, got, want[name])
			}
		}
	})
}
