package targets

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/blackwatch-dev/blackwatch/config"
)

func TestClusterIn(t *testing.T) {
	for _, c := range []struct{ pattern, name, want string }{
		{"{cluster}-kubeconfig", "a-b-kubeconfig", "a-b"},
		{"{cluster}-kubeconfig", "a-kubeconfig-kubeconfig", "a-kubeconfig"},
		{"{cluster}-kubeconfig", "-kubeconfig", ""},
		{"{cluster}-kubeconfig", "a-certificate-authority", ""},
		{"admin-kubeconfig", "admin-kubeconfig", "ns"},
		{"admin-kubeconfig", "other", ""},
		{"{namespace}-{cluster}", "ns-a", "a"},
		{"{namespace}-{cluster}", "sn-a", ""},
		{"{cluster}.{cluster}", "ab.ab", "ab"},
		{"{cluster}.{cluster}", "ab.cd", ""},
	} {
		if got, fits := clusterIn(c.pattern, "ns", c.name); fits != (c.want != "") || fits && got != c.want {
			t.Errorf("clusterIn(%q, %q) = %q, %t; want %q", c.pattern, c.name, got, fits, c.want)
		}
	}
}

func TestClusterInUndoesFilling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`([ab-]|\{cluster\})*\{cluster\}[ab-]*`).Draw(t, "pattern")
		cluster := rapid.StringMatching(`[ab-]+`).Draw(t, "cluster")
		if got, fits := clusterIn(pattern, "ns", strings.ReplaceAll(pattern, clusterPlaceholder, cluster)); !fits || got != cluster {
			t.Fatalf("found %q, %t", got, fits)
		}
		other := rapid.StringMatching(`[ab-]*`).Draw(t, "other name")
		if got, fits := clusterIn(pattern, "ns", other); fits && strings.ReplaceAll(pattern, clusterPlaceholder, got) != other {
			t.Fatalf("found %q in a name that it does not give back", got)
		}
	})
}

