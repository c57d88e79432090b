// Package systemd gives a test a real systemd of its own, with a D-Bus of its own. It needs Linux with cgroup v2,
// root, unshare, systemd and dbus-daemon. It never talks to the machine's systemd.
package systemd

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

// Inside is where the manager and its units find [Manager.Dir]. They cannot see the machine's /tmp.
const Inside = "/run/test"

// Sleeper is the [Service] section of a unit that runs until it is stopped.
const Sleeper = "ExecStart=/bin/sleep infinity"

//go:embed boot.sh
var bootScript string

// A Manager is a running systemd. It ends with the test, and so does everything that it started.
type Manager struct {
	// Dir is its home, and the parent of each StateDirectory. It outlives a Reboot.
	Dir string
	// Address is its bus, for DBUS_SYSTEM_BUS_ADDRESS.
	Address string

	t       testing.TB
	cgroup  string
	process *controlplane.Process
	conn    *dbus.Conn
}

// Start boots a systemd that has no units but its bus.
func Start(t testing.TB) *Manager {
	t.Helper()
	if testing.Short() {
		t.Skip("test against systemd skipped by -short")
	}
	need.LinuxRoot(t)
	need.Programs(t, "systemctl", "dbus-daemon", "unshare", "mount")
	dir, err := os.MkdirTemp("", "blackwatch-systemd-") // t.TempDir can be too long for a socket
	harness.Must(t, err)
	m := &Manager{Dir: dir, Address: "unix:path=" + filepath.Join(dir, "run", "bus"), t: t}
	t.Cleanup(func() {
		m.PowerOff()
		harness.Must(t, os.RemoveAll(dir))
	})

	daemon, err := exec.LookPath("dbus-daemon")
	harness.Must(t, err)
	m.write("default.target", "[Unit]\nWants=dbus.socket dbus.service\n")
	m.write("basic.target", "[Unit]\n")
	m.write("dbus.socket", "[Unit]\nDefaultDependencies=no\n[Socket]\nListenStream=%t/bus\n")
	m.write("dbus.service", "[Unit]\nDefaultDependencies=no\nRequires=dbus.socket\n[Service]\nExecStart="+
		daemon+" --session --address=systemd: --nofork --nopidfile --systemd-activation\n")
	m.Boot()
	return m
}

// Env is the setting that points the binary at this systemd.
func (m *Manager) Env() []string { return []string{"DBUS_SYSTEM_BUS_ADDRESS=" + m.Address} }

// Boot starts the manager after PowerOff. As on a real boot, the enabled units start and no others.
func (m *Manager) Boot() {
	m.t.Helper()
	run, empty := filepath.Join(m.Dir, "run"), filepath.Join(m.Dir, "empty")
	harness.Must(m.t, errors.Join(os.RemoveAll(run), os.Mkdir(run, 0o700), os.MkdirAll(empty, 0o700)))
	root, err := ownCgroup()
	harness.Must(m.t, err)
	m.cgroup, err = os.MkdirTemp(root, "blackwatch-test-")
	harness.Must(m.t, err)

	// The network stays shared, so that a unit can reach the test's servers on loopback.
	cmd := exec.Command("sh", "-ec", `echo $$ >"$1/cgroup.procs"
exec unshare --mount --pid --cgroup --ipc --uts --fork --kill-child --mount-proc sh -c "$2" sh "$3"`, "sh", m.cgroup, bootScript, m.Dir)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + Inside, "XDG_RUNTIME_DIR=" + Inside + "/run",
		"XDG_CONFIG_HOME=" + Inside, "XDG_STATE_HOME=" + Inside,
		"SYSTEMD_UNIT_PATH=" + Inside + "/units:" + Inside + "/systemd/user", // the second is where Enable links
		"SYSTEMD_GENERATOR_PATH=" + Inside + "/empty", "SYSTEMD_ENVIRONMENT_GENERATOR_PATH=" + Inside + "/empty",
		"DBUS_SYSTEM_BUS_ADDRESS=unix:path=" + Inside + "/run/bus",
	}
	m.process, err = controlplane.StartProcess(cmd)
	harness.Must(m.t, err)
	harness.Eventually(m.t, func() error {
		if !m.process.Running() {
			m.t.Fatalf("systemd ended with code %d:\n%s", m.process.ExitCode(), m.process.Output())
		}
		return m.connect()
	})
}

func (m *Manager) connect() error {
	conn, err := dbus.NewConnection(func() (*godbus.Conn, error) { return godbus.Connect(m.Address) })
	if err != nil {
		return err
	}
	if _, err := conn.ListJobsContext(context.Background()); err != nil { // the manager joins its bus a moment later
		conn.Close()
		return err
	}
	m.conn = conn
	return nil
}

// PowerOff kills the manager and every unit at once.
func (m *Manager) PowerOff() {
	m.t.Helper()
	if m.conn != nil {
		m.conn.Close()
		m.conn = nil
	}
	if m.process != nil {
		m.process.Kill()
	}
	if m.cgroup != "" {
		harness.Eventually(m.t, func() error { return removeCgroup(m.cgroup) })
		m.cgroup = ""
	}
}

// ownCgroup returns the directory of this process's cgroup in the v2 tree.
func ownCgroup() (string, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	_, own, _ := strings.Cut("\n"+string(membership), "\n0::")
	own, _, _ = strings.Cut(own, "\n")
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		if _, err := os.Stat(filepath.Join(mount, own, "cgroup.controllers")); err == nil {
			return filepath.Join(mount, own), nil
		}
	}
	return "", errors.New("cgroup v2 is not mounted under /sys/fs/cgroup")
}

// removeCgroup fails until every process in the tree has ended.
func removeCgroup(root string) error {
	var dirs []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	if err != nil {
		return fmt.Errorf("remove the test's cgroup: %w", err)
	}
	return nil
}
