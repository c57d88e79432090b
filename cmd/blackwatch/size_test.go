package main

import (
	"os/exec"
	"strings"
	"testing"
)

// The clientset and its scheme link every API group, which doubles the binary and its resident memory.
func TestTheClientsetIsNotLinked(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for name := range strings.Lines(string(packages)) {
		if strings.HasPrefix(name, "k8s.io/client-go/kubernetes") {
			t.Fatalf("the binary links %s; send requests through internal/kube instead", strings.TrimSpace(name))
		}
	}
}
