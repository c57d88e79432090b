package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// command runs the binary on this host, with its state directory.
func (r *hostRig) command(verb string, args ...string) harness.Command {
	return harness.Command{Args: append([]string{verb, "--state-dir", r.stateDir}, args...), Env: r.env}
}

// hostWant runs a command, which has to end with this code and say these things.
func hostWant(t *testing.T, command harness.Command, code int, parts ...string) string {
	t.Helper()
	result := command.Run(t)
	if result.Code != code {
		t.Fatalf("%q: exit code %d, want %d\n%s", command.Args, result.Code, code, result.Output())
	}
	coreWantText(t, "the output", result.Output(), parts...)
	return result.Output()
}

func TestReleaseWithOnlyAStateDirectoryBindsARunningDaemon(t *testing.T) {
	r := hostParallel(t).withUnit()
	d := r.run(coreTarget + hostDependents + hostHeldUnit + hostHeldPod)
	hostWant(t, r.command("release"), 0, "Searched: this host", filepath.Dir(r.manifest), "Nothing is held there", "Not searched: any cluster", "--kubeconfig")
	r.blackOut(d)
	held := hostAll(r.parked, r.systemd.Is(hostUnit, "inactive"))
	harness.Eventually(t, held)

	hostWant(t, r.command("release", "--dry-run"), 0, "to undo: static pod "+r.manifest+": held since", "to undo: unit "+hostUnit, "load-balancer")
	harness.Must(t, held())

	hostWant(t, r.command("release"), 0, "done: static pod "+r.manifest+": released; no hold before")
	d.WaitDependent("prod", "unit", "Overridden")
	d.WaitDependent("prod", "pod", "Overridden")
	harness.Consistently(t, coreQuiet, hostAll(r.inPlace, r.systemd.Is(hostUnit, "active")))

	hostWant(t, r.command("release", "--for", "0"), 0)
	harness.Eventually(t, held)
}

func TestNothingDeniesAHoldThatItDidNotLookFor(t *testing.T) {
	r := hostParallel(t)
	r.Deployment("web", 3)
	d := r.run(coreTarget + hostDependents + hostHeldPod + hostHeldWeb)
	r.blackOut(d)
	harness.Eventually(t, hostAll(r.parked, r.HasReplicas("web", 0)))
	d.Kill()
	cluster := []string{"--kubeconfig", r.vars["INTERNAL"], "-n", r.Namespace}

	check := harness.Run(t, append([]string{"check", "--state-dir", r.stateDir}, cluster...)...)
	coreWantText(t, "check", check.Stdout, "on this host: static pod "+r.manifest, "release --state-dir "+r.stateDir, "Searched for holds: ", "Not searched: ", "other hosts")
	check = harness.Run(t, append([]string{"check", "--verbose", "--only", "apiserver"}, cluster...)...)
	coreWantText(t, "check --only", check.Stdout, "Not searched: ", "--only")

	hostWant(t, r.command("release", append(cluster, "--dry-run")...), 0, "to undo: static pod", "to undo: Deployment", "Searched: this host", "Searched: the cluster")
	release := harness.Command{Args: append([]string{"release", "--for", "0"}, cluster...)}
	hostWant(t, release, 0, "released")
	hostWant(t, release, 0, "in the namespaces "+r.Namespace, "Nothing is held there", "Not searched: the units and static pods of any host", "--state-dir", "leave out --namespace")
	harness.Must(t, r.parked())

	hostWant(t, r.command("release", cluster...), 0, "released")
	harness.Must(t, r.inPlace())
}

func TestDaemonThatCannotStartStillEndsItsHolds(t *testing.T) {
	r := hostParallel(t).withUnit()
	// The limit has to outlast a slow machine's way to the kill.
	d := r.run(coreTarget + hostDependents + hostHeldPod + strings.Replace(hostHeldUnit, "scaleDown: {}", "scaleDown: {maxHold: 15s}", 1))
	r.blackOut(d)
	harness.Eventually(t, hostAll(r.parked, r.systemd.Is(hostUnit, "inactive")))
	d.Kill()
	harness.Must(t, os.Truncate(d.ConfigPath, 0))

	run := func(args ...string) harness.Command {
		return r.command("run", append([]string{"--config", d.ConfigPath}, args...)...)
	}
	mend := "blackwatch release --state-dir " + r.stateDir
	hostWant(t, run("--dry-run"), 1, d.ConfigPath, "on this host: unit "+hostUnit, r.manifest, mend)
	hostWant(t, run("--no-such-flag", "--dry-run"), 1, "no-such-flag", r.manifest, mend)
	harness.Eventually(t, func() error {
		hostWant(t, run(), 1, r.manifest, mend) // as systemd starts it again and again
		return r.systemd.Is(hostUnit, "active")()
	})
	harness.Must(t, r.parked())

	hostWant(t, r.command("release", "--config", d.ConfigPath, "--dependent", "unit"), 1, d.ConfigPath, "release --state-dir")
	harness.Must(t, r.parked())
	hostWant(t, r.command("release", "--config", d.ConfigPath), 1, d.ConfigPath, "done: static pod", "Not searched: any cluster")
	harness.Must(t, r.inPlace())
	if output := hostWant(t, run(), 1); strings.Contains(output, mend) {
		t.Errorf("with nothing held, the daemon says:\n%s", output)
	}
}
