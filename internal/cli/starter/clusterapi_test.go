package starter

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/blackwatch-dev/blackwatch/config"
)

// pausesHealthChecks tells the Cluster API recipe from any other target.
func pausesHealthChecks(target config.Target) bool {
	return slices.ContainsFunc(target.Dependents, func(d config.Dependent) bool {
		return d.Annotation != nil && d.Annotation.Object.Kind == "MachineHealthCheck"
	})
}

func TestClusterAPIHasOneRecipe(t *testing.T) {
	example, err := config.Load("../../../deploy/examples/cluster-api.yaml")
	if err != nil {
		t.Fatal(err)
	}
	want := example.Targets[0]
	if want.NodeKeepAlive == nil || want.Discover.ClusterAPI == nil {
		t.Fatalf("the example is %+v", want)
	}
	check := func(source string, cfg *config.Config) {
		t.Helper()
		i := slices.IndexFunc(cfg.Targets, pausesHealthChecks)
		if i < 0 || !reflect.DeepEqual(cfg.Targets[i], want) {
			t.Errorf("%s does not have the target of cluster-api.yaml", source)
		}
	}
	check("init", configWith(t, 1<<len(features)-1))

	var pagesWithIt []string
	pages, _ := filepath.Glob("../../../docs/*.md")
	inFolders, _ := filepath.Glob("../../../docs/*/*.md")
	for _, page := range slices.Concat(pages, inFolders, []string{"../../../README.md"}) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			if strings.Contains(block[1], "MachineHealthCheck") {
				check(page, configIn(t, block[1]))
				pagesWithIt = append(pagesWithIt, filepath.Base(page))
			}
		}
	}
	if want := []string{"cluster-api.md"}; !slices.Equal(pagesWithIt, want) {
		t.Errorf("the recipe is in %q, want %q", pagesWithIt, want)
	}
}

// configIn reads a config, or the chart's values.
func configIn(t *testing.T, text string) *config.Config {
	t.Helper()
	var values struct {
		Config struct{ Targets json.RawMessage }
	}
	if err := yaml.Unmarshal([]byte(text), &values); err != nil {
		t.Fatal(err)
	}
	if targets := values.Config.Targets; targets != nil {
		text = "apiVersion: blackwatch.dev/v1\nkind: Config\ntargets: " + string(targets)
	}
	cfg, err := config.Parse([]byte(text), "config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestAnOlderClusterAPIIsReadInItsOwnVersion(t *testing.T) {
	text, err := Facts{Version: "1.34.0", HealthChecks: "cluster.x-k8s.io/v1beta1"}.Config()
	if err != nil {
		t.Fatal(err)
	}
	if target := configIn(t, text).Targets[1]; target.Discover.ClusterAPI.Version != "v1beta1" {
		t.Errorf("the config is:\n%s", text)
	}
}
