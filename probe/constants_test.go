package probe

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// documentedReasons returns the codes in the first column of the manual's tables.
func documentedReasons(t *testing.T) (reasons []string) {
	firstCell, code := regexp.MustCompile(`(?m)^\|[^|]+`), regexp.MustCompile("`([A-Z][A-Za-z]+)`")
	for _, cell := range firstCell.FindAll(readAll(t, "../docs/reference/reason-codes.md"), -1) {
		for _, match := range code.FindAllSubmatch(cell, -1) {
			reasons = append(reasons, string(match[1]))
		}
	}
	return reasons
}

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
	constants := readAll(t, "../internal/model/reasons*.go")
	for _, reason := range documentedReasons(t) {
		if !strings.Contains(reason, "KIND") && !regexp.MustCompile(`\tReason`+reason+` += "`+reason+`"`).Match(constants) {
			t.Errorf("add Reason%s to internal/model/reasons.go", reason)
		}
	}
}
