package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/restarter"
	"github.com/blackwatch-dev/blackwatch/scaler"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/systemd"
)

const kcm = "kcm.service"

func runningUnit(t *testing.T, section string) (*systemd.Manager, *Host, Subject) {
	t.Helper()
	m := systemd.Start(t)
	t.Setenv("DBUS_SYSTEM_BUS_ADDRESS", m.Address)
	m.Service(kcm, section)
	h := open(t, t.TempDir())
	return m, h, h.Unit(kcm)
}

func heldUnit(t *testing.T, section string) (*systemd.Manager, *Host, Subject) {
	t.Helper()
	m, h, unit := runningUnit(t, section)
	must(t, look(t, unit).Hold(t.Context(), someHold))
	if f := look(t, unit).Facts(); !f.Marked || !f.Down || f.Ready {
		t.Fatalf("facts after Hold = %+v", f)
	}
	m.Wait(kcm, "inactive")
	return m, h, unit
}

// breakable is a service that cannot start while its home has a file called broken.
const breakable = "ExecStartPre=/bin/sh -c 'test ! -e " + systemd.Inside + "/broken'\n" + systemd.Sleeper

func breakUnit(t *testing.T, m *systemd.Manager) (mend func()) {
	t.Helper()
	path := filepath.Join(m.Dir, "broken")
	must(t, os.WriteFile(path, nil, 0o600))
	return func() { must(t, os.Remove(path)) }
}

func TestUnitThatFailsToStartKeepsItsRecord(t *testing.T) {
	m, h, unit := heldUnit(t, breakable)
	mend := breakUnit(t, m)
	wantError(t, look(t, unit).Release(t.Context(), nil), "failed (exit-code)", "journalctl -u kcm.service")
	onlyRecord(t, h)

	mend()
	must(t, look(t, unit).Release(t.Context(), nil))
	m.Wait(kcm, "active")
	wantFiles(t, h.path(recordsDir))
}

func TestUnitThatCrashLoopsAfterItsReleaseKeepsItsRecord(t *testing.T) {
	m, h, unit := heldUnit(t, breakable+"\nRestart=always\nRestartSec=1h")
	breakUnit(t, m)
	wantError(t, look(t, unit).Release(t.Context(), nil), "activating (exit-code)")
	wantError(t, look(t, unit).Forget(t.Context()), "activating (exit-code)")
	onlyRecord(t, h)

	must(t, look(t, unit).Hold(t.Context(), someHold))
	harness.Eventually(t, func() error {
		if f := look(t, unit).Facts(); !f.Stopped {
			return fmt.Errorf("facts after another hold = %+v", f)
		}
		return nil
	})
}

func TestStartLimitKeepsNoUnitDown(t *testing.T) {
	m, _, unit := runningUnit(t, systemd.Sleeper+"\n[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=1")
	hitLimit := func() {
		m.Stop(kcm)
		m.Start(kcm)
		if got := m.Status(kcm).Result; got != "start-limit-hit" {
			t.Fatalf("result = %q, want start-limit-hit", got)
		}
	}
	restart := func() {
		restarted := m.Restarted(kcm)
		must(t, candidate(t, unit).Restart(t.Context()))
		must(t, restarted())
	}
	restart() // at the limit
	hitLimit()
	restart() // beyond it

	must(t, look(t, unit).Hold(t.Context(), someHold))
	hitLimit()
	must(t, look(t, unit).Release(t.Context(), nil))
	m.Wait(kcm, "active")
}

func TestRestartReportsAUnitThatDoesNotComeBack(t *testing.T) {
	m, _, unit := runningUnit(t, breakable)
	breakUnit(t, m)
	wantError(t, candidate(t, unit).Restart(t.Context()), "failed (exit-code)")
}

func TestUnitStoppedByItsOwnerStaysStopped(t *testing.T) {
	for state, section := range map[string]string{
		"inactive": systemd.Sleeper,
		"failed":   systemd.Sleeper + "\nKillSignal=SIGCONT\nTimeoutStopSec=100ms", // wedged: it outlasts the signal
	} {
		t.Run(state, func(t *testing.T) {
			m, _, unit := runningUnit(t, section)
			object, restart := look(t, unit), candidate(t, unit).Restart
			m.Stop(kcm)
			if err := object.Hold(t.Context(), someHold); !errors.Is(err, scaler.ErrChanged) {
				t.Errorf("Hold = %v, want ErrChanged", err)
			}
			wantError(t, restart(t.Context()), "stays stopped")
			must(t, look(t, unit).Release(t.Context(), nil))
			must(t, m.Is(kcm, state)())
		})
	}
	for name, choose := range map[string]func(*systemd.Manager){
		"masked while held":              func(m *systemd.Manager) { m.Mask(kcm) },
		"disabled while held":            func(m *systemd.Manager) { m.Disable(kcm) },
		"started and stopped while held": func(m *systemd.Manager) { m.Start(kcm); m.Stop(kcm) },
		"stopped after a reboot":         func(m *systemd.Manager) { m.PowerOff(); m.Boot(); m.Wait(kcm, "active"); m.Stop(kcm) },
	} {
		t.Run(name, func(t *testing.T) {
			m, h, unit := runningUnit(t, systemd.Sleeper+"\n[Install]\nWantedBy=default.target")
			m.Enable(kcm)
			must(t, look(t, unit).Hold(t.Context(), someHold))
			m.Wait(kcm, "inactive")
			choose(m)
			h.bus.close() // it may not have seen the reboot yet
			must(t, look(t, unit).Release(t.Context(), nil))
			must(t, m.Is(kcm, "inactive")())
			wantFiles(t, h.path(recordsDir))
		})
	}
}

