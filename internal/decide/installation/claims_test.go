package installation

import (
	"cmp"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

func TestWhichHoldsAreOrphans(t *testing.T) {
	kcm := config.Dependent{Workload: &config.Workload{Kind: "Deployment", Namespace: "system", Name: "kcm"}}
	cfg := &config.Config{Targets: []config.Target{{Name: "prod", Dependents: []config.Dependent{kcm}}}}
	ours := &model.Hold{Target: "prod", Group: Group(cfg, cfg.Targets[0])}
	prod := []Alias{{Target: "prod"}, {Address: "one"}}
	deployment := func(namespace, name string) SubjectID {
		return SubjectID{Kind: "Deployment", Namespace: namespace, Name: name}
	}
	node := func(key, pool string) Found {
		return Found{SubjectID: SubjectID{Kind: "Node", Name: "n", Key: key}, ClusterScoped: true, Labels: map[string]string{"pool": pool}, Says: ours}
	}
	unsealed := node("paused", "a")
	unsealed.Unsealed = true

	claims := NewClaims()
	claims.Add(prod, deployment("system", "kcm"), kcm.Objects())
	claims.Add(prod, SubjectID{Kind: "Node", Selector: "pool=a", Key: "paused"}, config.Objects{Kind: "Node", Selector: "pool=a"})

	for name, test := range map[string]struct {
		found   Found
		address string
		want    bool
	}{
		"a workload in the config":         {found: Found{SubjectID: deployment("system", "kcm"), Says: ours}},
		"reached by another address":       {found: Found{SubjectID: deployment("system", "kcm"), Says: ours}, address: "two"},
		"one that has left it":             {found: Found{SubjectID: deployment("system", "mcm"), Says: ours}, want: true},
		"another installation's":           {found: Found{SubjectID: deployment("system", "mcm"), Says: &model.Hold{Group: "other"}}},
		"dependency-watchdog's":            {found: Found{SubjectID: deployment("system", "mcm")}},
		"only our label":                   {found: Found{SubjectID: deployment("system", "mcm"), HasCountLabel: true}, want: true},
		"on a workload in the config":      {found: Found{SubjectID: deployment("system", "kcm"), HasCountLabel: true}},
		"in a namespace it does not name":  {found: Found{SubjectID: deployment("shop", "web"), HasCountLabel: true}},
		"a selected node":                  {found: node("paused", "a")},
		"one that has left the selector":   {found: node("paused", "b"), want: true},
		"a field of the annotation's name": {found: node(FieldKey("paused"), "a"), want: true},
		"a record with no seal":            {found: unsealed, want: true},
	} {
		if got := claims.IsOrphan(cfg, []Alias{{Address: cmp.Or(test.address, "one")}}, test.found); got != test.want {
			t.Errorf("%s: %t, want %t", name, got, test.want)
		}
	}
}

func TestAHoldIsKnownByItsOwnerAndItsStart(t *testing.T) {
	since := time.Unix(1e9, 0)
	ours := &model.Hold{Owner: "a", Since: since, Target: "old"}
	for other, want := range map[*model.Hold]bool{
		{Owner: "a", Since: since.UTC(), Target: "new"}:  true,
		{Owner: "b", Since: since}:                       false,
		{Owner: "a", Since: since.Add(time.Millisecond)}: false,
		nil: false,
	} {
		if got := IsSameHold(ours, other); got != want {
			t.Errorf("%+v: %t, want %t", other, got, want)
		}
	}
}
