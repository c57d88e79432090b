package admission

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestSampleFitsTheSchema(t *testing.T) {
	for schema, want := range map[string]string{
		`{"type":"integer","minimum":3,"exclusiveMinimum":true}`:              `4`,
		`{"type":"integer","maximum":0}`:                                      `0`,
		`{"type":"string","maxLength":2}`:                                     `"pr"`,
		`{"type":"string","pattern":"^[0-9]+[smh]$"}`:                         `"1s"`,
		`{"type":"string","enum":["a","b"],"default":"b"}`:                    `"b"`,
		`{"x-kubernetes-int-or-string":true}`:                                 `1`,
		`{"type":"array","minItems":2,"items":{"type":"boolean"}}`:            `[false,false]`,
		`{"type":"object","required":["a"],"properties":{"a":{},"other":{}}}`: `{"a":{}}`,
	} {
		if got := sampleObject([]byte(`{"type":"object","properties":{"spec":` + schema + `}}`)); string(got) != `{"spec":`+want+`}` {
			t.Errorf("sample of %s = %s, want a spec of %s", schema, got, want)
		}
	}
}

func TestASchemaCannotAskForAHugeSample(t *testing.T) {
	const level = `{"type":"array","minItems":1000000,"items":`
	for _, leaf := range []string{`{"type":"string","minLength":1000000000}`, `{"default":"` + strings.Repeat("x", 100_000) + `"}`} {
		if got := sampleObject([]byte(level + level + leaf + `}}`)); len(got) > 200_000 || !json.Valid(got) {
			t.Errorf("the sample has %d bytes, or is not JSON", len(got))
		}
	}
}

func TestBuiltInSamplesAreJSON(t *testing.T) {
	for name, sample := range samples {
		if !json.Valid([]byte(sample)) {
			t.Errorf("the sample of %s is not JSON", name)
		}
	}
}
