package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/systemd"
)

func TestUnitsAndStaticPodsAreHeldAndComeBackAsTheyWere(t *testing.T) {
	r := hostParallel(t).withUnit()
	r.systemd.Service("stopped.service", systemd.Sleeper)
	r.systemd.Stop("stopped.service")
	harness.Must(t, os.Chmod(r.manifest, 0o640))
	harness.Must(t, os.Chown(r.manifest, 1234, 5678))
	d := r.run(coreTarget + hostDependents + hostHeldUnit + hostHeldPod + `
  - {name: stopped, systemdUnit: stopped.service, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}}
  - {name: absent, systemdUnit: absent.service, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}}`)

	r.blackOut(d)
	d.WaitDependent("prod", "unit", "Held")
	d.WaitDependent("prod", "pod", "Held")
	d.WaitDependent("prod", "absent", "Missing")
	harness.Must(t, hostAll(r.parked, r.systemd.Is(hostUnit, "inactive"))())

	second := harness.Run(t, "run", "--config", d.ConfigPath, "--listen", harness.FreeAddress(t), "--state-dir", r.stateDir)
	if second.Code == 0 {
		t.Error("a second daemon on the state directory exited with 0")
	}
	coreWantText(t, "its error", second.Output(), r.stateDir, "another daemon")

	r.restore(d)
	harness.Eventually(t, hostAll(r.inPlace, r.systemd.Is(hostUnit, "active"), r.noRecords))
	d.WaitDependent("prod", "unit", "Normal")
	harness.Must(t, r.systemd.Is("stopped.service", "inactive")())
	info, err := os.Stat(r.manifest)
	harness.Must(t, err)
	if owner := info.Sys().(*syscall.Stat_t); info.Mode() != 0o640 || owner.Uid != 1234 || owner.Gid != 5678 {
		t.Errorf("the manifest has mode %s and owner %d:%d, want -rw-r----- and 1234:5678", info.Mode(), owner.Uid, owner.Gid)
	}
}

func TestRebootInMidHoldEndsInTheRightState(t *testing.T) {
	r := hostParallel(t).withUnit()
	d := r.run(coreTarget + hostDependents + hostHeldUnit + hostHeldPod)
	held := hostAll(r.parked, r.systemd.Is(hostUnit, "inactive"))
	powerOff := func() {
		d.Kill()
		r.systemd.PowerOff()
		r.systemd.Boot()
		r.systemd.Wait(hostUnit, "active")
	}
	r.blackOut(d)
	harness.Eventually(t, held)

	powerOff() // and the outage goes on
	d.Restart()
	harness.Eventually(t, held)

	powerOff() // and the outage ends meanwhile
	untouched := r.systemd.Untouched(hostUnit)
	r.balancer.Set(controlplane.Pass)
	d.Restart()
	harness.Eventually(t, hostAll(r.inPlace, r.noRecords))
	harness.Must(t, untouched())
}

func TestUnitThatWillNotStartIsReportedAndTriedAgain(t *testing.T) {
	r := hostParallel(t).withUnit()
	d := r.run(coreTarget + hostDependents + hostHeldUnit)
	r.blackOut(d)
	d.WaitDependent("prod", "unit", "Held")

	const limit = "[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=1\n[Service]\n"
	r.systemd.Install(hostUnit, limit+"ExecStartPre=/bin/false\n"+systemd.Sleeper)
	r.restore(d)
	coreWantText(t, "the message", d.WaitDependent("prod", "unit", "Failed").Message, "exit-code", hostUnit)

	r.systemd.Install(hostUnit, limit+systemd.Sleeper)
	r.systemd.Wait(hostUnit, "active")
	d.WaitDependent("prod", "unit", "Normal")
}

func TestManifestFromAnUpgradeIsNeverOverwritten(t *testing.T) {
	r := hostParallel(t)
	d := r.run(coreTarget + hostDependents + hostHeldPod)
	r.blackOut(d)
	harness.Eventually(t, r.parked)

	upgrade := func(text string) { harness.Must(t, os.Rename(harness.File(t, "new", text), r.manifest)) }
	upgrade("second")
	harness.Eventually(t, func() error { return hostOnlyFile(r.manifest, ".kcm.yaml.blackwatch-held", "second") })

	d.Stop()
	upgrade("third")
	r.balancer.Set(controlplane.Pass)
	d.Restart()
	harness.Eventually(t, hostAll(r.noRecords, func() error { return hostOnlyFile(r.manifest, "kcm.yaml", "third") }))
	if kept, err := filepath.Glob(filepath.Join(r.stateDir, "superseded", "*")); err != nil || len(kept) != 2 {
		t.Errorf("superseded manifests = %q (%v), want two", kept, err)
	}
}

