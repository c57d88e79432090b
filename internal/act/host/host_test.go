package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/restarter"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

var (
	noon     = time.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)
	someHold = model.Hold{Owner: "cp-1", Cause: "kubelets is Black", Since: noon}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error = %v, want one with %q", err, part)
		}
	}
}

func open(t *testing.T, dir string) *Host {
	t.Helper()
	h, err := Open(dir, false)
	must(t, err)
	t.Cleanup(func() { _ = h.Close() })
	return h
}

func openShared(t *testing.T, dir string) *Host {
	t.Helper()
	h, err := OpenShared(dir)
	must(t, err)
	t.Cleanup(func() { _ = h.Close() })
	return h
}

func look(t *testing.T, s Subject) scaler.Object {
	t.Helper()
	objects, err := s.Look(t.Context(), queue.Urgent)
	must(t, err)
	if len(objects) != 1 {
		t.Fatalf("%s has %d objects, want 1", s, len(objects))
	}
	return objects[0]
}

func candidate(t *testing.T, s Subject) restarter.Candidate {
	t.Helper()
	candidates, err := s.Candidates(t.Context())
	must(t, err)
	return candidates[0]
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s has %q, want %q", dir, got, want)
	}
}

// onlyRecord returns the path of the one record in the state directory.
func onlyRecord(t *testing.T, h *Host) string {
	t.Helper()
	paths, err := filepath.Glob(h.path(recordsDir, "*.json"))
	if err != nil || len(paths) != 1 {
		t.Fatalf("records = %q (%v), want one", paths, err)
	}
	return paths[0]
}

func TestOneDaemonToAStateDirectory(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir)
	_, err := Open(dir, false)
	wantError(t, err, dir, "another daemon")

	dryRun, err := Open(dir, true)
	must(t, err)
	must(t, dryRun.Close())

	must(t, first.Close())
	if again, other := open(t, dir), open(t, t.TempDir()); again.Instance() != first.Instance() || other.Instance() == first.Instance() {
		t.Errorf("instance %s came back as %s, beside %s", first.Instance(), again.Instance(), other.Instance())
	}
}

func TestDryRunCreatesNothing(t *testing.T) {
	dir, manifest := filepath.Join(t.TempDir(), "state"), writeManifest(t)
	h, err := Open(dir, true)
	must(t, err)
	must(t, h.Recover(t.Context()))
	must(t, h.Ledger().Record(t.Context(), "g", noon, time.Hour))
	wantError(t, look(t, h.StaticPod(manifest)).Hold(t.Context(), someHold), "dry run")
	wantManifest(t, manifest, oldManifest)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("stat of the state directory = %v, want none", err)
	}
}

func TestLedgerOutlivesTheProcessAndForgets(t *testing.T) {
	dir := t.TempDir()
	h := open(t, dir)
	must(t, h.Ledger().Record(t.Context(), "gone", noon, time.Minute))
	must(t, h.Ledger().Record(t.Context(), "kept", noon, time.Hour))
	must(t, h.Ledger().Record(t.Context(), "kept", noon.Add(40*time.Minute), time.Hour))
	must(t, h.Ledger().Record(t.Context(), "kept", noon.Add(80*time.Minute), time.Minute))
	must(t, h.Close())

	ledger := open(t, dir).Ledger()
	want := []time.Time{noon.Add(40 * time.Minute), noon.Add(80 * time.Minute)}
	if kept, gone := ledger.Restarts("kept"), ledger.Restarts("gone"); !slices.EqualFunc(kept, want, time.Time.Equal) || len(gone) > 0 {
		t.Errorf("kept = %v and gone = %v, want %v and none", kept, gone, want)
	}
}

func TestALargeLedgerWritesLittleAndLosesNothing(t *testing.T) {
	const groups = 6 * smallLedger
	dir := t.TempDir()
	h, path := open(t, dir), filepath.Join(dir, "restarts.json")
	var size, written int64
	for i := range groups {
		must(t, h.Ledger().Record(t.Context(), fmt.Sprint(i), noon, time.Hour))
		if info, err := os.Stat(path); err == nil && info.Size() != size {
			if size = info.Size(); i > smallLedger {
				written += size
			}
		}
	}
	if written > 4*size {
		t.Errorf("%d bytes were written for a file of %d", written, size)
	}
	must(t, h.Close())
	ledger := open(t, dir).Ledger()
	for i := range groups {
		if got := ledger.Restarts(fmt.Sprint(i)); len(got) != 1 {
			t.Fatalf("group %d has restarts at %v, want one", i, got)
		}
	}
}

func TestDamagedLedgerPreventsRestartsUntilDeleted(t *testing.T) {
	h := open(t, t.TempDir())
	path := h.path("restarts.json")
	must(t, os.WriteFile(path, []byte(`{"version": 1, "gro`), 0o600))
	wantError(t, h.Recover(t.Context()), path, "damaged")
	wantError(t, h.Ledger().Record(t.Context(), "g", noon, time.Hour), path, "delete it")
	must(t, os.Remove(path))
	must(t, h.Ledger().Record(t.Context(), "g", noon, time.Hour))
}

func TestVersion1RecordsStayReadable(t *testing.T) {
	h := open(t, t.TempDir())
	must(t, os.WriteFile(h.path(recordsDir, "staticpod-%2Fno%2Fsuch-pod.yaml.json"), []byte(`{"version": 1,
		"hold": {"owner": "cp-1", "cause": "kubelets is Black", "since": "2027-01-01T12:00:00Z"},
		"override": {"by": "maxHold"}}`), 0o600))
	held, err := h.Held()
	if err != nil || len(held) != 1 || held[0].String() != "static pod /no/such-pod.yaml" {
		t.Fatalf("Held = %v, %v", held, err)
	}
	if facts := look(t, held[0]).Facts(); *facts.Hold != someHold || facts.Override.By != "maxHold" {
		t.Errorf("hold = %+v, override = %+v", facts.Hold, facts.Override)
	}
}

func TestWatchdogIsFedOnlyWhileAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		answers := []error{nil, errors.New("probe x\nREADY=1"), nil}
		var sent []string
		feed(ctx, time.Second, func() error { return answers[len(sent)] }, func(s string) { sent = append(sent, s) })
		want := []string{"WATCHDOG=1\nSTATUS=Watching", "STATUS=Stalled: probe x READY=1", "WATCHDOG=1\nSTATUS=Watching"}
		if !slices.Equal(sent, want) {
			t.Errorf("sent %q, want %q", sent, want)
		}
	})
}

func TestReleaseRefusesADirectoryThatNoDaemonHasUsed(t *testing.T) {
	if _, err := OpenShared(t.TempDir()); err == nil || !strings.Contains(err.Error(), "--state-dir") {
		t.Errorf("error %v, want one that names --state-dir", err)
	}
}

func TestRecordKeptInMemoryIsSavedLaterUnlessItWasReplaced(t *testing.T) {
	for want, replaced := range map[string]bool{"maxHold": false, "release": true} {
		h, pod, path := heldPod(t)
		k := key{kindStaticPod, path}
		stored, err := h.read(k)
		must(t, err)
		h.unsaved[k] = unsavedRecord{record: record{Override: &model.Override{By: "maxHold"}}, stored: stored}
		other := openShared(t, h.dir).StaticPod(path)
		if replaced {
			must(t, look(t, other).Release(t.Context(), &model.Override{By: "release"}))
		}
		must(t, pod.Check(t.Context()))
		if got := look(t, other).Facts().Override; got == nil || got.By != want {
			t.Errorf("the stored override is %+v, want one by %s", got, want)
		}
	}
}
