package installation

import (
	"testing"

	"github.com/blackwatch-dev/blackwatch/config"
)

func TestOnlyARenamedEntrysHolderIsAnEarlierName(t *testing.T) {
	cfg := &config.Config{Targets: []config.Target{{Name: "prod"}, {Name: "eu/prod"}, {Name: "shoots"}}}
	for name, tc := range map[string]struct {
		holder, me, entry string
		want              bool
	}{
		"a renamed target":           {"old/kcm of cp-1", "prod/kcm of cp-1", "prod", true},
		"a renamed fleet":            {"old/a/kcm of cp-1", "shoots/a/kcm of cp-1", "shoots", true},
		"ourselves":                  {"prod/kcm of cp-1", "prod/kcm of cp-1", "prod", false},
		"another entry":              {"eu/prod/kcm of cp-1", "prod/kcm of cp-1", "prod", false},
		"another dependent":          {"old/mcm of cp-1", "prod/kcm of cp-1", "prod", false},
		"another installation":       {"old/kcm of cp-2", "prod/kcm of cp-1", "prod", false},
		"another target of a fleet":  {"old/b/kcm of cp-1", "shoots/a/kcm of cp-1", "shoots", false},
		"anybody, if we are unnamed": {"old/kcm of cp-1", "", "prod", false},
	} {
		if got := IsEarlierName(cfg, tc.holder, tc.me, tc.entry); got != tc.want {
			t.Errorf("%s: %t, want %t", name, got, tc.want)
		}
	}
}
