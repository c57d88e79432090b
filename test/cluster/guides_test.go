//go:build cluster && linux

package cluster_test

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/cluster"
	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/manual"
)

// The sandbox cannot build, so the guides' builds are skipped here. test/e2e runs their `go install` and `make dist`.

// What the guides promise that `blackwatch status` says.
const (
	saysDryRun    = "cluster is not protected (DryRun)"
	saysProtected = "cluster is protected"
)

func wantOutput(t *testing.T, output string, parts ...string) {
	t.Helper()
	t.Log(output)
	if err := hasAll(output, parts...); err != nil {
		t.Error(err)
	}
}

// waitOutput runs a script again and again, until it prints the text.
func waitOutput(t *testing.T, try func(script string) (string, error), script, text string) {
	t.Helper()
	var output string
	harness.Eventually(t, func() (err error) {
		if output, err = try(script); err != nil {
			return err
		}
		return hasAll(output, text)
	})
	t.Log(output)
}

// followGettingStarted runs the README's first commands, and then that page's. A worker stands in for the reader's machine.
func followGettingStarted(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	machine := c.Workers[0]
	machine.WriteFile("/tmp/kubeconfig", c.ControlPlane.ReadFile("/etc/kubernetes/admin.conf"))
	machine.WriteFile("/usr/local/bin/blackwatch", readFile(t, released(t, "blackwatch-linux-"+runtime.GOARCH)))
	machine.Run("chmod +x /usr/local/bin/blackwatch")
	const terminal = "cd /tmp; export KUBECONFIG=/tmp/kubeconfig\n"

	readme, page := manual.Follow(t, "README.md"), manual.Follow(t, "docs/getting-started.md")
	watchUntilInterrupted := func(script string) {
		t.Helper()
		process, err := controlplane.StartProcess(machine.Command(terminal + script))
		harness.Must(t, err)
		defer func() {
			process.Kill()
			t.Log(process.Output())
		}()
		waitOutput(t, machine.Try, page.Commands("blackwatch status"), page.Quote(saysDryRun))
		pid := machine.PID("blackwatch")
		if pid == 0 {
			t.Fatal("the daemon has ended by itself")
		}
		harness.Must(t, syscall.Kill(pid, syscall.SIGINT))
		if code := process.ExitCode(); code != 0 {
			t.Errorf("the daemon exits with %d on Ctrl-C", code)
		}
	}

	readme.Skip("make test")
	watchUntilInterrupted(strings.TrimPrefix(readme.Commands("blackwatch run"), page.Commands("go install")))

	wantOutput(t, machine.Run(terminal+page.Commands("blackwatch check")), "apiserver", "Up")
	machine.Run(terminal + "rm config.yaml\n" + page.Commands("blackwatch init"))
	wantOutput(t, machine.Run(terminal+page.Commands("blackwatch explain")), "would keep the silent nodes Ready")
	watchUntilInterrupted(page.Commands("blackwatch run"))
}

// adminTerminal is the state in which the first step of the hosts' guide leaves a shell.
func adminTerminal(guide *manual.Page) string {
	return "cd /tmp\n" + regexp.MustCompile(`(?m)^export .*\n`).FindString(guide.Commands("apt install"))
}

// setUpHost follows the hosts' guide, in a cluster with three workers, until the cluster is protected.
func setUpHost(t *testing.T, guide *manual.Page, host *cluster.Node) *daemon {
	t.Helper()
	d, terminal := withPackage(t, host), adminTerminal(guide)
	guide.Skip("make dist")
	host.Run(terminal + guide.Commands("apt install"))
	host.Run(terminal + guide.Commands("kubeadm kubeconfig"))

	host.Run(terminal + guide.Commands("blackwatch init"))
	config := host.ReadFile(packagedConfig)
	wantOutput(t, config, "staticPod:", "load-balancer", "gracePeriod: 50s", "nodeKeepAlive:", "its flags do not change")
	if strings.Contains(config, "admin.conf") {
		t.Error("the daemon would run as the administrator")
	}
	wantOutput(t, host.Run(terminal+guide.Commands("| kubectl apply")), "blackwatch.group.blackwatch created", "pending-work", "nodes are ready",
		guide.Quote("NoDaemon"))
	const explain = "blackwatch explain --config " + packagedConfig
	wantOutput(t, host.Run(explain+"\n"+explain+" --assume kubelets=Black"),
		"0 of 3 silent; a hold needs 2", "only if nodeKeepAlive cannot renew", "for at most 2h")

	waitOutput(t, host.Try, guide.Commands("systemctl enable"), guide.Quote(saysDryRun))
	host.Run(guide.Commands("/etc/default/blackwatch"))
	waitOutput(t, host.Try, guide.Quote("blackwatch status"), guide.Quote(saysProtected))
	d.waitAllUp()
	return d
}