func TestDamagedRecordIsNamedAndLosesNoManifest(t *testing.T) {
	r := hostParallel(t)
	d := r.run(coreTarget + hostDependents + hostHeldPod)
	r.blackOut(d)
	d.WaitDependent("prod", "pod", "Held")
	d.Kill()

	record := r.records()[0]
	harness.Must(t, os.Truncate(record, 20))
	r.balancer.Set(controlplane.Pass)
	d.Restart()
	d.WaitLog(record, "damaged")
	harness.Eventually(t, hostAll(r.inPlace, r.noRecords))
}

func TestReleaseFreesHostSubjectsBesideADaemon(t *testing.T) {
	r := hostParallel(t).withUnit()
	d := r.run(coreTarget + hostDependents + hostHeldUnit + hostHeldPod)
	r.blackOut(d)
	d.WaitDependent("prod", "unit", "Held")
	d.WaitDependent("prod", "pod", "Held")

	r.release(d, "--for", "1h")
	free := hostAll(r.inPlace, r.systemd.Untouched(hostUnit))
	d.WaitDependent("prod", "unit", "Overridden")
	d.Restart()
	d.WaitProbe("prod", "load-balancer", "Black")
	d.WaitDependent("prod", "pod", "Overridden")
	harness.Consistently(t, coreQuiet, free)

	d.Stop()
	r.release(d, "--for", "0")
	harness.Must(t, hostAll(free, r.noRecords)())
}

func TestReleaseFindsAHostHoldThatNoConfigCovers(t *testing.T) {
	r := hostParallel(t)
	d := r.run(coreTarget + hostDependents + hostHeldPod)
	r.blackOut(d)
	harness.Eventually(t, r.parked)
	d.Stop()

	d = r.launch(coreTarget)
	d.WaitStatus(func(s harness.Status) error {
		if !strings.Contains(string(s.Raw), r.manifest) {
			return fmt.Errorf("the status does not name %s:\n%s", r.manifest, s.Raw)
		}
		return nil
	})
	r.release(d, "--for", "0")
	harness.Must(t, hostAll(r.inPlace, r.noRecords)())
}

func TestDryRunLeavesTheHostAlone(t *testing.T) {
	r := hostParallel(t).withUnit()
	untouched := hostAll(r.inPlace, r.systemd.Untouched(hostUnit))
	d := r.run(coreTarget+hostDependents+hostHeldUnit+hostHeldPod+`
  - {name: restarted, systemdUnit: kcm.service, dependsOn: [load-balancer], restart: {when: Recovered}}`, "--dry-run")
	r.blackOut(d)
	d.WaitLog("would", hostUnit)
	d.WaitLog("would", r.manifest)
	r.restore(d)
	d.WaitLog("would", "restart")
	harness.Must(t, untouched())
	if _, err := os.Stat(r.stateDir); !os.IsNotExist(err) {
		t.Errorf("stat of the state directory = %v, want none", err)
	}
}

func TestStatusSaysWhyAHostSubjectCannotBeHeld(t *testing.T) {
	r := hostParallel(t)
	d := r.run(coreTarget + hostDependents + hostHeldUnit + hostHeldPod) // with no bus
	hostWaitDetails(t, d, "the fault", func(s hostDetails) bool {
		return strings.Contains(strings.Join(s.Targets[0].CannotAct, "\n"), "D-Bus")
	})
	r.blackOut(d)
	d.WaitDependent("prod", "unit", "Failed")
	harness.Eventually(t, r.parked)

	for _, args := range [][]string{{"run", "--listen", harness.FreeAddress(t)}, {"release"}} {
		if result := harness.Run(t, append(args, "--config", d.ConfigPath)...); result.Code == 0 || !strings.Contains(result.Stderr, "--state-dir") {
			t.Errorf("%s with no state directory: exit code %d, want a refusal that names the flag\n%s", args[0], result.Code, result.Output())
		}
	}
}

func TestHostActsWhileNoAPIWriteGetsThrough(t *testing.T) {
	r := hostParallel(t)
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if request.Method == http.MethodGet {
			apiserver.ServeHTTP(w, request)
			return
		}
		http.Error(w, "no writes", http.StatusInternalServerError)
	})
	d := r.run("leaderElection: {namespace: $NS, name: blackwatch}" + coreTarget + hostDependents + hostHeldPod)
	r.blackOut(d)
	harness.Eventually(t, r.parked)
	r.restore(d)
	harness.Eventually(t, r.inPlace)
	if hostDetailsOf(t, d.Status()).Leader {
		t.Error("the daemon leads without a Lease")
	}
}
