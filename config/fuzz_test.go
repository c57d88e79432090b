package config

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v3"
)

func FuzzNative(f *testing.F)   { fuzzParse(f, false) }
func FuzzUpstream(f *testing.F) { fuzzParse(f, true) }

var placed = regexp.MustCompile(`^/f\.yaml:\d+: |^there may be more`)

// fuzzParse starts from the files of one format. Whatever the bytes, they either get errors that each have a line,
// or give a config that is complete and that survives being written out and read again.
func fuzzParse(f *testing.F, upstream bool) {
	for _, path := range slices.Concat(glob(f, examples+"*.yaml"), glob(f, "testdata/*/*.yaml")) {
		if text := readText(f, path); strings.Contains(text, "blackwatch.dev") != upstream {
			f.Add([]byte(text))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cfg, err := Parse(data, "/f.yaml")
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				if !placed.MatchString(line) || strings.ContainsFunc(line, unicode.IsControl) {
					t.Fatalf("error %q has no line, or has a control character", line)
				}
			}
			return
		}
		written, err := yaml.Marshal(cfg)
		if err != nil {
			t.Fatal(err)
		}
		again, err := Parse(written, "/f.yaml")
		if err != nil {
			t.Fatalf("%v, in:\n%s", err, written)
		}
		warnings := len(cfg.Warnings)
		if err := cfg.Complete(); err != nil || len(cfg.Warnings) != warnings {
			t.Fatalf("Complete gives %v and warnings %q", err, cfg.Warnings)
		}
		if diff := cmp.Diff(cfg, again, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(Config{}, "Warnings")); diff != "" {
			t.Fatalf("writing and reading changes the config:\n%s", diff)
		}
	})
}
