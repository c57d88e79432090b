//go:build cluster && linux

package cluster_test

import (
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/manual"
)

// readmeConfig puts the README's config in place of the packaged one.
func readmeConfig(t *testing.T) edit {
	return func(string) string { return manual.Read(t, "README.md").YAML("kind: Config") }
}

func TestFirstConfigOfTheDocsKeepsPodsServing(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	w := startWeb(t)
	d := install(t, w.ControlPlane, readmeConfig(t))

	o := w.cutOff(w.Workers...)
	o.watchUntil(graceOutage)
	d.waitKept(3)
	o.wantSavedByKeeping()

	d.node.Run(manual.Read(t, hostsGuide).Commands("--for 1h"))
	d.waitKept(0)
	o.watchFor(func() error { return w.isServedFrom() })
	harness.Must(t, noKeptTaint(t, w.Cluster))
	if len(o.stopped) > 0 {
		t.Errorf("the controller-manager was stopped after the release: %s", o)
	}
}
