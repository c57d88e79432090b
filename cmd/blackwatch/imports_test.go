package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	module = "github.com/blackwatch-dev/blackwatch/"
	root   = "../.."
)

// layers has the product's folders. A package may import those of its own layer, and of the layers before it.
var layers = [][]string{
	{"internal/model"},
	{"config", "internal/decide"},
	{"internal/kube", "internal/loop"},
	{"internal/observe", "probe"},
	{"internal/act", "scaler", "restarter"},
	{"internal/show"},
	{"internal/engine"},
	{"internal/cli", "cmd"},
}

// layerOf returns -1 for a path that is in none.
func layerOf(path string) int {
	return slices.IndexFunc(layers, func(folders []string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") })
	})
}

// eachSourceFile visits the Go files under some folders, but for tests.
func eachSourceFile(t *testing.T, folders []string, visit func(path string, file *ast.File)) {
	t.Helper()
	for _, folder := range folders {
		err := filepath.WalkDir(filepath.Join(root, folder), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err == nil {
				visit(strings.TrimPrefix(filepath.ToSlash(path), root+"/"), file)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func importsOf(file *ast.File) (paths []string) {
	for _, spec := range file.Imports {
		path, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
		paths = append(paths, path)
	}
	return paths
}

func TestImportsRunOneWay(t *testing.T) {
	eachSourceFile(t, []string{"cmd", "config", "internal", "probe", "restarter", "scaler"}, func(path string, file *ast.File) {
		if layerOf(path) < 0 {
			t.Errorf("%s is in no layer; docs/architecture.md says where it belongs", path)
		}
		for _, imported := range importsOf(file) {
			if ours, isOurs := strings.CutPrefix(imported, module); isOurs && (layerOf(ours) > layerOf(path) || layerOf(ours) < 0) {
				t.Errorf("%s imports %s, which is in a later layer", path, ours)
			}
		}
	})
}

func TestDecidingNeedsNoClientAndNoClock(t *testing.T) {
	outside := []string{"k8s.io/client-go", "net/http", "os", "context"}
	clock := []string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
	eachSourceFile(t, []string{"internal/decide", "internal/model"}, func(path string, file *ast.File) {
		for _, imported := range importsOf(file) {
			if slices.ContainsFunc(outside, func(prefix string) bool { return strings.HasPrefix(imported+"/", prefix+"/") }) {
				t.Errorf("%s imports %s; take what was read as an argument", path, imported)
			}
		}
		for node := range ast.Preorder(file) {
			selector, ok := node.(*ast.SelectorExpr)
			if !ok {
				continue
			}
			if from, ok := selector.X.(*ast.Ident); ok && from.Name == "time" && slices.Contains(clock, selector.Sel.Name) {
				t.Errorf("%s calls time.%s; take the time as an argument", path, selector.Sel.Name)
			}
		}
	})
}

func TestNoBehaviourTravelsInAContext(t *testing.T) {
	eachSourceFile(t, slices.Concat(layers...), func(path string, file *ast.File) {
		for node := range ast.Preorder(file) {
			selector, ok := node.(*ast.SelectorExpr)
			if !ok {
				continue
			}
			if from, ok := selector.X.(*ast.Ident); ok && from.Name == "context" && selector.Sel.Name == "WithValue" {
				t.Errorf("%s calls context.WithValue; pass an argument, an option or a view of the connection", path)
			}
		}
	})
}
