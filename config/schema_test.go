package config

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	sigsyaml "sigs.k8s.io/yaml"
)

const schemaFile = "../deploy/config.schema.json"

var update = flag.Bool("update", false, "rewrite "+schemaFile)

// jsonSchema describes a clean file. The loader forgives more, such as quoted numbers, and checks more.
type jsonSchema struct {
	Dialect    string                 `json:"$schema,omitempty"`
	Title      string                 `json:"title,omitempty"`
	Type       string                 `json:"type,omitempty"`
	Enum       []string               `json:"enum,omitempty"`
	Pattern    string                 `json:"pattern,omitempty"`
	Minimum    *int                   `json:"minimum,omitempty"`
	Maximum    int                    `json:"maximum,omitempty"`
	Items      *jsonSchema            `json:"items,omitempty"`
	Required   []string               `json:"required,omitempty"`
	OneOf      []jsonSchema           `json:"oneOf,omitempty"`
	Properties map[string]*jsonSchema `json:"properties,omitempty"`
	Patterned  map[string]*jsonSchema `json:"patternProperties,omitempty"`
	Additional *bool                  `json:"additionalProperties,omitempty"`
}

var (
	conditionNames = []string{APIServerAvailable, ControlPlaneHealthy, EveryNodeReady, SystemComponentsHealthy}

	schemaEnums = map[string][]string{
		"Config.apiVersion":        {apiVersion},
		"Config.kind":              {kind},
		"Probe.condition":          append(slices.Clone(conditionNames), NoCondition),
		"Notify.format":            notifyFormats,
		"Probe.in":                 {string(InManagement), string(InTarget)},
		"Dependent.in":             {string(InManagement), string(InTarget)},
		"APIServerProbe.via":       {string(ViaInternal), string(ViaExternal)},
		"NodeLeasesProbe.askNodes": {string(AskByPort), string(AskByProxy), string(AskNever)},
		"TunnelProbe.request":      {string(RequestPortForward), string(RequestLogs)},
		"Restart.when":             {string(WhenRecovered), string(WhenBlack)},
		"Requirement.operator":     {"In", "NotIn", "Exists", "DoesNotExist"},
		"RequiredWorkload.kind":    workloadKinds,
	}
	schemaMaximums = map[string]int{"NodeLeasesProbe.failureFraction": 1, "TunnelProbe.port": 65535}
	// These are always written out, yet may be left out.
	schemaOptional = []string{"ScaleDown.level", "ScaleUp.level", "LeaderElection.name", "WebhookBypass.webhooks"}
	schemaChoices  = map[string][]string{
		"Notify":    {"alertmanager", "webhook", "heartbeat"},
		"Discover":  {"gardener", "clusterAPI", "secrets", "services"},
		"Dependent": {"workload", "pods", "annotation", "field", "systemdUnit", "staticPod"},
		"Objects":   {"name", "selector", "all"},
	}
)

func schemaOf(t reflect.Type) *jsonSchema {
	const duration = `([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))+`
	if t == reflect.TypeFor[time.Duration]() {
		return &jsonSchema{Type: "string", Pattern: `^(0|` + duration + `)$`}
	}
	if t == reflect.TypeFor[HoldLimit]() {
		return &jsonSchema{Type: "string", Pattern: `^(never|` + duration + `)$`}
	}
	if t == reflect.TypeFor[FieldValue]() {
		return &jsonSchema{OneOf: []jsonSchema{{Type: "boolean"}, {Type: "number"}, {Type: "string"}}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.Slice:
		return &jsonSchema{Type: "array", Items: schemaOf(t.Elem())}
	case reflect.Map:
		return &jsonSchema{Type: "object", Patterned: map[string]*jsonSchema{".*": schemaOf(t.Elem())}}
	case reflect.Struct:
		return schemaOfStruct(t)
	case reflect.Int:
		return &jsonSchema{Type: "integer", Minimum: new(0)}
	case reflect.Float64:
		return &jsonSchema{Type: "number", Minimum: new(0)}
	case reflect.Bool:
		return &jsonSchema{Type: "boolean"}
	default:
		return &jsonSchema{Type: "string"}
	}
}

func schemaOfStruct(t reflect.Type) *jsonSchema {
	s := &jsonSchema{Type: "object", Properties: map[string]*jsonSchema{}, Additional: new(false)}
	fields := (&decoder{tag: "yaml"}).fieldsOf(t)
	for _, name := range fields.names {
		field, id := t.FieldByIndex(fields.index[name]), t.Name()+"."+name
		s.Properties[name] = schemaOf(field.Type)
		s.Properties[name].Enum, s.Properties[name].Maximum = schemaEnums[id], schemaMaximums[id]
		if !strings.Contains(field.Tag.Get("yaml"), "omitempty") && !slices.Contains(schemaOptional, id) {
			s.Required = append(s.Required, name)
		}
	}
	oneOf := schemaChoices[t.Name()]
	if t == reflect.TypeFor[Probe]() {
		for _, kind := range (Probe{}).kinds() {
			oneOf = append(oneOf, kind.name)
		}
	}
	for _, name := range oneOf {
		s.OneOf = append(s.OneOf, jsonSchema{Required: []string{name}})
	}
	return s
}

func TestSchemaFollowsTheTypes(t *testing.T) {
	root := schemaOf(reflect.TypeFor[Config]())
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "Blackwatch configuration"
	root.Patterned = map[string]*jsonSchema{"^x-": {}}
	want, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(schemaFile, append(want, '\n'), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readText(t, schemaFile) != string(want)+"\n" {
		t.Errorf("%s is out of date; run: go test ./config -run Schema -update", schemaFile)
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	var schema spec.Schema
	if err := json.Unmarshal([]byte(readText(t, schemaFile)), &schema); err != nil {
		t.Fatal(err)
	}
	host := readText(t, examples+"host.yaml")
	valid := map[string]bool{}
	for _, path := range slices.Concat(glob(t, examples+"*.yaml"), glob(t, "testdata/upstream/*.native.yaml")) {
		if text := readText(t, path); strings.Contains(text, apiVersion) {
			valid[text] = true
		}
	}
	for good, bad := range map[string]string{
		"initialDelay: 30s": "initialDelay: 30", "gracePeriod: 50s": "failureFraction: 60", "when: Black": "when: Red",
		"optional: true": "optionel: true", ", discovery: {}": "", "dependsOn: [kubelets]": "", "level: 1,": "level: -1,",
	} {
		valid[strings.Replace(host, good, bad, 1)] = false
	}
	for text, want := range valid {
		var document map[string]any
		if err := sigsyaml.Unmarshal([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		_, loadErr := Parse([]byte(text), "f.yaml")
		if schemaErr := validate.AgainstSchema(&schema, document, strfmt.Default); (schemaErr == nil) != want || (loadErr == nil) != want {
			t.Errorf("want valid = %v, but the schema says %v and the loader %v, of:\n%s", want, schemaErr, loadErr, text)
		}
	}
}
