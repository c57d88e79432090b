package host

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/restarter"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

const (
	oldManifest = "kind: Pod\r\n# old \xff"
	newManifest = "kind: Pod\n# new\n"
)

func writeManifest(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kcm.yaml")
	must(t, os.WriteFile(path, []byte(oldManifest), 0o600))
	return path
}

// wantManifest requires the manifest to be in place, and alone in its directory.
func wantManifest(t *testing.T, path, want string) {
	t.Helper()
	wantFiles(t, filepath.Dir(path), "kcm.yaml")
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Fatalf("manifest = %q (%v), want %q", got, err, want)
	}
}

func wantSuperseded(t *testing.T, h *Host) {
	t.Helper()
	paths, err := filepath.Glob(h.path("superseded", "kcm.yaml.*"))
	if err != nil || len(paths) != 1 {
		t.Fatalf("superseded = %q (%v), want one", paths, err)
	}
	if got, err := os.ReadFile(paths[0]); err != nil || string(got) != oldManifest {
		t.Fatalf("superseded manifest = %q (%v), want %q", got, err, oldManifest)
	}
}

func heldPod(t *testing.T) (*Host, Subject, string) {
	t.Helper()
	h, path := open(t, t.TempDir()), writeManifest(t)
	pod := h.StaticPod(path)
	must(t, look(t, pod).Hold(t.Context(), someHold))
	wantFiles(t, filepath.Dir(path), ".kcm.yaml.blackwatch-held")
	return h, pod, path
}

func TestManifestComesBackAsTheSameFile(t *testing.T) {
	h, path := open(t, t.TempDir()), writeManifest(t)
	before, err := os.Stat(path)
	must(t, err)
	pod := h.StaticPod(path)
	must(t, look(t, pod).Hold(t.Context(), someHold))
	if f := look(t, pod).Facts(); !f.Marked || !f.Down || f.Ready || *f.Hold != someHold {
		t.Errorf("facts while held = %+v", f)
	}
	if c := candidate(t, pod); c.Refusal == "" || !errors.Is(c.Restart(t.Context()), errHeld) {
		t.Error("a held pod can be restarted")
	}

	must(t, look(t, pod).Release(t.Context(), nil))
	wantManifest(t, path, oldManifest)
	wantFiles(t, h.path(recordsDir))
	if after, err := os.Stat(path); err != nil || !os.SameFile(before, after) {
		t.Errorf("the manifest is another file now (%v)", err)
	}
}

func TestUpgradeDuringAHoldIsNeverOverwritten(t *testing.T) {
	for name, holdAgain := range map[string]bool{"released": false, "held again": true} {
		t.Run(name, func(t *testing.T) {
			h, pod, path := heldPod(t)
			stale := look(t, pod)
			must(t, os.WriteFile(path, []byte(newManifest), 0o600))
			if err := stale.Release(t.Context(), nil); !errors.Is(err, scaler.ErrChanged) {
				t.Fatalf("release of what was read before the upgrade = %v, want ErrChanged", err)
			}
			if holdAgain {
				must(t, look(t, pod).Hold(t.Context(), someHold))
				wantFiles(t, filepath.Dir(path), ".kcm.yaml.blackwatch-held")
			}
			must(t, look(t, pod).Release(t.Context(), nil))
			wantManifest(t, path, newManifest)
			wantSuperseded(t, h)
		})
	}
}

func TestForgetEndsTheMarkOrFails(t *testing.T) {
	h, pod, path := heldPod(t)
	wantError(t, look(t, pod).Forget(t.Context()), "parked")
	must(t, os.WriteFile(path, []byte(newManifest), 0o600))
	must(t, look(t, pod).Forget(t.Context()))
	wantManifest(t, path, newManifest)
	wantFiles(t, h.path(recordsDir))
	wantSuperseded(t, h)
}

func TestMoveNeverReplaces(t *testing.T) {
	from := writeManifest(t)
	to := from + ".other"
	must(t, os.WriteFile(to, []byte(newManifest), 0o600))
	if err := moveFile(from, to); !errors.Is(err, os.ErrExist) {
		t.Errorf("moveFile = %v, want ErrExist", err)
	}
}

func TestManifestOutlivesItsRecord(t *testing.T) {
	for name, content := range map[string]string{"empty": "", "cut short": `{"version": 1, "ho`, "no version": "{}", "wrong type": `{"version": 1, "hold": 7}`} {
		t.Run(name, func(t *testing.T) {
			h, pod, path := heldPod(t)
			record := onlyRecord(t, h)
			must(t, os.WriteFile(record, []byte(content), 0o600))
			wantError(t, h.Recover(t.Context()), record, "damaged")
			if f := look(t, pod).Facts(); f.Hold == nil || !f.RecordLost || time.Since(f.Hold.Since) > time.Hour || f.Hold.Until.Sub(f.Hold.Since) != 2*time.Hour {
				t.Errorf("facts = %+v with hold %+v, want one that began with the rename and has the default limit", f, f.Hold)
			}
			must(t, look(t, pod).Release(t.Context(), nil))
			wantManifest(t, path, oldManifest)
			must(t, pod.Check(t.Context()))
		})
	}
	t.Run("no state directory", func(t *testing.T) {
		_, _, path := heldPod(t)
		must(t, look(t, openShared(t, "").StaticPod(path)).Release(t.Context(), nil))
		wantManifest(t, path, oldManifest)
	})
}

func TestRecordOfALaterReleaseIsLeftAlone(t *testing.T) {
	h, pod, _ := heldPod(t)
	must(t, os.WriteFile(onlyRecord(t, h), []byte(`{"version": 2, "hold": []}`), 0o600))
	_, err := pod.Look(t.Context(), queue.Urgent)
	wantError(t, err, "version 2")
}

