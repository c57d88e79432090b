package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

// Each spoils the state directory, $0, in a mount namespace that only the command has.
const (
	stateReadOnly = `mount -n --bind "$0" "$0" && mount -n -o remount,bind,ro "$0"`
	stateFull     = `cd "$0" && mount -n -t tmpfs -o size=64k none "$0" && cp -a . "$0" && ! cat /dev/zero >"$0/filler" 2>&-`
)

// spoiled returns a command of the host's that finds its state directory spoiled.
func (r *hostRig) spoiled(spoil string, args ...string) harness.Command {
	r.t.Helper()
	wrapper := []string{"--mount", "--propagation", "private", "sh", "-c", spoil + ` && exec "$@"`, r.stateDir, harness.Binary(r.t)}
	return harness.Command{Path: "unshare", Env: r.env, Args: append(append(wrapper, args...), "--state-dir", r.stateDir)}
}

func TestReleasesGoOnWithAStateDirectoryThatCannotBeWritten(t *testing.T) {
	need.LinuxRoot(t)
	need.Programs(t, "unshare", "mount")
	for fault, spoil := range map[string]string{"read-only file system": stateReadOnly, "no space left": stateFull} {
		// held leaves both subjects held, the outage going on and no daemon running.
		held := func(t *testing.T) (r *hostRig, config string, free func() error) {
			r = hostParallel(t).withUnit()
			d := r.run(coreTarget + hostDependents + hostHeldUnit + hostHeldPod)
			r.blackOut(d)
			d.WaitDependent("prod", "unit", "Held")
			d.WaitDependent("prod", "pod", "Held")
			d.Kill()
			return r, d.ConfigPath, hostAll(r.liveManifest(hostManifestText), r.systemd.Is(hostUnit, "active"))
		}
		start := func(r *hostRig, config string) *harness.Daemon {
			address := harness.FreeAddress(r.t)
			d := r.spoiled(spoil, "run", "--config", config, "--listen", address).Start(r.t, address)
			if spoil == stateReadOnly {
				hostWaitDetails(r.t, d, fault, func(s hostDetails) bool {
					return len(s.Targets) > 0 && strings.Contains(strings.Join(s.Targets[0].CannotAct, "\n"), "state directory "+r.stateDir+" ("+fault)
				})
			}
			return d
		}

		t.Run(fault+", on recovery", func(t *testing.T) {
			r, config, free := held(t)
			d := start(r, config)
			r.balancer.Set(controlplane.Pass)
			harness.Eventually(t, free)
			d.WaitDependent("prod", "unit", "Normal")
			d.WaitDependent("prod", "pod", "Normal")
			if spoil == stateFull {
				return
			}

			r.blackOut(d) // and no unit is held without a record
			d.WaitDependent("prod", "unit", "Failed")
			d.WaitDependent("prod", "pod", "Held")
			harness.Must(t, r.systemd.Is(hostUnit, "active")())
		})
		t.Run(fault+", at maxHold", func(t *testing.T) {
			r, config, free := held(t)
			text, err := os.ReadFile(config)
			harness.Must(t, err)
			harness.ReplaceFile(t, config, strings.ReplaceAll(string(text), "scaleDown: {}", "scaleDown: {maxHold: 1s}"))
			d := start(r, config)
			harness.Eventually(t, free)
			d.WaitDependent("prod", "unit", "Overridden")
			d.WaitDependent("prod", "pod", "Overridden")
		})
		t.Run(fault+", by hand", func(t *testing.T) {
			r, config, free := held(t)
			result := r.spoiled(spoil, "release", "--config", config).Run(t)
			harness.Must(t, free())
			// A read-only directory has no place for the unit's override.
			if lost := spoil == stateReadOnly; (result.Code != 0) != lost || strings.Contains(result.Stderr, "it is back") != lost {
				t.Errorf("exit code %d; want a failure that says so: %t\n%s", result.Code, lost, result.Output())
			}
		})
	}
}

// beside returns a command that finds the state directory as a daemon on a spoiled one does.
func (r *hostRig) beside(d *harness.Daemon, args ...string) harness.Command {
	wrapper := []string{"--mount", "--target", strconv.Itoa(d.PID()), harness.Binary(r.t)}
	return harness.Command{Path: "nsenter", Env: r.env, Args: append(append(wrapper, args...), "--state-dir", r.stateDir)}
}

// launchSpoiled starts a daemon. What it writes to a full directory is gone when it ends.
func (r *hostRig) launchSpoiled(spoil, text string) *harness.Daemon {
	address := harness.FreeAddress(r.t)
	return r.spoiled(spoil, "run", "--config", harness.File(r.t, "blackwatch.yaml", r.config(text)), "--listen", address).Start(r.t, address)
}

