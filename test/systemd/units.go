package systemd

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A Status is what systemd says of a service.
type Status struct {
	ActiveState, Result string
	// ExitStatus from 200 up is systemd's own, and names the step that failed: see systemd.exec(5).
	PID, ExitStatus int
	// Invocation differs for each start.
	Invocation string
}

func (m *Manager) unitPath(name string) string { return filepath.Join(m.Dir, "units", name) }

func (m *Manager) write(name, text string) {
	m.t.Helper()
	harness.Must(m.t, os.MkdirAll(filepath.Dir(m.unitPath(name)), 0o700))
	harness.Must(m.t, os.WriteFile(m.unitPath(name), []byte(text), 0o644))
}

// Install writes a unit file or a drop-in, and makes systemd read it.
func (m *Manager) Install(name, text string) {
	m.t.Helper()
	m.write(name, text)
	harness.Must(m.t, m.conn.ReloadContext(m.t.Context()))
}

// Service installs, enables and starts a service with this [Service] section.
func (m *Manager) Service(name, section string) {
	m.t.Helper()
	m.write("default.target.d/"+name+".conf", "[Unit]\nWants="+name+"\n")
	m.Install(name, "[Service]\n"+section+"\n")
	m.Start(name)
}

// Mask replaces a unit with a link to /dev/null, as systemctl mask does.
func (m *Manager) Mask(name string) {
	m.t.Helper()
	harness.Must(m.t, os.Remove(m.unitPath(name)))
	harness.Must(m.t, os.Symlink(os.DevNull, m.unitPath(name)))
	harness.Must(m.t, m.conn.ReloadContext(m.t.Context()))
}

// Start is systemctl start. It returns how the job ended, such as "done" or "failed".
func (m *Manager) Start(name string) string {
	m.t.Helper()
	return m.job(func(done chan string) (int, error) {
		return m.conn.StartUnitContext(m.t.Context(), name, "replace", done)
	})
}

// Stop is systemctl stop.
func (m *Manager) Stop(name string) string {
	m.t.Helper()
	return m.job(func(done chan string) (int, error) {
		return m.conn.StopUnitContext(m.t.Context(), name, "replace", done)
	})
}

// Reload is systemctl reload.
func (m *Manager) Reload(name string) string {
	m.t.Helper()
	return m.job(func(done chan string) (int, error) {
		return m.conn.ReloadUnitContext(m.t.Context(), name, "replace", done)
	})
}

// Signal is systemctl kill.
func (m *Manager) Signal(name string, signal syscall.Signal) {
	m.t.Helper()
	harness.Must(m.t, m.conn.KillUnitWithTarget(m.t.Context(), name, dbus.Main, int32(signal)))
}

func (m *Manager) job(queue func(done chan string) (int, error)) string {
	m.t.Helper()
	done := make(chan string, 1)
	_, err := queue(done)
	harness.Must(m.t, err)
	select {
	case result := <-done:
		return result
	case <-time.After(harness.Patience):
		m.t.Fatalf("the job did not end within %s", harness.Patience)
		return ""
	}
}

// Status is systemctl show.
func (m *Manager) Status(name string) (s Status) {
	m.t.Helper()
	properties, err := m.conn.GetAllPropertiesContext(m.t.Context(), name)
	harness.Must(m.t, err)
	s.ActiveState, _ = properties["ActiveState"].(string)
	s.Result, _ = properties["Result"].(string)
	exitStatus, _ := properties["ExecMainStatus"].(int32)
	pid, _ := properties["MainPID"].(uint32)
	s.PID, s.ExitStatus, s.Invocation = int(pid), int(exitStatus), fmt.Sprintf("%x", properties["InvocationID"])
	return s
}

// Is returns a check of a unit's ActiveState, for Eventually or Consistently.
func (m *Manager) Is(name, want string) func() error {
	return func() error {
		if s := m.Status(name); s.ActiveState != want {
			return fmt.Errorf("%s is %s (%s), want %s", name, s.ActiveState, s.Result, want)
		}
		return nil
	}
}

// Wait waits until a unit has that ActiveState.
func (m *Manager) Wait(name, want string) {
	m.t.Helper()
	harness.Eventually(m.t, m.Is(name, want))
}

// Untouched returns a check that a unit is still in the run that it is in now.
func (m *Manager) Untouched(name string) func() error {
	m.t.Helper()
	m.Wait(name, "active")
	before := m.Status(name)
	return func() error {
		if now := m.Status(name); now.ActiveState != "active" || now.Invocation != before.Invocation {
			return fmt.Errorf("%s was stopped or restarted: it is %s with process %d, and had %d", name, now.ActiveState, now.PID, before.PID)
		}
		return nil
	}
}

// Restarted returns a check that a unit is active in a later run than the one that it is in now.
func (m *Manager) Restarted(name string) func() error {
	m.t.Helper()
	before := m.Status(name)
	return func() error {
		if now := m.Status(name); now.ActiveState != "active" || now.Invocation == before.Invocation {
			return fmt.Errorf("%s has not been restarted: it is %s with process %d", name, now.ActiveState, now.PID)
		}
		return nil
	}
}
