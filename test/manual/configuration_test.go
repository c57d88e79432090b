package manual

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const (
	configurationPage = "docs/reference/configuration.md"
	leastConfigs      = "testdata/least.yaml"
)

// sections has the types with a heading of their own. The keys of any other are listed with their parent's, after a dot.
var sections = map[reflect.Type]string{
	reflect.TypeFor[config.Config]():     "Top level",
	reflect.TypeFor[config.Connection](): "Connections",
	reflect.TypeFor[config.Target]():     "Targets",
	reflect.TypeFor[config.Discover]():   "Discovery",
	reflect.TypeFor[config.Timing]():     "Timing",
	reflect.TypeFor[config.Probe]():      "Probes",
	reflect.TypeFor[config.Dependent]():  "Dependents",
	reflect.TypeFor[config.Objects]():    "Objects",
	reflect.TypeFor[config.Selector]():   "Pod selectors",
}

// derivedKeys take their default from other keys, so the page gives it in words.
var derivedKeys = []keyID{{"Probes", "condition"}, {"Dependents", "name"}}

type keyID struct{ section, path string }

func (id keyID) String() string { return fmt.Sprintf("%s (under %q)", id.path, id.section) }

// A key is what the loader was seen to do with one.
type key struct {
	// hasKeys is set for a mapping, or a list of them. With isParent, the page lists those after a dot.
	hasKeys, isParent bool
	written, leftOut  bool
	// needed is set if some config no longer loaded with the key taken out.
	needed bool
	// defaults has each value that it got where it was left out, and whether that is its type's zero.
	defaults map[string]bool
}

// A survey compares a config as it was written with what the loader made of it.
type survey struct {
	t        *testing.T
	document *yaml.Node
	keys     map[keyID]*key
}

func surveyKeys(t *testing.T) map[keyID]*key {
	text, err := os.ReadFile(leastConfigs)
	harness.Must(t, err)
	keys := map[keyID]*key{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		s := survey{t, new(yaml.Node), keys}
		err := decoder.Decode(s.document)
		if errors.Is(err, io.EOF) {
			return keys
		}
		harness.Must(t, err)
		cfg, err := s.load()
		harness.Must(t, err)
		s.visit(s.document.Content[0], reflect.ValueOf(cfg), keyID{})
	}
}

func (s survey) load() (*config.Config, error) {
	text, err := yaml.Marshal(s.document)
	harness.Must(s.t, err)
	return config.Parse(text, leastConfigs)
}

func (s survey) visit(written *yaml.Node, loaded reflect.Value, parent keyID) {
	loaded = reflect.Indirect(loaded)
	if loaded.Kind() == reflect.Slice {
		for i, item := range written.Content {
			s.visit(item, loaded.Index(i), parent)
		}
		return
	}
	if section, ok := sections[loaded.Type()]; ok {
		parent = keyID{section: section}
	}
	for field, value := range loaded.Fields() {
		switch name, option, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case option == "inline":
			s.visit(written, value, parent)
		case name != "-":
			s.visitKey(written, name, value, keyID{parent.section, strings.TrimPrefix(parent.path+"."+name, ".")})
		}
	}
}

func (s survey) visitKey(mapping *yaml.Node, name string, loaded reflect.Value, id keyID) {
	if s.keys[id] == nil {
		inner := loaded.Type()
		if inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		hasKeys := inner.Kind() == reflect.Struct
		s.keys[id] = &key{hasKeys: hasKeys, isParent: hasKeys && sections[inner] == "", defaults: map[string]bool{}}
	}
	k, entries := s.keys[id], mapping.Content
	for i := 0; i < len(entries); i += 2 {
		if entries[i].Value != name {
			continue
		}
		mapping.Content = slices.Concat(entries[:i], entries[i+2:])
		_, err := s.load()
		mapping.Content = entries
		k.written, k.needed = true, k.needed || err != nil
		if k.hasKeys {
			s.visit(entries[i+1], loaded, id)
		}
		return
	}
	k.leftOut = true
	if !k.hasKeys {
		k.addDefault(reflect.Indirect(loaded))
	}
}

func (k *key) addDefault(value reflect.Value) {
	switch value.Kind() {
	case reflect.Invalid:
	case reflect.Slice:
		for _, item := range value.Seq2() {
			k.addDefault(item)
		}
	default:
		k.defaults[Canonical(fmt.Sprint(value))] = value.IsZero()
	}
}

func TestTheReferenceHasEachKeyWithItsDefault(t *testing.T) {
	keys, listed := surveyKeys(t), map[keyID]bool{}
	for _, row := range Read(t, configurationPage).Rows("Key") {
		paths := row.Code("Key")
		for i, path := range paths {
			id := keyID{row.Section, path}
			k := keys[id]
			if k == nil || listed[id] {
				t.Errorf("%s is no key, or is listed twice", id)
				continue
			}
			listed[id] = true
			switch required := row.Cells["Default"] == "Required"; {
			case required && (k.leftOut || !k.needed):
				t.Errorf("%s is called required, but a config loads without it", id)
			case !required && !k.leftOut:
				t.Errorf("%s is not called required; if it can be left out, do so somewhere in %s", id, leastConfigs)
			case !slices.Contains(derivedKeys, id):
				k.wantDefaults(t, id, row.Defaults(i, len(paths)))
			}
		}
	}
	for id, k := range keys {
		if k.hasKeys && !k.written {
			t.Errorf("add %s to %s, so that its own keys are checked", id, leastConfigs)
		}
		if !listed[id] && !k.isParent {
			t.Errorf("%s has no row for %s", configurationPage, id)
		}
	}
}

// wantDefaults lets the page leave out a zero, or give it in words.
func (k *key) wantDefaults(t *testing.T, id keyID, stated []string) {
	t.Helper()
	for _, value := range stated {
		if _, ok := k.defaults[value]; !ok {
			t.Errorf("the page gives %s the default %s, but the loader gives %q", id, value, slices.Sorted(maps.Keys(k.defaults)))
		}
	}
	for value, isZero := range k.defaults {
		if !isZero && !slices.Contains(stated, value) {
			t.Errorf("the loader gives %s the default %s, but the page gives %q", id, value, stated)
		}
	}
}

// namesIn returns the code in the first column of a page's tables, sorted.
func namesIn(page *Page, column string) (names []string) {
	for _, row := range page.Rows(column) {
		names = append(names, row.Code(column)...)
	}
	return slices.Sorted(slices.Values(names))
}

func TestTheReferenceHasEachKindOfProbe(t *testing.T) {
	var kinds []string
	for id, k := range surveyKeys(t) {
		if id.section == "Probes" && k.isParent && !strings.Contains(id.path, ".") {
			kinds = append(kinds, id.path)
		}
	}
	slices.Sort(kinds)
	if got := namesIn(Read(t, configurationPage), "Kind"); !slices.Equal(got, kinds) {
		t.Errorf("the page has the kinds %q, want %q", got, kinds)
	}
}

func TestTheReferenceHasEachDefaultProbe(t *testing.T) {
	cfg, err := config.Parse([]byte(configHeader+"targets: [{name: a, internal: {}, external: {}, defaultProbes: {}}]"), "config.yaml")
	harness.Must(t, err)
	var names []string
	for _, p := range cfg.Targets[0].Probes {
		names = append(names, p.Name)
	}
	slices.Sort(names)
	if got := namesIn(Read(t, configurationPage), "Name"); !slices.Equal(got, names) {
		t.Errorf("the page has the default probes %q, want %q", got, names)
	}
}
