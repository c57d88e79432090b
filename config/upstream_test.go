package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func loadUpstream(t *testing.T, path string) *Config {
	t.Helper()
	cfg, err := LoadUpstream(path)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestEachGenerationEqualsItsNativeConfig(t *testing.T) {
	for _, native := range glob(t, "testdata/upstream/*.native.yaml") {
		t.Run(filepath.Base(native), func(t *testing.T) {
			got := loadUpstream(t, strings.Replace(native, ".native", "", 1))
			if strings.Contains(native, "prober-v0") {
				if len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "replicas: has no effect") {
					t.Errorf("warnings = %q, want one about replicas", got.Warnings)
				}
				got.Warnings = nil
			}
			wantEqual(t, "config", got, parse(t, readText(t, native)))
		})
	}
}

func TestTheGardenerExampleEqualsTheProberAndTheWeeder(t *testing.T) {
	native := parse(t, readText(t, examples+"gardener.yaml"))
	wantEqual(t, "prober", loadUpstream(t, examples+"prober.yaml").Targets, native.Targets[:1])
	wantEqual(t, "weeder", loadUpstream(t, examples+"weeder.yaml").Targets, native.Targets[1:])
}

func TestLoadUpstreamRefusesOtherFiles(t *testing.T) {
	for path, want := range map[string]string{
		examples + "minimal.yaml":  "already a Blackwatch config",
		"testdata/bad/values.yaml": "not a dependency-watchdog config",
	} {
		if _, err := LoadUpstream(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("LoadUpstream(%s) = %v, want %q", path, err, want)
		}
	}
}
