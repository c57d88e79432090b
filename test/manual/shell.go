package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A Shell is a reader's terminal at the top of a clone, with blackwatch on its PATH. Of the clone it has only deploy.
type Shell struct {
	Dir string

	t   testing.TB
	env []string
}

// NewShell takes the path of the binary, and variables as KEY=VALUE.
func NewShell(t testing.TB, binary string, env ...string) Shell {
	t.Helper()
	dir, bin := t.TempDir(), t.TempDir()
	harness.Must(t, os.Symlink(harness.RepoPath(t, "deploy"), filepath.Join(dir, "deploy")))
	harness.Must(t, os.Symlink(binary, filepath.Join(bin, "blackwatch")))
	return Shell{Dir: dir, t: t, env: append([]string{"PATH=" + bin + ":" + os.Getenv("PATH")}, env...)}
}

// Try runs a script in bash, stops at its first failure, and returns its standard output.
func (s Shell) Try(script string) (string, error) {
	s.t.Helper()
	result := harness.Command{Path: "bash", Args: []string{"-euo", "pipefail", "-c", script}, Dir: s.Dir, Env: s.env}.Run(s.t)
	if result.Code != 0 {
		return result.Stdout, fmt.Errorf("%s: exit code %d\n%s", script, result.Code, result.Output())
	}
	return result.Stdout, nil
}

// Run is Try for a script that has to succeed.
func (s Shell) Run(script string) string {
	s.t.Helper()
	stdout, err := s.Try(script)
	harness.Must(s.t, err)
	return stdout
}
