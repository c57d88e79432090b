package policy

import (
	"cmp"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
)

func TestWhichLeaseAHeldDependentRenews(t *testing.T) {
	const manifest = "/manifests/other.yaml"
	watched := config.Probe{Name: "p", ControllerLease: &config.ControllerLeaseProbe{Name: "watched", StaleAfter: time.Minute}}
	restarts := config.Dependent{StaticPod: manifest, DependsOn: []string{"p"}, Restart: &config.Restart{When: config.WhenBlack}}
	target := config.Target{Internal: &config.Connection{}, Probes: []config.Probe{watched}, Dependents: []config.Dependent{restarts}}
	for name, test := range map[string]struct {
		held config.Dependent
		want string
	}{
		"a workload of its name":          {config.Dependent{Workload: &config.Workload{Name: "watched"}}, "watched"},
		"a unit of its name":              {config.Dependent{SystemdUnit: "watched.service"}, "watched"},
		"what its silence restarts":       {config.Dependent{StaticPod: manifest}, "watched"},
		"a host's controller-manager":     {config.Dependent{StaticPod: "/manifests/kube-controller-manager.yaml"}, config.ControllerManager},
		"but not a workload of that name": {config.Dependent{Workload: &config.Workload{Name: config.ControllerManager}}, ""},
		"anything else":                   {config.Dependent{SystemdUnit: "other.service"}, ""},
	} {
		if got := cmp.Or(LeaderLease(test.held, target), &config.ControllerLeaseProbe{}).Name; got != test.want {
			t.Errorf("%s: %q, want %q", name, got, test.want)
		}
	}
}
