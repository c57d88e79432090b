package starter

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
)

var features = []func(*Facts){
	func(f *Facts) {
		f.Connection = config.Connection{Kubeconfig: `/home/a "b"/#config`, Context: "arn:aws:eks:1:cluster/prod, {x}"}
	},
	func(f *Facts) { f.SeesKubelets, f.Workers, f.ControlPlaneNodes = true, 3, 1 },
	func(f *Facts) { f.ControllerManager, f.LeaseNamespace = true, "kube-system" },
	func(f *Facts) { f.Scheduler, f.Zones, f.Unseen = true, 3, []string{"list pods"} },
	func(f *Facts) {
		f.Host = &Host{Server: "https://127.0.0.1:6443", LoadBalancer: f.Scheduler, ControllerManager: "/m/kcm.yaml", Scheduler: "/m/scheduler.yaml"}
	},
	func(f *Facts) { f.Autoscaler, f.Karpenter = f.SeesKubelets, f.SeesKubelets },
	func(f *Facts) {
		if f.SeesKubelets {
			f.Deschedulers = []metav1.ObjectMeta{{Namespace: "kube-system", Name: "descheduler-cronjob"}}
			f.Kureds = []metav1.ObjectMeta{{Namespace: "kube-system", Name: "kured"}}
		}
	},
	func(f *Facts) { f.HealthChecks = "cluster.x-k8s.io/v1beta2" },
	func(f *Facts) { f.Gardener = true },
}

func configWith(t *testing.T, chosen int) *config.Config {
	t.Helper()
	f := Facts{Version: "1.34.0", GracePeriod: 50 * time.Second}
	for i, feature := range features {
		if chosen&(1<<i) != 0 {
			feature(&f)
		}
	}
	text, err := f.Config()
	if err != nil {
		t.Fatalf("%+v: %v", f, err)
	}
	cfg, err := config.Parse([]byte(text), "config.yaml")
	if err != nil || len(cfg.Warnings) > 0 {
		t.Fatalf("error = %v, config = %+v:\n%s", err, cfg, text)
	}
	if got := cfg.Targets[0].Internal; got.Kubeconfig != f.Connection.Kubeconfig || got.Context != f.Connection.Context {
		t.Fatalf("internal = %+v, want %+v", got, f.Connection)
	}
	if f.Host != nil && cfg.Management != nil && cfg.Management.Server != f.Host.Server {
		t.Fatalf("management = %+v, so holds would go through the load balancer", cfg.Management)
	}
	return cfg
}

func TestEveryConfigIsValidAndEveryHoldEnds(t *testing.T) {
	for chosen := range 1 << len(features) {
		for _, target := range configWith(t, chosen).Targets {
			for _, d := range target.Dependents {
				if d.Restart == nil && d.ScaleDown.MaxHold == 0 {
					t.Fatalf("%s has no maxHold", d.Name)
				}
			}
		}
	}
}

func TestNodesAreKeptEverywhereButInASeed(t *testing.T) {
	for chosen := range 1 << len(features) {
		targets := configWith(t, chosen).Targets
		isSeed := targets[len(targets)-1].Name == "shoots"
		for _, target := range targets {
			i := slices.IndexFunc(target.Probes, func(p config.Probe) bool { return p.Name == "kubelets" })
			want := i >= 0 && (!isSeed || target.Name == "clusters")
			if got := target.NodeKeepAlive != nil; got != want {
				t.Fatalf("features %b: %s has nodeKeepAlive: %t, want %t", chosen, target.Name, got, want)
			}
			if want && (target.NodeKeepAlive.Probe != "kubelets" || target.Probes[i].NodeLeases.GroupBy != "") {
				t.Fatalf("features %b: %s keeps nodes by %+v", chosen, target.Name, target.Probes[i].NodeLeases)
			}
		}
	}
}

// The examples are the recipes that are documented and run against an apiserver.
func TestEveryDependentInTheAPIIsThatOfAnExample(t *testing.T) {
	var recipes []config.Dependent
	for _, name := range []string{"autoscalers", "maintenance", "cluster-api", "gardener"} {
		example, err := config.Load("../../../deploy/examples/" + name + ".yaml")
		if err != nil {
			t.Fatal(err)
		}
		recipes = append(recipes, example.Targets[0].Dependents...)
	}
	for _, target := range configWith(t, 1<<len(features)-1).Targets {
		for _, d := range target.Dependents {
			if d.StaticPod == "" && !slices.ContainsFunc(recipes, func(r config.Dependent) bool {
				return reflect.DeepEqual(d.Workload, r.Workload) && reflect.DeepEqual(d.Annotation, r.Annotation) && reflect.DeepEqual(d.Field, r.Field) &&
					*d.ScaleUp == *r.ScaleUp && d.ScaleDown.Level == r.ScaleDown.Level
			}) {
				t.Errorf("no example has %s of target %s", d.Name, target.Name)
			}
		}
	}
}

// The chart's pods have no access to a host, wherever init is run.
func TestChartValuesGiveNoAdviceAboutHosts(t *testing.T) {
	const advice = "For that, run this on a control-plane host"
	facts := Facts{LeftOut: []string{"kured is not held"}, LeftOutOnHost: []string{advice}}
	values, err := facts.ChartValues()
	if err != nil || strings.Contains(values, advice) || !strings.Contains(values, "kured is not held") {
		t.Errorf("the values (%v) are:\n%s", err, values)
	}
}
