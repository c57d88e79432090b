package starter

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/internal/host"
)

const kuredLock = "weave.works/kured-node-lock"

// whyKuredsLockIsNoHold says why taking the usual lock on this DaemonSet would not stop its reboots, or returns "".
// A lock elsewhere is not followed, or whoever wrote the flags would choose what we write to.
func whyKuredsLockIsNoHold(i install) string {
	concurrency, known := kuredSetting(i.container, "concurrency")
	count, err := strconv.Atoi(concurrency)
	switch {
	case !known || concurrency != "" && err != nil:
		return "may set --concurrency in a way that cannot be read here, and above 1 a lock taken by hand stops nothing"
	case count > 1:
		return "has a --concurrency of " + strconv.Itoa(count) + ", and above 1 a lock taken by hand stops nothing"
	}
	for _, usual := range []struct{ flag, value string }{{"ds-namespace", i.namespace}, {"ds-name", i.name}, {"lock-annotation", kuredLock}} {
		if value, known := kuredSetting(i.container, usual.flag); known && value != "" && value != usual.value {
			return "keeps its lock elsewhere, by --" + usual.flag
		}
	}
	return ""
}

// kuredSetting returns what a flag is given, on the command line or else as KURED_FLAG in the environment.
func kuredSetting(c corev1.Container, name string) (value string, known bool) {
	value = host.Flag(name, c)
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
