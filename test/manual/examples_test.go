package manual

import (
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/config"
)

const configHeader = "apiVersion: blackwatch.dev/v1\nkind: Config\n"

func TestEachConfigInTheManualLoadsWithoutAWarning(t *testing.T) {
	loaded := 0
	for _, page := range All(t) {
		for _, block := range page.blocks("yaml", "") {
			if !strings.Contains("\n"+block, "\ntargets:") {
				continue // a part of a config, or another program's file
			}
			if !strings.Contains(block, "kind: Config") {
				block = configHeader + block
			}
			loaded++
			if cfg, err := config.Parse([]byte(block), "config.yaml"); err != nil {
				t.Errorf("%s: %v, in:\n%s", page.path, err, block)
			} else if len(cfg.Warnings) > 0 {
				t.Errorf("%s: %q, in:\n%s", page.path, cfg.Warnings, block)
			}
		}
	}
	if loaded == 0 {
		t.Error("no config was found")
	}
}
