//go:build cluster && linux

package cluster_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestFirstConfigOfTheDocsKeepsPodsServing(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	config := codeBlock(t, "README.md", "yaml", "kind: Config")
	if other := codeBlock(t, "docs/reference/configuration.md", "yaml", "kind: Config"); other != config {
		t.Errorf("docs/reference/configuration.md begins with another config than the README:\n%s", other)
	}
	w := startWeb(t)
	cp := w.ControlPlane
	cp.WriteFile("/tmp/config.yaml", config)
	cp.WriteFile("/usr/local/bin/blackwatch", readFile(t, released(t, "blackwatch-linux-"+runtime.GOARCH)))
	run, statusAndRelease, _ := strings.Cut(codeBlock(t, "README.md", "sh", "blackwatch run"), " --dry-run")
	process, err := controlplane.StartProcess(cp.Command("chmod +x /usr/local/bin/blackwatch; cd /tmp; " + run + " 2>/var/log/blackwatch.log"))
	harness.Must(t, err)
	defer process.Kill()
	d := &daemon{t: t, node: cp, address: defaultAddress, target: "prod"}
	d.waitAllUp()

	o := w.cutOff(w.Workers...)
	o.watchUntil(graceOutage)
	d.waitKept(3)
	o.wantSavedByKeeping()

	cp.Run("cd /tmp" + statusAndRelease)
	d.waitKept(0)
	o.watchFor(func() error { return w.isServedFrom() })
	harness.Must(t, noKeptTaint(t, w.Cluster))
	if len(o.stopped) > 0 {
		t.Errorf("the controller-manager was stopped after the release: %s", o)
	}
}
