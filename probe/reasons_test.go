package probe

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// notReasons are the capitalised words in this package that are something else.
var notReasons = strings.Fields("Unknown Up Degraded Black Deployment StatefulSet DaemonSet Date")

func TestTheManualListsExactlyTheReasons(t *testing.T) {
	listed := map[string]bool{}
	for _, reason := range documentedReasons(t) {
		listed[reason] = true
	}

	given := map[string]bool{}
	inspectSource(t, ".", func(n ast.Node) bool { return collectWords(n, given) })
	inspectSource(t, "../internal/model", func(n ast.Node) bool {
		if constant, ok := n.(*ast.ValueSpec); ok && strings.HasPrefix(constant.Names[0].Name, "Reason") {
			ast.Inspect(constant, func(n ast.Node) bool { return collectWords(n, given) })
		}
		return true
	})
	// The engine gives a few results of its own.
	for _, dir := range []string{"../internal/engine/probing"} {
		inspectSource(t, dir, func(n ast.Node) bool {
			if literal, ok := n.(*ast.CompositeLit); ok && literal.Type != nil && types.ExprString(literal.Type) == "probe.Result" {
				ast.Inspect(literal, func(n ast.Node) bool { return collectWords(n, given) })
			}
			return true
		})
	}

	for _, reason := range slices.Sorted(maps.Keys(given)) {
		if !listed[reason] && !slices.Contains(notReasons, reason) {
			t.Errorf("docs/reference/reason-codes.md has no row for %s; add one, or if it is no reason add it to notReasons", reason)
		}
	}
	for reason := range listed {
		if !given[reason] {
			t.Errorf("docs/reference/reason-codes.md lists %s, which no probe gives", reason)
		}
	}
}

func inspectSource(t *testing.T, dir string, visit func(ast.Node) bool) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, visit)
	}
}

var capitalisedWord = regexp.MustCompile(`^[A-Z][A-Za-z]+$`)

// collectWords gathers every string that looks like a reason, wherever it is passed, unless it is only compared.
func collectWords(n ast.Node, words map[string]bool) (descend bool) {
	switch n := n.(type) {
	case *ast.BinaryExpr:
		if n.Op == token.EQL || n.Op == token.NEQ {
			return false
		} else if n.Op != token.ADD {
			return true
		}
	case *ast.BasicLit:
	default:
		return true
	}
	if word := spell(n); capitalisedWord.MatchString(word) && strings.ReplaceAll(word, "KIND", "") != "" {
		words[word] = true
	}
	return false
}

// spell writes out a concatenation, with KIND for each part that varies.
func spell(n ast.Node) string {
	switch n := n.(type) {
	case *ast.BasicLit:
		return strings.Trim(n.Value, `"`)
	case *ast.BinaryExpr:
		return spell(n.X) + spell(n.Y)
	}
	return "KIND"
}
