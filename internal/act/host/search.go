package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/observe/controlhost"
)

// Held returns every subject that is held or whose restart is unfinished, whatever the config says.
// A subject with a damaged record is among them, since it may be held.
func (h *Host) Held() ([]Subject, error) {
	keys, err := h.keys()
	return h.subjects(slices.DeleteFunc(keys, func(k key) bool { return !h.mayBeHeld(k) })), err
}

// Recorded returns what Held does, and the subjects that have only an override.
func (h *Host) Recorded() ([]Subject, error) {
	keys, err := h.keys()
	return h.subjects(keys), err
}

// Searched says where Held looks.
func (h *Host) Searched() string {
	return fmt.Sprintf("the state directory %s and the manifests in %s", h.dir, strings.Join(h.manifestDirs(), ", "))
}

func (h *Host) mayBeHeld(k key) bool {
	if r, err := h.read(k); err != nil || r.Hold != nil || r.Restarting {
		return true
	}
	if k.kind == kindUnit {
		return false
	}
	m, err := (&staticPod{host: h, path: k.name}).look()
	return err != nil || m.held || m.restarting
}

func (h *Host) subjects(keys []key) (subjects []Subject) {
	for _, k := range keys {
		if k.kind == kindUnit {
			subjects = append(subjects, h.Unit(k.name))
		} else {
			subjects = append(subjects, h.StaticPod(k.name))
		}
	}
	return subjects
}

// keys returns the subjects that have a record, or a file of ours beside their manifest.
func (h *Host) keys() ([]key, error) {
	if h.dir == "" {
		return nil, nil
	}
	names, err := fileNames(h.path(recordsDir))
	var keys []key
	for _, name := range names {
		if k, ok := parseKey(name); ok {
			keys = append(keys, k)
		}
	}
	for _, dir := range h.manifestDirs() {
		names, listErr := fileNames(dir)
		err = errors.Join(err, listErr)
		for _, name := range names {
			if manifest, ok := manifestOf(name); ok {
				keys = append(keys, key{kindStaticPod, filepath.Join(dir, manifest)})
			}
		}
	}
	slices.SortFunc(keys, func(a, b key) int { return cmp.Compare(a.file(), b.file()) })
	return slices.Compact(keys), err
}

// manifestDirs returns the directories of the manifests that a daemon is known to have been given.
func (h *Host) manifestDirs() []string {
	// The usual ones are searched even if no record leads there: a read-only state directory has none.
	dirs := []string{controlhost.KubeadmManifests}
	rke2 := controlhost.Search{}.RKE2Manifests()
	if _, err := os.Stat(rke2); err == nil {
		dirs = append(dirs, rke2)
	}
	records, _ := fileNames(h.path(recordsDir))
	reserved, _ := fileNames(h.path(reserveDir))
	for _, name := range reserved {
		records = append(records, strings.TrimSuffix(name, filepath.Ext(name)))
	}
	for _, name := range records {
		if k, ok := parseKey(name); ok && k.kind == kindStaticPod {
			dirs = append(dirs, filepath.Dir(k.name))
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for dir := range h.givenDirs {
		dirs = append(dirs, dir)
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// fileNames returns none for a directory that does not exist.
func fileNames(dir string) (names []string, _ error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("search for holds on this host: %w", err)
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, nil
}