// useStateDir has a daemon run on the state directory while it is sound, until it has made room for two records of each subject.
func (r *hostRig) useStateDir(text string, subjects int) {
	d := r.run(text)
	harness.Eventually(r.t, func() error {
		if files, _ := filepath.Glob(filepath.Join(r.stateDir, "reserve", "*")); len(files) != 2*subjects {
			return fmt.Errorf("the reserve is %q", files)
		}
		return nil
	})
	d.Stop()
}

// liveManifest checks the manifest that the kubelet would read, whatever we keep beside it.
func (r *hostRig) liveManifest(want string) func() error {
	return func() error {
		if _, err := os.Stat(filepath.Join(filepath.Dir(r.manifest), ".kcm.yaml.blackwatch-held")); err == nil {
			return errors.New("a manifest is parked")
		}
		got, err := os.ReadFile(r.manifest)
		if err == nil && string(got) != want {
			return fmt.Errorf("the manifest is %q, want %q", got, want)
		}
		return err
	}
}

func TestStaticPodIsHeldWithAStateDirectoryThatCannotBeWritten(t *testing.T) {
	t.Parallel()
	need.LinuxRoot(t)
	need.Programs(t, "unshare", "mount", "nsenter")
	const text = coreTarget + hostDependents + hostHeldPod
	for fault, spoil := range map[string]string{"read-only": stateReadOnly, "full": stateFull} {
		// held leaves the manifest parked by a daemon that can write no record. Only a full directory can be new too,
		// since nothing could lead a search from a read-only one to the test's manifest.
		held := func(t *testing.T, used bool) (*hostRig, *harness.Daemon) {
			r := hostParallel(t)
			harness.Must(t, os.Mkdir(r.stateDir, 0o700))
			if used {
				r.useStateDir(text, 1)
			}
			d := r.launchSpoiled(spoil, text)
			r.blackOut(d)
			d.WaitDependent("prod", "pod", "Held")
			harness.Must(t, r.parked())
			if cannot := hostDetailsOf(t, d.Status()).Targets[0].CannotAct; len(cannot) > 0 {
				t.Errorf("the daemon says that it cannot act: %q", cannot)
			}
			return r, d
		}

		t.Run(fault+" and released by hand", func(t *testing.T) {
			r, d := held(t, spoil == stateReadOnly)
			hostWant(t, r.beside(d, "release"), 0, "done: static pod "+r.manifest+": released")
			d.WaitDependent("prod", "pod", "Overridden")
			harness.Consistently(t, coreQuiet, r.liveManifest(hostManifestText))

			hostWant(t, r.beside(d, "release", "--for", "0"), 0)
			harness.Eventually(t, r.parked)
			r.restore(d)
			harness.Eventually(t, r.inPlace)
		})
		t.Run(fault+" and upgraded meanwhile", func(t *testing.T) {
			r, d := held(t, false)
			d.Kill()
			harness.Must(t, os.Rename(harness.File(t, "new", "second"), r.manifest))
			r.balancer.Set(controlplane.Pass)
			r.launchSpoiled(spoil, text)
			harness.Eventually(t, r.liveManifest("second"))
		})
		t.Run(fault+" and found by the next daemons", func(t *testing.T) {
			r, d := held(t, true)
			parkedBy := time.Now()
			d.Kill()
			d = r.launchSpoiled(spoil, coreTarget)
			d.WaitLog(r.manifest) // as an orphan
			d.Kill()

			d = r.launchSpoiled(spoil, text)
			d.WaitProbe("prod", "load-balancer", "Black")
			d.WaitDependent("prod", "pod", "Held")
			var status struct {
				Targets []struct {
					Dependents []struct{ HeldSince time.Time }
				}
			}
			harness.Must(t, json.Unmarshal(d.Status().Raw, &status))
			if since := status.Targets[0].Dependents[0].HeldSince; since.IsZero() || since.After(parkedBy) {
				t.Errorf("the hold began at %s, want before %s", since, parkedBy)
			}
			d.Kill()

			d = r.launchSpoiled(spoil, strings.Replace(text, "scaleDown: {}", "scaleDown: {maxHold: 1s}", 1))
			d.WaitDependent("prod", "pod", "Overridden")
			harness.Must(t, r.liveManifest(hostManifestText)())
		})
	}
}

func TestUnitIsHeldAndReleasedOnAFullDisk(t *testing.T) {
	need.Programs(t, "unshare", "mount", "nsenter")
	const text = coreTarget + hostDependents + hostHeldUnit
	r := hostParallel(t).withUnit()
	r.useStateDir(text, 1)
	d := r.launchSpoiled(stateFull, text)
	r.blackOut(d)
	d.WaitDependent("prod", "unit", "Held")

	hostWant(t, r.beside(d, "release"), 0, "done: unit "+hostUnit+": released")
	d.WaitDependent("prod", "unit", "Overridden")
	harness.Must(t, r.systemd.Is(hostUnit, "active")())
	if cannot := hostDetailsOf(t, d.Status()).Targets[0].CannotAct; len(cannot) > 0 {
		t.Errorf("the daemon says that it cannot act: %q", cannot)
	}
}
