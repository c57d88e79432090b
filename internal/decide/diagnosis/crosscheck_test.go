package diagnosis

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// outcome is the reason of the fault, or else "warning" or "".
func (found *CrossCheck) outcome() string {
	switch {
	case len(found.faults) > 0:
		return found.faults[0].Reason
	case len(found.warnings) > 0:
		return "warning"
	}
	return ""
}

func TestCompareReplicas(t *testing.T) {
	keys := func(ids string) Replica { return Replica{Keys: strings.Fields(ids)} }
	accepts, rejects := Replica{Path: "internal", Version: "v1.34.0"}, Replica{Path: "external", RejectsUs: true}
	for name, tc := range map[string]struct {
		replicas      []Replica
		oneCredential bool
		want          string
	}{
		"one of three has its own key":   {replicas: []Replica{keys("a"), keys("a"), keys("b")}, want: model.ReasonServiceAccountKeysDiffer},
		"a key is being added":           {replicas: []Replica{keys("a"), keys("a b")}, want: "warning"},
		"a key is being retired":         {replicas: []Replica{keys("a b"), keys("b")}, want: "warning"},
		"one was left out of a rotation": {replicas: []Replica{keys("a"), keys("a b"), keys("b")}, want: model.ReasonServiceAccountKeysDiffer},
		"one could not be read":          {replicas: []Replica{{Keys: []string{"a"}, Cluster: "x", Issuer: "i", Version: "v1.34.0", Revision: 1}, {}}},
		"an upgrade":                     {replicas: []Replica{{Version: "v1.33.9-eks-1"}, {Version: "v1.34.0+k3s1"}}},
		"a skipped version":              {replicas: []Replica{{Version: "v1.34.0"}, {Version: "v1.32.9-gke.1"}}, want: model.ReasonVersionSkew},
		"a write between two reads":      {replicas: []Replica{{Revision: 1}, {Revision: 2}}},
		"another cluster explains all":   {replicas: []Replica{{Cluster: "x", Keys: []string{"a"}}, {Cluster: "y", Keys: []string{"b"}}}, want: model.ReasonDifferentClusters},
		"one credential":                 {replicas: []Replica{accepts, rejects}, oneCredential: true, want: model.ReasonCredentialsDiffer},
		"two credentials":                {replicas: []Replica{accepts, rejects}},
	} {
		var found CrossCheck
		if found.compareReplicas(tc.replicas, tc.oneCredential); found.outcome() != tc.want {
			t.Errorf("%s: got %+v, want %q", name, found, tc.want)
		}
	}
}

func TestJudgeEndpoints(t *testing.T) {
	for name, tc := range map[string]struct{ ready, running, gone, met, want string }{
		"three hosts":                {"a b c", "1 2 3", "", "a", ""},
		"a host has been taken out":  {"a b", "1 2", "3", "a", ""},
		"a host has been left in":    {"a b c", "1 2", "3", "lb", model.ReasonStaleAPIServerEndpoint},
		"and its Lease is collected": {"a b c", "1 2", "", "a b", model.ReasonStaleAPIServerEndpoint},
		"a load balancer's":          {"x y z", "1", "", "a", "warning"},
		"all have answered us":       {"a b", "1", "2", "a b", ""},
		"the Leases are hidden":      {"a b", "", "", "a", ""},
		"none":                       {"", "1", "", "a", model.ReasonNoAPIServerEndpoints},
	} {
		var met []Replica
		for address := range strings.FieldsSeq(tc.met) {
			met = append(met, Replica{Address: address})
		}
		found := CrossCheck{hadEndpoints: true}
		service := KubernetesService{Listed: true, Ready: strings.Fields(tc.ready), Renewed: map[string]time.Time{}}
		for host := range strings.FieldsSeq(tc.running) {
			service.Renewed[host] = time.Unix(3600, 0)
		}
		for host := range strings.FieldsSeq(tc.gone) {
			service.Renewed[host] = time.Unix(0, 0)
		}
		found.judgeEndpoints(service, met)
		if found.outcome() != tc.want {
			t.Errorf("%s: got %+v, want %q", name, found, tc.want)
		}
	}
}

func TestCrossCheckChangesNoVerdictThatHoldsGoBy(t *testing.T) {
	for _, d := range append(slices.Clip(differences), credentialsDiffer) {
		found := CrossCheck{faults: []evidence.Fault{{Reason: d.reason}}}
		for _, state := range []model.State{model.Unknown, model.Up, model.Degraded} {
			if got := found.AddTo(verdict.Result{State: state}).State; got.Working() != state.Working() || got == model.Black {
				t.Errorf("%s makes %s of %s", d.reason, got, state)
			}
		}
	}
}
