package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestValidateAcceptsEveryExample(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob(harness.RepoPath(t, "deploy/examples/*.yaml"))
	if len(paths) == 0 {
		t.Fatal("there are no examples")
	}
	for _, path := range paths {
		if got := harness.Run(t, "validate", "--config", path); got.Code != 0 || got.Stderr != "" || !strings.Contains(got.Stdout, "is valid") {
			t.Errorf("%s: %+v", path, got)
		}
	}
}

func TestValidatePrintsEveryErrorWithItsLine(t *testing.T) {
	t.Parallel()
	path := harness.File(t, "config.yaml", harness.Config(`targets:
- name: prod
  internal: {kubeconfig: absent}
  interval: 10
  probes: [{name: kubelets, nodeLease: {}}]`))
	want := harness.Result{Code: 1, Stderr: path + ":6: targets[0].interval: the duration 10 has no unit; write 10s for seconds or 10m for minutes\n" +
		path + `:7: targets[0].probes[0].nodeLease: unknown key; did you mean "nodeLeases"?` + "\n"}
	if got := harness.Run(t, "validate", "--config", path); got != want {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestValidateNeedsOneFile(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"validate"}, {"validate", "--config", "a", "b"}} {
		if got := harness.Run(t, args...); got.Code != 1 || !strings.Contains(got.Stderr, "--config FILE") {
			t.Errorf("%q: %+v", args, got)
		}
	}
}

func TestConvertPrintsAnEquivalentConfig(t *testing.T) {
	t.Parallel()
	for file, warning := range map[string]string{
		"deploy/examples/prober.yaml":                "",
		"deploy/examples/weeder.yaml":                "",
		"config/testdata/upstream/prober-v1.2.yaml":  "",
		"config/testdata/upstream/prober-v1.0.yaml":  "",
		"config/testdata/upstream/prober-v0.yaml":    "replicas: has no effect",
		"config/testdata/upstream/weeder-v0.yaml":    "",
		"config/testdata/bad/upstream-warnings.yaml": "retries: unknown key",
	} {
		path := harness.RepoPath(t, file)
		result := harness.Run(t, "convert", "--config", path)
		if result.Code != 0 || !strings.Contains(result.Stderr, warning) || (warning == "") != (result.Stderr == "") {
			t.Fatalf("%s: %+v", file, result)
		}
		got, err := config.Parse([]byte(result.Stdout), "converted.yaml")
		harness.Must(t, err)
		want, err := config.LoadUpstream(path)
		harness.Must(t, err)
		want.Warnings = nil
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-loaded +converted):\n%s", file, diff)
		}
	}
	native := harness.Run(t, "convert", "--config", harness.RepoPath(t, "deploy/examples/minimal.yaml"))
	if native.Code != 1 || native.Stdout != "" || !strings.Contains(native.Stderr, "already a Blackwatch config") {
		t.Errorf("a native file: %+v", native)
	}
}
