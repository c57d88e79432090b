//go:build !linux

package controlplane

import "os/exec"

// Only Linux can ask for this. Elsewhere a parent that is killed leaves its children.
func dieWithParent(*exec.Cmd) {}
