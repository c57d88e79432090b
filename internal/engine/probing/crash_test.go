package probing

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/probe"
)

type buggyTransport struct{}

func (buggyTransport) RoundTrip(*http.Request) (*http.Response, error) { panic("a bug") }

func TestAPanicInARacingRequestMakesItsProbeUnknown(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	kubelets := config.Probe{Name: "kubelets", NodeLeases: &config.NodeLeasesProbe{}}
	kubelets.Timeout = time.Minute
	s := NewSet(&targets.Target{
		Internal: kube.ConnectTo(&rest.Config{Host: "https://localhost", Transport: buggyTransport{}}),
		Spec:     config.Target{Probes: []config.Probe{kubelets}},
	}, Mode{}, func() {})

	s.round(t.Context(), s.probes[0])
	if got := s.Report()[0]; got.State != probe.Unknown || got.Reason != model.ReasonProbeCrashed {
		t.Errorf("the probe is %s (%s), want Unknown because it crashed", got.State, got.Reason)
	}
	if strings.Count(log.String(), "buggyTransport.RoundTrip") != 1 {
		t.Errorf("want the stack in the log once, got:\n%s", &log)
	}
}

func TestProbesStartGoroutinesOnlyThroughLoopGroup(t *testing.T) {
	// Each of these runs under a loop.Guard of its own, or is no start of a goroutine.
	exempt := map[string]bool{"kube/share.go": true, "kube/transport.go": true, "probing/schedule.go": true}
	for _, dir := range []string{
		".", "../../../probe", "../../kube",
		"../../observe/admission", "../../observe/diagnose", "../../observe/gardener", "../../observe/nodelist", "../../observe/running",
	} {
		files, _ := filepath.Glob(dir + "/*.go")
		if len(files) == 0 {
			t.Fatalf("%s has no source files", dir)
		}
		for _, path := range files {
			positions := token.NewFileSet()
			file, err := parser.ParseFile(positions, path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			if strings.HasSuffix(path, "_test.go") || exempt[file.Name.Name+"/"+filepath.Base(path)] {
				continue
			}
			for node := range ast.Preorder(file) {
				if startsUnguarded(node) {
					t.Errorf("%s: a panic in this goroutine would end the process; use loop.Group", positions.Position(node.Pos()))
				}
			}
		}
	}
}

func startsUnguarded(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.GoStmt:
		return true
	case *ast.SelectorExpr:
		from, _ := node.X.(*ast.Ident)
		return node.Sel.Name == "WaitGroup" || from != nil && from.Name == "errgroup"
	}
	return false
}
