//go:build cluster && linux

package cluster_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/cluster"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/manual"
)

const (
	hostsGuide     = "docs/guides/hosts.md"
	packagedConfig = "/etc/blackwatch/config.yaml"
	packagedTarget = "cluster"
	defaultAddress = "127.0.0.1:9643"
)

// released returns the path of the one file of "make dist" that fits the pattern.
func released(t *testing.T, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(os.Getenv("BLACKWATCH_DIST"), pattern))
	if err != nil || len(paths) != 1 {
		t.Fatalf("$BLACKWATCH_DIST has %q for %s (%v): run make test-cluster", paths, pattern, err)
	}
	return paths[0]
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	harness.Must(t, err)
	return string(content)
}

// A daemon is a Blackwatch with one target, as seen from a node.
type daemon struct {
	t       *testing.T
	node    *cluster.Node
	address string
	target  string
}

// withPackage puts the package in /tmp on a control-plane host, and returns the daemon that it will make.
func withPackage(t *testing.T, host *cluster.Node) *daemon {
	t.Helper()
	deb := released(t, "blackwatch_*_"+runtime.GOARCH+".deb")
	host.WriteFile("/tmp/"+filepath.Base(deb), readFile(t, deb))
	return &daemon{t: t, node: host, address: defaultAddress, target: packagedTarget}
}

// installInDryRun follows the guide's "Install with fixed files" on a control-plane host, as far as its dry run.
func installInDryRun(t *testing.T, host *cluster.Node) *daemon {
	t.Helper()
	d, guide := withPackage(t, host), manual.Read(t, hostsGuide)
	d.node.Run("cd /tmp\n" + guide.Commands("apt install") + guide.Commands("kubeadm kubeconfig") +
		guide.Commands("rbac.yaml") + guide.Commands("systemctl enable"))
	return d
}

// An edit changes the packaged config.
type edit func(config string) string

// holdOnly takes nodeKeepAlive out, so that the controller-manager is stopped for any outage of the kubelets.
func holdOnly(config string) string {
	return regexp.MustCompile(`(?m)^  nodeKeepAlive:.*\n(    .*\n)*`).ReplaceAllString(config, "")
}

// install is installInDryRun, and then lets the daemon act.
func install(t *testing.T, host *cluster.Node, edits ...edit) *daemon {
	t.Helper()
	d := installInDryRun(t, host)
	for _, edit := range edits {
		d.node.WriteFile(packagedConfig, edit(d.node.ReadFile(packagedConfig)))
	}
	d.leaveDryRun()
	return d
}

func (d *daemon) leaveDryRun() {
	d.t.Helper()
	d.node.Run(manual.Read(d.t, hostsGuide).Commands("/etc/default/blackwatch"))
	d.waitAllUp()
}

func (d *daemon) tryStatus() (harness.Status, error) {
	body, err := d.node.Get("http://" + d.address + "/status")
	if err != nil {
		return harness.Status{}, err
	}
	return harness.ParseStatus(body)
}

func (d *daemon) wait(check func(harness.Status) error) (status harness.Status) {
	d.t.Helper()
	harness.Eventually(d.t, func() (err error) {
		if status, err = d.tryStatus(); err != nil {
			return err
		}
		return check(status)
	})
	return status
}

func (d *daemon) status() harness.Status {
	d.t.Helper()
	return d.wait(func(harness.Status) error { return nil })
}

func (d *daemon) waitProbe(name, state string) harness.Probe {
	d.t.Helper()
	return d.wait(func(s harness.Status) error { return s.ProbeIs(d.target, name, state) }).Target(d.target).Probe(name)
}

// waitDependent waits for a state whose message has all of the parts.
func (d *daemon) waitDependent(name, state string, parts ...string) {
	d.t.Helper()
	d.wait(func(s harness.Status) error {
		if err := s.DependentIs(d.target, name, state); err != nil {
			return err
		}
		return hasAll(s.Target(d.target).Dependent(name).Message, parts...)
	})
}

func (d *daemon) waitAllUp() {
	d.t.Helper()
	d.wait(func(s harness.Status) error {
		probes := s.Target(d.target).Probes
		if len(probes) == 0 {
			return fmt.Errorf("target %s has no probes", d.target)
		}
		for _, probe := range probes {
			if err := s.ProbeIs(d.target, probe.Name, "Up"); err != nil {
				return err
			}
		}
		return nil
	})
}

// details has the parts of /status that harness.Status leaves out.
type details struct {
	Leader   bool
	Warnings []string
	Targets  []struct {
		Actions            []action
		NodeKeepAlive      struct{ Kept int }
		Protected          bool
		UnprotectedBecause []struct{ Reason, Message string }
	}
}

type action struct{ Dependent, Action, Outcome, Message string }

func (d *daemon) details() (parsed details) {
	d.t.Helper()
	harness.Must(d.t, json.Unmarshal(d.status().Raw, &parsed))
	return parsed
}

// waitKept waits until the daemon says that so many nodes are kept Ready.
func (d *daemon) waitKept(nodes int) {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		if kept := d.details().Targets[0].NodeKeepAlive.Kept; kept != nodes {
			return fmt.Errorf("the daemon on %s says that %d nodes are kept, want %d", d.node.Name, kept, nodes)
		}
		return nil
	})
}

func (d *daemon) waitProtected() {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		if target := d.details().Targets[0]; !target.Protected {
			return fmt.Errorf("the daemon on %s would not protect: %v", d.node.Name, target.UnprotectedBecause)
		}
		return nil
	})
}

// done lists the actions that the daemon says it has carried out.
func (d *daemon) done() (actions []action) {
	d.t.Helper()
	for _, target := range d.details().Targets {
		actions = append(actions, slices.DeleteFunc(target.Actions, func(a action) bool { return a.Outcome != "done" })...)
	}
	return actions
}

func hasAll(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q lacks %q", text, part)
		}
	}
	return nil
}
