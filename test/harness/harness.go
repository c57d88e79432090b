// Package harness is what end-to-end tests are written with. It hands out
// control planes, runs the built binary against them, and cleans up. Its
// helpers fail the test rather than return errors, so call them from the test's
// own goroutine.
//
//	func TestHoldsWhileTheLoadBalancerIsDown(t *testing.T) {
//		t.Parallel()
//		c := harness.Shared(t)
//		c.Workloads() // status follows spec
//		c.Deployment("autoscaler", 3)
//		user, balancer := c.User(controlplane.Everything()), c.Proxy()
//		d := harness.Start(t, harness.Config(`
//	targets:
//	- name: prod
//	  internal: {kubeconfig: %s}
//	  external: {kubeconfig: %s}
//	  ...`, c.Kubeconfig(user, c.URL), c.Kubeconfig(user, balancer.URL)))
//		d.WaitProbe("prod", "load-balancer", "Up")
//		balancer.Set(controlplane.Refuse)
//		c.WaitReplicas("autoscaler", 0)
//	}
//
// A package's TestMain must call [Main]. Under -short, whatever needs a control
// plane or the binary is skipped; nothing is skipped otherwise.
package harness

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
)

// scratch lasts as long as the test binary.
var scratch string

// Main runs a package's tests, then stops what they shared. It does not return.
func Main(m *testing.M) {
	// These tests mostly wait, so the number of cores is no guide: awaitSpareCPU paces them. -parallel overrides this.
	_ = flag.Set("test.parallel", "16")
	var err error
	if scratch, err = os.MkdirTemp("", "blackwatch-test-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	shared.stop()
	sharedForBypasses.stop()
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

func requireLongRun(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("end-to-end test skipped by -short")
	}
	if scratch == "" {
		t.Fatal("this package needs a TestMain that calls harness.Main")
	}
}

// Binary returns the path of the program under test: $BLACKWATCH_BINARY, or else
// a build of this checkout, made once.
func Binary(t testing.TB) string {
	t.Helper()
	requireLongRun(t)
	path, err := buildOnce()
	Must(t, err)
	return path
}

var buildOnce = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("BLACKWATCH_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	root, err := controlplane.ModuleRoot()
	if err != nil {
		return "", err
	}
	path := filepath.Join(scratch, "blackwatch")
	build := exec.CommandContext(context.Background(), "go", "build", "-o", path, "./cmd/blackwatch")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build blackwatch: %w\n%s", err, output)
	}
	return path, nil
})

// RepoPath returns the absolute path of a file in the checkout, such as "deploy/examples/host.yaml".
func RepoPath(t testing.TB, path string) string {
	t.Helper()
	root, err := controlplane.ModuleRoot()
	Must(t, err)
	return filepath.Join(root, path)
}

// Config formats a native config file, and puts apiVersion and kind before it.
func Config(format string, args ...any) string {
	return "apiVersion: blackwatch.dev/v1\nkind: Config\n" + fmt.Sprintf(format, args...) + "\n"
}

// File writes a file into a new temporary directory, and returns its path.
func File(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	ReplaceFile(t, path, content)
	return path
}

// ReplaceFile writes a file atomically, so that no reader sees half of it.
func ReplaceFile(t testing.TB, path, content string) {
	t.Helper()
	Must(t, os.WriteFile(path+".new", []byte(content), 0o600))
	Must(t, os.Rename(path+".new", path))
}

// FreeAddress returns a loopback HOST:PORT on which nothing listens.
func FreeAddress(t testing.TB) string {
	t.Helper()
	address, err := controlplane.FreeAddress()
	Must(t, err)
	return address
}