func TestHeldUnitComesBackIfItsOwnerDidNotChooseOtherwise(t *testing.T) {
	for name, meanwhile := range map[string]func(*testing.T, *systemd.Manager, Subject){
		"it was disabled all along": func(*testing.T, *systemd.Manager, Subject) {},
		"it ran and was held again": func(t *testing.T, m *systemd.Manager, unit Subject) {
			m.Start(kcm)
			must(t, look(t, unit).Hold(t.Context(), someHold))
			m.Wait(kcm, "inactive")
		},
		"it ran and crashed": func(_ *testing.T, m *systemd.Manager, _ Subject) {
			m.Start(kcm)
			m.Signal(kcm, syscall.SIGKILL)
			m.Wait(kcm, "failed")
		},
	} {
		t.Run(name, func(t *testing.T) {
			m, _, unit := heldUnit(t, systemd.Sleeper+"\n[Install]\nWantedBy=default.target")
			meanwhile(t, m, unit)
			must(t, look(t, unit).Release(t.Context(), nil))
			must(t, m.Is(kcm, "active")())
		})
	}
}

func TestRefusedStopLeavesNoRecord(t *testing.T) {
	_, h, unit := runningUnit(t, systemd.Sleeper+"\n[Unit]\nRefuseManualStop=yes")
	wantError(t, unit.Check(t.Context()), "RefuseManualStop")
	wantError(t, look(t, unit).Hold(t.Context(), someHold), "stop kcm.service")
	wantFiles(t, h.path(recordsDir))
}

func TestUnitOutlivesItsRecord(t *testing.T) {
	m, h, unit := heldUnit(t, systemd.Sleeper)
	must(t, os.WriteFile(onlyRecord(t, h), []byte("\x00\x00"), 0o600))
	if f := look(t, unit).Facts(); !f.Marked || f.Hold == nil || f.Hold.Until.IsZero() {
		t.Errorf("facts = %+v, want a hold with an end", f)
	}
	must(t, look(t, unit).Release(t.Context(), nil))
	m.Wait(kcm, "active")
	wantFiles(t, h.path(recordsDir))

	// A damaged record of a unit that runs keeps no hold away.
	must(t, os.WriteFile(h.path(recordsDir, key{kindUnit, kcm}.file()), nil, 0o600))
	must(t, look(t, unit).Hold(t.Context(), someHold))
	m.Wait(kcm, "inactive")
}

func TestUnitsThatStopWithAHeldOneComeBackWithIt(t *testing.T) {
	m, h, unit := runningUnit(t, systemd.Sleeper)
	for _, other := range [][2]string{{"near", "Requires=" + kcm}, {"far", "PartOf=near.service"}, {"idle", "Requires=" + kcm}, {"masked", "Requires=" + kcm}} {
		m.Service(other[0]+".service", systemd.Sleeper+"\n[Unit]\n"+other[1])
	}
	m.Stop("idle.service")
	must(t, look(t, unit).Hold(t.Context(), someHold))
	m.Wait("far.service", "inactive")
	m.Wait("masked.service", "inactive")
	m.Mask("masked.service")

	must(t, look(t, unit).Release(t.Context(), nil))
	m.Wait("near.service", "active")
	m.Wait("far.service", "active")
	must(t, errors.Join(m.Is("idle.service", "inactive")(), m.Is("masked.service", "inactive")()))
	wantFiles(t, h.path(recordsDir))
}

func TestStoppedUnitWithADamagedRecordAndNoProofWaitsForRelease(t *testing.T) {
	m, h, unit := runningUnit(t, systemd.Sleeper)
	must(t, look(t, unit).Release(t.Context(), &model.Override{By: model.ByRelease}))
	m.Stop(kcm)
	record := onlyRecord(t, h)
	must(t, os.WriteFile(record, []byte("\x00\x00"), 0o600))
	_, err := unit.Look(t.Context(), queue.Urgent)
	wantError(t, err, record, "blackwatch release")

	must(t, look(t, openShared(t, h.dir).Unit(kcm)).Release(t.Context(), nil))
	m.Wait(kcm, "active")
	must(t, unit.Check(t.Context()))
}

func TestUnknownUnitIsMissing(t *testing.T) {
	_, h, _ := runningUnit(t, systemd.Sleeper)
	objects, err := h.Unit("nope.service").Look(t.Context(), queue.Urgent)
	must(t, err)
	if _, err := h.Unit("nope.service").Candidates(t.Context()); len(objects) != 0 || !errors.Is(err, restarter.ErrMissing) {
		t.Errorf("an unknown unit has %d objects and the error %v", len(objects), err)
	}
}

func TestBusIsDialledAgainAfterItBreaks(t *testing.T) {
	m, _, unit := heldUnit(t, systemd.Sleeper)
	m.PowerOff()
	harness.Eventually(t, func() error {
		if err := unit.Check(t.Context()); !errors.Is(err, syscall.ECONNREFUSED) {
			return fmt.Errorf("Check with no bus = %w, want a refused connection", err)
		}
		return nil
	})
	m.Boot()
	m.Wait(kcm, "active")
	if f := look(t, unit).Facts(); !f.Marked || f.Down {
		t.Errorf("facts after the boot = %+v, want marked and running", f)
	}
}
