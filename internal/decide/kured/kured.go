// Package kured knows when taking the lock of the Kubernetes Reboot Daemon by hand stops its reboots.
package kured

import (
	"encoding/json"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model/podspec"
)

// Lock is the annotation on its DaemonSet that nodes take in turns.
const Lock = "weave.works/kured-node-lock"

// WhyLockMustNotBeTaken says why a hold must leave the lock alone just now, or returns "".
func WhyLockMustNotBeTaken(taken bool, daemonSetJSON []byte) string {
	var daemonSet appsv1.DaemonSet
	_ = json.Unmarshal(daemonSetJSON, &daemonSet) // one that was not read whole has no flags to go by
	for _, container := range daemonSet.Spec.Template.Spec.Containers {
		concurrency, _ := setting(container, "concurrency")
		if count, _ := strconv.Atoi(concurrency); count > 1 {
			return "kured " + tooConcurrent(count)
		}
	}
	if taken {
		// The node could not give it up while ours stood in its place, and would not try again.
		return "kured's lock is taken, and is never replaced"
	}
	return ""
}

func tooConcurrent(count int) string {
	return "has a --concurrency of " + strconv.Itoa(count) + ", and above 1 a lock taken by hand stops nothing"
}

// WhyLockIsNoHold says why taking the usual lock on this DaemonSet would not stop its reboots, or returns "".
// A lock elsewhere is not followed, or whoever wrote the flags would choose what we write to.
func WhyLockIsNoHold(namespace, name string, container corev1.Container) string {
	concurrency, known := setting(container, "concurrency")
	count, err := strconv.Atoi(concurrency)
	switch {
	case !known || concurrency != "" && err != nil:
		return "may set --concurrency in a way that cannot be read here, and above 1 a lock taken by hand stops nothing"
	case count > 1:
		return tooConcurrent(count)
	}
	for _, usual := range []struct{ flag, value string }{{"ds-namespace", namespace}, {"ds-name", name}, {"lock-annotation", Lock}} {
		if value, known := setting(container, usual.flag); known && value != "" && value != usual.value {
			return "keeps its lock elsewhere, by --" + usual.flag
		}
	}
	return ""
}

// setting returns what a flag is given, on the command line or else as KURED_FLAG in the environment.
func setting(c corev1.Container, name string) (value string, known bool) {
	value = podspec.Flag(name, c)
	known = value != "" || len(c.EnvFrom) == 0
	if value == "" {
		for _, variable := range c.Env {
			if variable.Name == "KURED_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")) {
				value, known = variable.Value, variable.ValueFrom == nil
			}
		}
	}
	return value, known && !strings.Contains(value, "$")
}
