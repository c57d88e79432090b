package probe

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestEveryFixedReasonHasAConstant(t *testing.T) {
	manual, err := os.ReadFile("../docs/troubleshooting.md")
	if err != nil {
		t.Fatal(err)
	}
	constants, err := os.ReadFile("../internal/model/reasons.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z][A-Za-z]+)` \\|").FindAllStringSubmatch(string(manual), -1) {
		reason := row[1]
		if !strings.Contains(reason, "KIND") && !regexp.MustCompile(`\tReason`+reason+` += "`+reason+`"`).Match(constants) {
			t.Errorf("add Reason%s to internal/model/reasons.go", reason)
		}
	}
}