// removeFromHost runs the rest of the hosts' guide.
func removeFromHost(guide *manual.Page, d *daemon) {
	d.t.Helper()
	d.node.Run(guide.Quote("systemctl reload blackwatch"))
	d.t.Log(d.node.Run(guide.Commands("--for 1h") + guide.Commands("release --state-dir")))
	d.t.Log(d.node.Run(adminTerminal(guide) + guide.Commands("| kubectl delete") + guide.Commands("apt purge")))

	if _, err := os.Stat(d.node.Path("/usr/bin/blackwatch")); !os.IsNotExist(err) || d.node.PID("blackwatch") != 0 {
		d.t.Errorf("the program (%v) or its process is left", err)
	}
	wantNoGrantLeft(d.t, d.node.Cluster)
	if leases := d.node.Cluster.Kubectl("get", "leases", "--namespace=kube-system", "--output=name"); strings.Contains(leases, "blackwatch") {
		d.t.Errorf("left behind:\n%s", leases)
	}
}

// checkAsOnCall runs the on-call page's check for a host, in a fresh root shell, while the workers are cut off.
func checkAsOnCall(t *testing.T, host *cluster.Node) {
	t.Helper()
	onHost, _, _ := strings.Cut(manual.Read(t, "docs/on-call.md").Commands("blackwatch check"), "\n")
	output, _ := host.Try(onHost) // it exits with 2 in an outage
	wantOutput(t, output, "Root cause: 3 of 3 nodes", "keeps 3 nodes Ready")
}

func wantNoGrantLeft(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	const kinds = "roles,rolebindings,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
	for name := range strings.Lines(c.Kubectl("get", kinds, "--all-namespaces", "--output=name")) {
		if strings.Contains(name, "blackwatch") {
			t.Errorf("left behind: %s", name)
		}
	}
}

// setUpChart follows the chart's guide until the cluster is protected, and returns the reader's terminal.
func setUpChart(t *testing.T, guide *manual.Page, c *cluster.Cluster) manual.Shell {
	t.Helper()
	const registry = "rig.test"
	shell := manual.NewShell(t, released(t, "blackwatch-linux-"+runtime.GOARCH), "KUBECONFIG="+c.Kubeconfig, "REGISTRY="+registry)

	// There is no registry, so each node is given the image under the name that the guide pushes.
	prepareForChart(t, c)
	pushed := regexp.MustCompile(`"\$REGISTRY/.*"`).FindString(guide.Commands("crane push"))
	for _, n := range c.Nodes() {
		n.Run(fmt.Sprintf("REGISTRY=%s; ctr --namespace k8s.io images tag docker.io/library/blackwatch:0.0.0 %s", registry, pushed))
	}

	shell.Run(guide.Commands("blackwatch init"))
	shell.Run("echo 'service: {openReport: true}' >>values.yaml") // for the test to ask each pod during an outage
	shell.Run(guide.Commands("helm install"))
	waitOutput(t, shell.Try, guide.Commands("blackwatch status"), guide.Quote(saysDryRun))
	shell.Run(guide.Commands("blackwatch validate"))
	shell.Run(guide.Commands("helm upgrade"))
	waitOutput(t, shell.Try, guide.Commands("blackwatch status"), guide.Quote(saysProtected))
	return shell
}

// removeChart runs the rest of the chart's guide.
func removeChart(t *testing.T, guide *manual.Page, shell manual.Shell, c *cluster.Cluster) {
	t.Helper()
	t.Log(shell.Run(guide.Commands("blackwatch release")))
	wantOutput(t, shell.Run(guide.Commands("helm uninstall")), "uninstalled", `lease.coordination.k8s.io "blackwatch-`)
	wantNoGrantLeft(t, c)
}
