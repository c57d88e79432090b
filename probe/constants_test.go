package probe

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var reasonPages = []string{"../docs/troubleshooting.md", "../docs/reference/reason-codes.md"}

func readAll(t *testing.T, patterns ...string) (all []byte) {
	t.Helper()
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern) // the patterns are well-formed
		if len(paths) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, text...)
		}
	}
	return all
}

func TestEveryFixedReasonHasAConstant(t *testing.T) {
	manual, constants := readAll(t, reasonPages...), readAll(t, "../internal/model/reasons*.go")
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z][A-Za-z]+)` \\|").FindAllStringSubmatch(string(manual), -1) {
		reason := row[1]
		if !strings.Contains(reason, "KIND") && !regexp.MustCompile(`\tReason`+reason+` += "`+reason+`"`).Match(constants) {
			t.Errorf("add Reason%s to internal/model/reasons.go", reason)
		}
	}
}
