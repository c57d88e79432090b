package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var expectation = regexp.MustCompile(`# (error|warning): (.*)$`)

// A line in testdata/bad that ends in "# error: TEXT" or "# warning: TEXT" must get that message, and no line any other.
func TestEveryMistakeIsNamedOnItsLine(t *testing.T) {
	for _, path := range glob(t, "testdata/bad/*.yaml") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			got := map[string][]string{}
			if cfg, err := Load(path); err != nil {
				got["error"] = strings.Split(err.Error(), "\n")
			} else {
				got["warning"] = cfg.Warnings
			}
			for i, line := range strings.Split(readText(t, path), "\n") {
				want := expectation.FindStringSubmatch(line)
				if want == nil {
					continue
				}
				level, place := want[1], fmt.Sprintf("%s:%d: ", path, i+1)
				j := slices.IndexFunc(got[level], func(s string) bool { return strings.HasPrefix(s, place) && strings.Contains(s, want[2]) })
				if j < 0 {
					t.Errorf("%sno %s with %q", place, level, want[2])
					continue
				}
				got[level] = slices.Delete(got[level], j, j+1)
			}
			for _, message := range slices.Concat(got["error"], got["warning"]) {
				t.Errorf("unexpected: %s", message)
			}
		})
	}
}

func aliasBomb(reference string) string {
	text := "x-0: &a0 {a: b}\n"
	for i := 1; i < 40; i++ {
		text += fmt.Sprintf("x-%d: &a%[1]d "+reference+"\n", i, fmt.Sprintf("[*a%d, *a%[1]d, *a%[1]d, *a%[1]d]", i-1))
	}
	return text + "targets: [*a39]\n"
}

func TestFilesThatCannotBeRead(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		line int
		want string
	}{
		"empty":                {"", 1, "is empty"},
		"only comments":        {"# nothing\n---\n", 1, "is empty"},
		"a list":               {"\n- a\n", 2, "found a list"},
		"no header":            {"targets: []\n", 1, "add the line `apiVersion: blackwatch.dev/v1`"},
		"a kubeconfig":         {"apiVersion: v1\nkind: Config\nclusters: []\n", 1, "this is a kubeconfig"},
		"two configs":          {header + "---\n" + header, 4, "a second YAML document"},
		"tabs":                 {header + "targets:\n- name: a\n\tinternal: {}\n", 5, "tab character"},
		"bad indentation":      {header + "targets:\n- name: a\n  internal: {}\n  timeout: 1s\n interval: 1s\n", 7, "wrong indentation"},
		"an open bracket":      {header + "targets:\n- name: a\n  internal: {kubeconfig: a\n  probes: []\n", 5, "expected ',' or '}'"},
		"an open quote":        {header + "targets:\n- name: \"a\n  internal: {}\n", 4, "unexpected end of stream"},
		"a bare @":             {header + "targets:\n- schedule: @daily\n", 4, "cannot start any token"},
		"a Markdown fence":     {"```yaml\n" + header + "```\n", 1, "cannot start any token"},
		"an unknown anchor":    {header + "\ntargets: *all\n\n", 4, "unknown anchor 'all'"},
		"Latin-1":              {header + "# f\xfcr alle\ntargets: []\n", 3, "UTF-8"},
		"too large":            {header + "# " + strings.Repeat("x", maxFileSize), 3, "4 MiB"},
		"an alias explosion":   {aliasBomb("%s"), 10, "nest aliases less deeply"},
		"a merge explosion":    {aliasBomb("{<<: %s}"), 10, "nest aliases less deeply"},
		"an aliased long text": {"x-a: &a " + strings.Repeat("x", 1<<20) + "\ntargets: [" + strings.Repeat("*a, ", 100) + "]", 2, "nest aliases less deeply"},
		"an alias of itself":   {header + "targets: &a [*a]\n", 3, "inside its own anchor"},
		"an empty ConfigMap":   {"kind: ConfigMap\n", 1, "holds no config"},
		"a ConfigMap of keys":  {"kind: ConfigMap\ndata:\n  a.yaml:\n    targets: []\n", 3, "write `a.yaml: |`"},
		"a ConfigMap of two":   {"kind: ConfigMap\ndata:\n  a: 'targets: []'\n  b: 'probes: []'\n", 4, `two configs, "a" and "b"`},
		"a quoted ConfigMap":   {"kind: ConfigMap\ndata:\n  a: \"\\n\\n\\ntargets: [\"\n", 3, "not valid YAML"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Parse([]byte(c.text), "f.yaml")
			if place := fmt.Sprintf("f.yaml:%d: ", c.line); err == nil || !strings.HasPrefix(err.Error(), place) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %s... %s", err, place, c.want)
			}
		})
	}
}

func TestLoadNamesAFileThatIsNotThere(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{dir: "is a directory", filepath.Join(dir, "a.yaml"): "no such file"} {
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("Load(%s) = %v, want %q", path, err, want)
		}
	}
}

func TestErrorsNeverQuoteACredential(t *testing.T) {
	for _, text := range []string{
		"notify: https://a/hunter2",
		"notify: [https://a/hunter2]",
		"notify: [{https://a/hunter2}]",
		"notify: [{webhook https://a/hunter2}]",
		"notify: [{webhook:https://a/hunter2}]",
		"notify: [{webhook: 'https://a/?b', token=hunter2}]",
		"notify: [{webhok: https://a/hunter2}]",
		"notify: [{webhook: a/hunter2}]",
		"notify: [{webhook: 'https://a/{hunter2}'}]",
		"notify: [{webhook: 'https://me:hunter2@a:port'}]",
		"notify: [{webhook: https://a/hunter2, heartbeat: https://a/hunter2}]",
		"management: {server: 'me:hunter2@a', token: hunter2}",
		`management: {kubeconfig: "users:\n- token: hunter2"}`,
		"kind: Secret\nstringData: {password: hunter2}",
	} {
		if _, err := Parse([]byte(text), "f.yaml"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives: %v", text, err)
		}
	}
}

func TestAFloodOfErrorsIsCutShort(t *testing.T) {
	_, err := Parse([]byte(header+"targets:\n"+strings.Repeat("- a\n", 10_000)), "f.yaml")
	if err == nil || strings.Count(err.Error(), "\n") != maxFindings || !strings.HasSuffix(err.Error(), "mend these first") {
		t.Errorf("got %.300v, want %d errors and a note", err, maxFindings)
	}
}

func glob(t testing.TB, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no files match %s: %v", pattern, err)
	}
	return paths
}

func readText(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
