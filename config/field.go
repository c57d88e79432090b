package config

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Field holds objects by setting one field, and puts back what was there.
type Field struct {
	Object Objects `yaml:"object"`
	// Path is keys with dots between them. A backslash makes a dot part of a key.
	Path  string     `yaml:"path"`
	Value FieldValue `yaml:"value"`
}

// FieldValue is the JSON of a boolean, a number or a string, such as `true` or `"true"`.
type FieldValue string

// MarshalYAML writes the value itself, and not its JSON in quotes.
func (v FieldValue) MarshalYAML() (any, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(v), &document); err != nil || len(document.Content) == 0 {
		return nil, err
	}
	return document.Content[0], nil
}

// Keys returns the keys that lead to the field.
func (f Field) Keys() []string {
	const literalDot = "\x00"
	keys := strings.Split(strings.ReplaceAll(f.Path, `\.`, literalDot), ".")
	for i, key := range keys {
		keys[i] = strings.ReplaceAll(key, literalDot, ".")
	}
	return keys
}

// fieldValue keeps the type that YAML gives a value, since the field may have any.
func (d *decoder) fieldValue(n *yaml.Node, at key) FieldValue {
	var (
		value any = n.Value
		truth bool
	)
	switch {
	case n.Kind != yaml.ScalarNode:
		d.fail(at, "found %s; write true, false, a number or a string", shape(n))
	case n.Style == 0 && n.Decode(&truth) == nil: // as for kubectl, a bare yes is true
		value = truth
	case n.ShortTag() == "!!int", n.ShortTag() == "!!float":
		_ = n.Decode(&value) // if it cannot be, it stays text
	}
	text, err := json.Marshal(value)
	if err != nil {
		d.fail(at, "%q is not a number that JSON has; put it in quotes to make it a string", clip(n.Value))
	}
	return FieldValue(text)
}

var fieldKey = regexp.MustCompile(`^[\w./-]+$`)

func (c *checker) field(at key, d *Dependent) {
	f, path := d.Field, at.field("path")
	c.objects(at.field("object"), f.Object)
	c.required(at.field("value"), string(f.Value), "the value that holds it, such as true")
	switch fault := FieldPathFault(f.Path); {
	case !c.required(path, f.Path, "the field to set, such as spec.suspend"):
	case fault != "":
		c.fail(path, "%s", fault)
	case f.Keys()[0] == "metadata" && f.Value != "" && f.Value[0] != '"':
		c.fail(at.field("value"), "a label is a string; put the value in quotes")
	}
	c.claimObjects(at, d, f.Object, "."+f.Path)
}

// FieldPathFault says why no hold may set the field at a path, or returns "".
func FieldPathFault(path string) string {
	switch keys := (Field{Path: path}).Keys(); {
	case slices.ContainsFunc(keys, func(key string) bool { return !fieldKey.MatchString(key) }):
		return fmt.Sprintf("%q is not a path of fields; write one such as spec.suspend, with no leading dot and no list in it", clip(path))
	case keys[0] == "metadata" && (len(keys) != 3 || keys[1] != "labels"):
		return `of the metadata only a label can be set, as in metadata.labels.example\.com/paused; an annotation has a dependent of its own`
	case slices.Contains([]string{"status", "apiVersion", "kind"}, keys[0]):
		return keys[0] + " is not for an object's users to set; name a field such as spec.suspend"
	}
	return ""
}
