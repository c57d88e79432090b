package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/manual"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

// Helm is real. The binary, run as the chart's ServiceAccount, stands in for the pod. One control plane is both the
// management cluster and its one Cluster.
func TestClusterAPIGuideProtectsAFleet(t *testing.T) {
	t.Parallel()
	need.Programs(t, "helm")
	c := harness.Private(t)
	capiInstall(t, c)
	workers := c.Kubelets(controlplane.KubeletOptions{Count: 3, Period: time.Second, Serve: true})
	admin := c.User(controlplane.Everything())
	r := newCAPIRig(c, admin.Kubeconfig(c.URL), capiInitialized)

	guide, chartGuide := manual.Follow(t, "docs/guides/cluster-api.md"), manual.Read(t, "docs/guides/managed-cluster.md")
	shell := manual.NewShell(t, harness.Binary(t), "KUBECONFIG="+c.Kubeconfig(admin, c.URL), "REGISTRY=localhost", "TARGET="+r.target)
	shell.Run(chartGuide.Commands("blackwatch init"))
	shell.Run(chartGuide.Commands("helm install"))
	shell.Run(chartGuide.Commands("helm upgrade"))

	values, err := os.ReadFile(filepath.Join(shell.Dir, "values.yaml"))
	harness.Must(t, err)
	release := helmRender(t, "blackwatch", string(values))
	account, err := c.ServiceAccount(t.Context(), "blackwatch", "blackwatch")
	harness.Must(t, err)
	d := helmStart(t, c, release, account)
	harness.Eventually(t, func() error {
		return fleetMentions("status", []string{shell.Run("blackwatch status --address " + d.Address)}, guide.Quote("2 of 2 protected"))
	})

	workers.CutOff()
	harness.Eventually(t, r.paused(t, true))
	harness.Eventually(t, r.keeps(t, workers.Names...))

	asInThePod := strings.NewReplacer(
		"kubectl exec --namespace blackwatch deploy/blackwatch -- ", "",
		"/etc/blackwatch/config.yaml", helmLocalConfig(t, c, release, account))
	t.Log(shell.Run(asInThePod.Replace(guide.Commands("blackwatch release"))))
	d.WaitDependent(r.target, "remediation", "Overridden")
	harness.Must(t, errors.Join(r.paused(t, false)(), d.Status().ProbeIs(r.target, "pools", "Black")))
	harness.Eventually(t, r.keeps(t))
	harness.Eventually(t, func() error {
		return fleetMentions("status", []string{shell.Run("blackwatch status --address " + d.Address)}, "To resume")
	})
}
