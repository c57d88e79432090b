// Package podspec reads how a pod's program is configured.
package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Flag returns the last value that the containers' command lines give a flag, or "".
func Flag(name string, containers ...corev1.Container) (value string) {
	for _, c := range containers {
		// Some run it through a shell, with the whole line in one argument.
		words := strings.Fields(strings.Join(slices.Concat(c.Command, c.Args), " "))
		for i, word := range words {
			if given, ok := strings.CutPrefix(word, "--"+name+"="); ok {
				value = given
			} else if word == "--"+name && i+1 < len(words) {
				value = words[i+1]
			}
		}
	}
	return strings.Trim(value, `"'`)
}
