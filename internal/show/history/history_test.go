package history

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// Tests spell a minute's entry with one character.
var entries = map[rune]Entry{
	'B': {Kind: Probe, Name: "kubelets", State: "Black", Effect: Opens},
	'?': {Kind: Probe, Name: "kubelets", State: "Unknown"},
	'U': {Kind: Probe, Name: "kubelets", State: "Up", Effect: Clears},
	'u': {Kind: Probe, Name: "apiserver", State: "Up", Effect: Clears},
	'H': {Kind: Dependent, Name: "web", State: "Held", Effect: Opens},
	'N': {Kind: Dependent, Name: "web", State: "Normal", Effect: Clears, ReleasedBy: "us"},
	'r': {Kind: Action, Name: "pods", Action: "restart", Effect: Stands},
	' ': {},
}

func play(l *Log, target, minutes string) {
	for i, minute := range minutes {
		if e := entries[minute]; e.Kind != "" {
			e.Time, e.Message = noon.Add(time.Duration(i)*time.Minute), string(minute)
			l.Record(target, e)
		}
	}
}

// spell gives each incident's entries, and a dot if it has ended.
func spell(l *Log) (spelled []string) {
	for _, incident := range l.Incidents() {
		text := ""
		for _, e := range incident.Timeline {
			text += e.Message
		}
		if !incident.End.IsZero() {
			text += "."
		}
		spelled = append(spelled, text)
	}
	return spelled
}

func TestWhatBelongsToAnIncident(t *testing.T) {
	for minutes, want := range map[string][]string{
		"uU?U":      nil,
		"UB?":       {"B?"},
		"BuU":       {"BU."},
		"BHU":       {"BHU"},
		"BHUN":      {"BHUN."},
		"BU?UBU":    {"BU.", "BU."},
		"BU r":      {"BUr."},
		"BU      r": {"BU.", "r."},
	} {
		l := &Log{}
		if play(l, "prod", minutes); !slices.Equal(spell(l), want) {
			t.Errorf("%q gives %q, want %q", minutes, spell(l), want)
		}
	}
}

func TestAnIncidentEndsWhenItsProbeIsNoLongerWatched(t *testing.T) {
	l := &Log{}
	play(l, "kept", "B")
	play(l, "dropped", "BH")
	l.Retain(noon, func(target string, _ Kind, _ string) bool { return target == "kept" })
	if all := l.Incidents(); !all[0].End.IsZero() || all[1].End.IsZero() {
		t.Errorf("incidents = %+v", all)
	}
}

func save(t *testing.T, dir string, record func(*Log)) *Log {
	t.Helper()
	l, err := Open(dir, true)
	if err != nil {
		t.Fatal(err)
	}
	record(l)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	l.Run(ctx)
	return l
}

func TestATornWriteCostsOnlyItsOwnEntry(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, currentName)
	save(t, dir, func(l *Log) { play(l, "prod", "BH") })
	whole, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for cut := 2; cut < 100; cut += 7 {
		if err := os.WriteFile(path, whole[:len(whole)-cut], 0o600); err != nil {
			t.Fatal(err)
		}
		written := save(t, dir, func(l *Log) { play(l, "prod", "  ?U") })
		read := save(t, dir, func(*Log) {})
		if diff := cmp.Diff(written.Incidents(), read.Incidents(), cmpopts.IgnoreUnexported(Incident{})); diff != "" || !slices.Equal(spell(read), []string{"B?U."}) {
			t.Fatalf("with %d bytes torn off: %q\n%s", cut, spell(read), diff)
		}
	}
}

func TestMemoryAndDiskAreBounded(t *testing.T) {
	dir := t.TempDir()
	var l *Log
	for round := range 4 {
		l = save(t, dir, func(l *Log) {
			for i := range maxEntries / 2 {
				l.Record(fmt.Sprint(round, "/", i), Entry{Time: noon, Kind: Action, Effect: Stands, Message: strings.Repeat("x", 1000)})
			}
		})
	}
	var size int64
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		info, _ := file.Info()
		size += info.Size()
	}
	all := l.Incidents()
	if size > 2*maxFile || size < maxFile || len(all) > maxEntries || all[len(all)-1].Target != fmt.Sprint("3/", maxEntries/2-1) {
		t.Errorf("%d bytes on disk, and %d incidents in memory", size, len(all))
	}

	flapping := &Log{}
	play(flapping, "prod", "H"+strings.Repeat("BU", maxTimeline))
	if got := flapping.Incidents()[0]; len(got.Timeline) != maxTimeline || got.Omitted != maxTimeline+1 {
		t.Errorf("%d entries, and %d omitted", len(got.Timeline), got.Omitted)
	}
}

func TestADiskThatFailsOrHangsCostsNoEntryInMemory(t *testing.T) {
	failing := save(t, filepath.Join(t.TempDir(), "absent"), func(l *Log) { play(l, "prod", "BU") })
	if failing.Err() == nil || len(failing.Incidents()) != 1 {
		t.Errorf("error %v, and incidents %q", failing.Err(), spell(failing))
	}
	hanging, _ := Open(t.TempDir(), true) // and never run
	play(hanging, "prod", "H"+strings.Repeat("BU", maxEntries)+"N")
	if hanging.Err() == nil || hanging.Incidents()[0].End.IsZero() {
		t.Errorf("error %v, and the incident has not ended", hanging.Err())
	}
}

func TestALaterVersionIsNamedAndLeftOut(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, currentName), []byte(`{"version":2,"target":"prod","effect":"opens"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if l, err := Open(dir, false); err == nil || !strings.Contains(err.Error(), "version 2") || len(l.Incidents()) > 0 {
		t.Errorf("error %v, and incidents %q", err, spell(l))
	}
}