func TestOverrideFromAnotherProcessStopsAHoldInFlight(t *testing.T) {
	h, path := open(t, t.TempDir()), writeManifest(t)
	stale := look(t, h.StaticPod(path))
	override := model.Override{By: "release", Until: noon}
	must(t, look(t, openShared(t, h.dir).StaticPod(path)).Release(t.Context(), &override))
	if err := stale.Hold(t.Context(), someHold); !errors.Is(err, scaler.ErrChanged) {
		t.Fatalf("Hold = %v, want ErrChanged", err)
	}
	if got := look(t, h.StaticPod(path)).Facts().Override; got == nil || *got != override {
		t.Errorf("override = %+v, want %+v", got, override)
	}
	must(t, look(t, h.StaticPod(path)).Forget(t.Context()))
	wantFiles(t, h.path(recordsDir))
}

func TestNothingIsParkedWithoutAStateDirectory(t *testing.T) {
	h, path := open(t, ""), writeManifest(t)
	wantError(t, look(t, h.StaticPod(path)).Hold(t.Context(), someHold), "--state-dir")
	wantError(t, candidate(t, h.StaticPod(path)).Restart(t.Context()), "--state-dir")
	wantManifest(t, path, oldManifest)
}

func TestManifestIsHeldFoundAndReleasedThoughNoRecordCanBeWritten(t *testing.T) {
	h, path := open(t, t.TempDir()), writeManifest(t)
	must(t, os.MkdirAll(h.path(recordsDir, key{kindStaticPod, path}.file()+".tmp"), 0o700))
	pod := h.StaticPod(path)
	wantError(t, candidate(t, pod).Restart(t.Context()), "write its record")
	must(t, look(t, pod).Hold(t.Context(), someHold))

	held, err := openShared(t, h.dir).Held()
	if err != nil || len(held) != 1 {
		t.Fatalf("Held = %v, %v", held, err)
	}
	override := model.Override{By: model.ByRelease, Until: noon}
	must(t, look(t, held[0]).Release(t.Context(), &override))
	if f := look(t, pod).Facts(); f.Down || f.Override == nil || *f.Override != override {
		t.Errorf("the daemon's facts = %+v, want the override", f)
	}
	must(t, look(t, pod).Release(t.Context(), &override))

	must(t, look(t, held[0]).Release(t.Context(), nil))
	wantManifest(t, path, oldManifest)
	if f := look(t, pod).Facts(); f.Marked || f.Override != nil {
		t.Errorf("the daemon's facts = %+v, want no trace", f)
	}
}

func TestWhatIsNotAManifest(t *testing.T) {
	h, dir := open(t, t.TempDir()), t.TempDir()
	_, err := h.StaticPod(dir).Look(t.Context(), queue.Urgent)
	wantError(t, err, "not a file")

	absent := h.StaticPod(filepath.Join(dir, "absent.yaml"))
	objects, err := absent.Look(t.Context(), queue.Urgent)
	must(t, err)
	if _, err := absent.Candidates(t.Context()); len(objects) != 0 || !errors.Is(err, restarter.ErrMissing) {
		t.Errorf("an absent manifest has %d objects and the error %v", len(objects), err)
	}
}

func TestDuringARestart(t *testing.T) {
	type scene struct {
		host   *Host
		pod    Subject
		path   string
		stop   context.CancelFunc
		finish func()
	}
	for name, meanwhile := range map[string]func(*testing.T, scene){
		"nothing happens": func(t *testing.T, s scene) {
			if f := look(t, s.pod).Facts(); f.Marked || f.Down || f.Ready {
				t.Errorf("facts = %+v, want none", f)
			}
			s.finish()
			wantManifest(t, s.path, oldManifest)
		},
		"the daemon stops": func(t *testing.T, s scene) {
			s.stop()
			synctest.Wait()
			wantManifest(t, s.path, oldManifest)
			s.finish()
		},
		"another daemon starts, as after a crash": func(t *testing.T, s scene) {
			must(t, os.WriteFile(onlyRecord(t, s.host), nil, 0o600))
			wantError(t, openShared(t, s.host.dir).Recover(t.Context()), "damaged")
			wantManifest(t, s.path, oldManifest)
			s.finish()
		},
		"release runs, as after a crash": func(t *testing.T, s scene) {
			held, err := openShared(t, s.host.dir).Held()
			must(t, err)
			must(t, look(t, held[0]).Release(t.Context(), nil))
			wantManifest(t, s.path, oldManifest)
			s.finish()
		},
		"an upgrade writes the manifest": func(t *testing.T, s scene) {
			must(t, os.WriteFile(s.path, []byte(newManifest), 0o600))
			s.finish()
			wantManifest(t, s.path, newManifest)
			wantSuperseded(t, s.host)
		},
		"a hold takes over": func(t *testing.T, s scene) {
			must(t, look(t, s.pod).Hold(t.Context(), someHold))
			s.finish()
			wantFiles(t, filepath.Dir(s.path), ".kcm.yaml.blackwatch-held")
			must(t, look(t, s.pod).Release(t.Context(), nil))
			wantManifest(t, s.path, oldManifest)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h, path := open(t, t.TempDir()), writeManifest(t)
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				restart, done := candidate(t, h.StaticPod(path)).Restart, make(chan error, 1)
				go func() { done <- restart(ctx) }()
				time.Sleep(restartPause - time.Second)
				wantFiles(t, filepath.Dir(path), ".kcm.yaml.blackwatch-restarting")

				meanwhile(t, scene{h, h.StaticPod(path), path, stop, func() { must(t, <-done) }})
				wantFiles(t, h.path(recordsDir))
			})
		})
	}
}
