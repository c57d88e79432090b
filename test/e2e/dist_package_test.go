package e2e

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/manual"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

// distMainJob has a binary hold and release a workload and a static pod, from a directory of its own.
// It calls meanwhile during the hold.
func distMainJob(r *hostRig, binary string, meanwhile func()) {
	r.Deployment("web", 3)
	config, address := harness.File(r.t, "blackwatch.yaml", r.config(coreTarget+hostDependents+hostHeldWeb+hostHeldPod)), harness.FreeAddress(r.t)
	d := harness.Command{Path: binary, Args: []string{"run", "--config", config, "--listen", address, "--state-dir", r.stateDir}}.Start(r.t, address)
	coreWaitAllUp(d)
	r.blackOut(d)
	harness.Eventually(r.t, hostAll(r.parked, r.HasReplicas("web", 0)))
	meanwhile()
	r.restore(d)
	harness.Eventually(r.t, hostAll(r.inPlace, r.noRecords, r.released("web", 3)))
	d.Stop()
}

func TestPackageInstallsAndItsBinaryDoesTheMainJob(t *testing.T) {
	need.Programs(t, "dpkg")
	r, dist, root := hostParallel(t), t.TempDir(), t.TempDir()
	// One platform and the flags of `make build`, whose cache this then shares.
	build := strings.Replace(manual.Read(t, "docs/guides/hosts.md").Commands("make dist"), "amd64", runtime.GOARCH, 1)
	hostTool(t, "env", "DIST="+dist, "DISTFLAGS=", "VERSION=v1.2.3-rc1", "sh", "-ec", `cd "$1"; `+build, "sh", harness.RepoPath(t, "."))
	hostTool(t, "sh", "-c", `cd "$1" && sha256sum --check SHA256SUMS && grep blackwatch-image.tar SHA256SUMS`, "sh", dist)

	// With --root, the package's scripts leave this machine's systemd alone.
	harness.Must(t, os.MkdirAll(filepath.Join(root, "var/lib/dpkg"), 0o755))
	dpkg := []string{"--root", root, "--log", os.DevNull, "--force-script-chrootless", "--force-not-root", "--force-bad-path"}
	installed := hostTool(t, "dpkg", append(dpkg, "--install", filepath.Join(dist, "blackwatch_1.2.3~rc1_"+runtime.GOARCH+".deb"))...)
	const guide = "/usr/share/doc/blackwatch/docs/guides/hosts.md"
	coreWantText(t, "the installation's output", installed, guide)
	hostTool(t, "ls", filepath.Join(root, guide), filepath.Join(root, filepath.Dir(guide), "../on-call.md"))
	config, err := os.Stat(filepath.Join(root, "etc/blackwatch/config.yaml"))
	harness.Must(t, err)
	if mode := config.Mode().Perm(); mode != 0o600 {
		t.Errorf("the config has mode %o, so others can read its receivers' tokens", mode)
	}
	for path, shipped := range map[string]string{
		"usr/lib/systemd/system/blackwatch.service":         "blackwatch.service",
		"usr/lib/systemd/system/blackwatch-maxhold.service": "blackwatch-maxhold.service",
		"usr/lib/systemd/system/blackwatch-maxhold.timer":   "blackwatch-maxhold.timer",
		"etc/default/blackwatch":                            "blackwatch.default",
		"etc/blackwatch/config.yaml":                        "config.yaml",
		"usr/share/blackwatch/rbac.yaml":                    "rbac.yaml",
	} {
		if got, err := os.ReadFile(filepath.Join(root, path)); err != nil || string(got) != hostShipped(t, shipped) {
			t.Errorf("the package's %s is not deploy/systemd/%s (%v)", path, shipped, err)
		}
	}

	coreWantText(t, "the timer's state", hostTool(t, "systemctl", "--root", root, "is-enabled", "blackwatch-maxhold.timer"), "enabled")

	binary := filepath.Join(root, "usr/bin/blackwatch")
	program, err := elf.Open(binary)
	harness.Must(t, err)
	defer program.Close()
	if program.Section(".interp") != nil {
		t.Error("the binary is linked dynamically")
	}
	coreWantText(t, "the version", harness.Command{Path: binary, Args: []string{"version"}}.Run(t).Stdout, "v1.2.3-rc1")

	r.stateDir = filepath.Join(root, "var/lib/blackwatch")
	distMainJob(r, binary, func() {
		output, err := exec.CommandContext(t.Context(), "dpkg", append(dpkg, "--remove", "blackwatch")...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), "blackwatch release") {
			t.Errorf("removal during a hold = %v, want a refusal that names the mend:\n%s", err, output)
		}
	})
	hostTool(t, "dpkg", append(dpkg, "--purge", "blackwatch")...)
	if _, err := os.Stat(r.stateDir); !os.IsNotExist(err) {
		t.Errorf("stat of the state directory after a purge = %v, want none", err)
	}
	if links, _ := filepath.Glob(filepath.Join(root, "etc/systemd/system/*/*")); len(links) > 0 {
		t.Errorf("a purge left %q enabled", links)
	}
}

func TestBinaryInstalledFromAFreshCloneDoesTheMainJob(t *testing.T) {
	r, clone, bin := hostParallel(t), t.TempDir(), t.TempDir()
	if _, err := os.Stat(harness.RepoPath(t, ".git")); err != nil {
		t.Skip("the sources are not a git checkout")
	}
	hostTool(t, "git", "clone", "--quiet", harness.RepoPath(t, "."), clone)
	install := manual.Read(t, "docs/getting-started.md").Commands("go install")
	hostTool(t, "env", "GOBIN="+bin, "sh", "-ec", `cd "$1"; `+install, "sh", clone)
	harness.Must(t, os.RemoveAll(clone))
	distMainJob(r, filepath.Join(bin, "blackwatch"), func() {})
}
