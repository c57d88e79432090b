// Package released provides earlier releases, built from git history, for tests of compatibility.
package released

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/need"
)

// A Release is named by its commit.
type Release string

// All has a release for each version of what is stored, oldest first.
var All = []Release{"fb6d62684bd32c17322bf7ced86c0a5fe1ab8bba", "57060747835b592ffc8e770026c9bc83acb3853d"}

// building lets one release be built at a time, and each once.
var building sync.Mutex

// Path returns the path of a file in the release's checkout, such as "deploy/examples".
func (r Release) Path(t testing.TB, name string) string {
	t.Helper()
	harness.Binary(t) // skips under -short
	need.Commit(t, string(r))
	building.Lock()
	defer building.Unlock()
	directory, err := build(string(r))
	harness.Must(t, err)
	return filepath.Join(directory, name)
}

// Binary returns the path of the release's program.
func (r Release) Binary(t testing.TB) string {
	t.Helper()
	return r.Path(t, "bin/blackwatch")
}

// build keeps the checkout and its binary in the user's cache directory.
func build(commit string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	directory := filepath.Join(cache, "blackwatch", "released-"+commit)
	if _, err := os.Stat(directory); err == nil {
		return directory, nil
	}
	// Two test runs may build at once: each in a directory of its own, and the first to finish wins.
	script := exec.CommandContext(context.Background(), "sh", "-ec", `
mkdir -p "$(dirname "$2")"
work=$(mktemp -d "$2.XXXXXX")
trap 'rm -rf "$work"' EXIT
git archive "$1" | tar -x -C "$work"
make -C "$work" build VERSION="$1" GOFLAGS=-buildvcs=false
[ -d "$2" ] || mv "$work" "$2"`, "sh", commit, directory)
	if script.Dir, err = controlplane.ModuleRoot(); err != nil {
		return "", err
	}
	if output, err := script.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the release: %w\n%s", err, output)
	}
	return directory, nil
}