func TestSpecForFillsACopy(t *testing.T) {
	spec := func(name, cluster, namespace, own string, grace time.Duration) config.Target {
		return config.Target{
			Name:     name,
			Discover: &config.Discover{Secrets: &config.SecretDiscovery{Name: "{cluster}-kubeconfig"}},
			Internal: &config.Connection{Secret: &config.SecretKey{Namespace: own, Name: cluster + "-kubeconfig"}, Server: "https://api." + namespace},
			Probes: []config.Probe{
				{NodeLeases: &config.NodeLeasesProbe{GracePeriod: grace}},
				{In: config.InManagement, Endpoints: &config.EndpointsProbe{Namespace: own, Service: cluster}},
				{In: config.InManagement, Workloads: &config.WorkloadsProbe{Namespace: own}},
				{In: config.InManagement, Resources: &config.ResourcesProbe{Namespace: own, Require: []string{cluster}}},
				{In: config.InTarget, Resources: &config.ResourcesProbe{}},
			},
			Dependents: []config.Dependent{
				{In: config.InManagement, Workload: &config.Workload{Namespace: own, Name: cluster}},
				{In: config.InManagement, Workload: &config.Workload{Namespace: "elsewhere"}},
				{In: config.InTarget, Annotation: &config.Annotation{Object: config.Objects{Selector: "of=" + cluster}}},
				{In: config.InManagement, Pods: &config.Pods{Namespace: own, Selectors: []config.Selector{{MatchLabels: map[string]string{"of": cluster}}}}},
			},
		}
	}
	pattern := func() config.Target { return spec("fleet", "{cluster}", "{namespace}", "", time.Minute) }

	entry := pattern()
	got := specFor(entry, "fleet/a", find{cluster: "a", namespace: "team", gracePeriod: time.Hour})
	if diff := cmp.Diff(spec("fleet/a", "a", "team", "team", time.Hour), got); diff != "" {
		t.Errorf("spec (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(pattern(), entry); diff != "" {
		t.Errorf("the entry was changed (-want +got):\n%s", diff)
	}
}

func TestATargetOutlivesItsSecretForAMoment(t *testing.T) {
	s := &Source{entry: &config.Target{Name: "fleet"}, members: map[string]*member{}}
	one, start := []find{{id: "one"}}, time.Now()
	s.admit(one, start)
	first := s.members["one"].Target

	s.admit(nil, start)
	if s.admit(one, start.Add(linger-1)); s.members["one"].Target != first {
		t.Error("a target that came back at once was made anew")
	}
	if lingering := s.admit(nil, start.Add(linger)); !lingering || len(s.members) != 1 {
		t.Error("its second absence was counted from the first")
	}
	if lingering := s.admit(nil, start.Add(2*linger)); lingering || len(s.members) != 0 {
		t.Error("a target that stayed away was kept")
	}
}

func TestKeepSecretKeepsOnlyWhatIsNamed(t *testing.T) {
	const raw = `{"metadata": {"namespace": "team", "name": "%s"}, "data": {"value": "YQ==", "ca.key": "Yg=="}}`
	name := secretName{pattern: "{cluster}-kubeconfig"}
	got, kept := keepSecret(fmt.Appendf(nil, raw, "a-kubeconfig"), name, []string{"value"})
	if !kept || got.cluster != "a" || !cmp.Equal(got.data, map[string][]byte{"value": []byte("a")}) {
		t.Errorf("kept %+v, %t; want cluster a with its one key", got, kept)
	}
	if _, kept := keepSecret(fmt.Appendf(nil, raw, "a-ca"), name, []string{"value"}); kept {
		t.Error("kept a Secret that does not fit the pattern")
	}
}

func TestKubeconfigsFromSecrets(t *testing.T) {
	const kubeconfig = `
apiVersion: v1
kind: Config
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1", %s}}]
users: [{name: u, user: {%s}}]
`
	for _, c := range []struct{ cluster, user, refusal string }{
		{user: "token: s3cret"},
		{user: "token: ''", refusal: "no token"},
		{user: "token: [s3cret]", refusal: "not a valid kubeconfig"},
		{user: "token: s3cret, exec: {command: plugin}", refusal: "uses exec"},
		{user: "auth-provider: {name: oidc}", refusal: "uses auth-provider"},
		{user: "token: s3cret, tokenFile: token", refusal: "uses tokenFile"},
		{user: "client-certificate: crt", refusal: "uses client-certificate"},
		{user: "client-certificate-data: YQ==, client-key: key", refusal: "uses client-key"},
		{user: "token: s3cret", cluster: "certificate-authority: ca", refusal: "uses certificate-authority"},
	} {
		client, err := untrustedConfig(fmt.Appendf(nil, kubeconfig, c.cluster, c.user), config.Connection{Server: "https://127.0.0.1:2"})
		switch {
		case c.refusal == "" && (err != nil || client.BearerToken != "s3cret" || client.Host != "https://127.0.0.1:2"):
			t.Errorf("%+v: got %v, %v; want the token, and the config's server", c, client, err)
		case c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal) || strings.Contains(err.Error(), "s3cret")):
			t.Errorf("%+v: error = %v, want that refusal and no credential", c, err)
		}
	}
}

func TestOnlyAShootThatIsAskedOneThingAtATimeMakesDoWithOneSocket(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*config.Target)
		want   bool
	}{
		"Gardener's prober":   {func(*config.Target) {}, true},
		"a single cluster":    {func(e *config.Target) { e.Discover = nil }, false},
		"a second probe":      {func(e *config.Target) { e.Probes = append(e.Probes, config.Probe{}) }, false},
		"another probe":       {func(e *config.Target) { e.Probes[0].NodeLeases = nil }, false},
		"its nodes are kept":  {func(e *config.Target) { e.NodeKeepAlive = &config.NodeKeepAlive{} }, false},
		"its nodes are asked": {func(e *config.Target) { e.Probes[0].NodeLeases.AskNodes = config.AskByProxy }, false},
	} {
		entry := config.Target{
			Discover: &config.Discover{Gardener: &config.GardenerDiscovery{}},
			Probes:   []config.Probe{{NodeLeases: &config.NodeLeasesProbe{}}},
		}
		if c.change(&entry); onlyListsLeases(&entry) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
