package main

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTheLinkerDropsUnusedMethods(t *testing.T) {
	if testing.Short() {
		t.Skip("links the binary")
	}
	// The flag prints a line "user -> used" for each symbol that is kept, with its first user.
	link := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w -dumpdep", "-o", filepath.Join(t.TempDir(), "blackwatch"), ".")
	out, err := link.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %.2000s", err, out)
	}
	const mark = " <ReflectMethod>"
	userOf := map[string]string{}
	var culprit string
	for line := range strings.Lines(string(out)) {
		user, used, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		userOf[symbolName(used)] = symbolName(user)
		// Only the first is surely to blame, since the others may have been kept because of it.
		if culprit == "" && strings.Contains(user, mark) {
			culprit = symbolName(user)
		}
	}
	if userOf["main.main"] == "" {
		t.Fatalf("the linker no longer lists symbols as this test expects: %.500s", out)
	}
	if culprit == "" {
		return
	}
	var path []string
	for symbol := culprit; symbol != "" && !slices.Contains(path, symbol); symbol = userOf[symbol] {
		path = append(path, symbol)
	}
	t.Errorf("%s looks up methods by reflection, as text/template and html/template do. The linker then keeps every exported "+
		"method of every type, which adds megabytes to the binary and to each daemon's memory. It is reached from:\n%s",
		culprit, strings.Join(path[1:], "\n"))
}

// symbolName drops the marks that the linker puts after a name.
func symbolName(symbol string) string {
	name, _, _ := strings.Cut(symbol, " <")
	return name
}
