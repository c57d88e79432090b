package engine

import (
	"slices"
	"testing"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

func TestCommandsFitWhereTheDaemonRuns(t *testing.T) {
	target := &targets.Target{Name: "prod", Spec: config.Target{Internal: &config.Connection{Kubeconfig: "/etc/admin.conf", Server: "https://me:secret@127.0.0.1:6443"}}}
	for _, c := range []struct {
		in      Invocation
		release string
		flags   []string
	}{
		{
			Invocation{ConfigFile: "/etc/my config.yaml", StateDir: "/var/state"},
			"blackwatch release '--config=/etc/my config.yaml' --target=prod --state-dir=/var/state",
			[]string{"--kubeconfig=/etc/admin.conf", "--server=https://127.0.0.1:6443"},
		},
		{
			Invocation{ConfigFile: "/etc/config.yaml", Hostname: "blackwatch-x7", PodNamespace: "ops"},
			"kubectl exec --namespace=ops blackwatch-x7 -- blackwatch release --config=/etc/config.yaml --target=prod",
			[]string{"--kubeconfig=/etc/admin.conf", "--server=https://127.0.0.1:6443"},
		},
	} {
		held := report.Target{Dependents: []report.Dependent{{State: "Held"}}}
		if c.in.addCommands(&held, target, nil); held.Release != c.release || !slices.Equal(held.Access.Flags, c.flags) {
			t.Errorf("%+v: the release is %q, and the flags are %q", c.in, held.Release, held.Access.Flags)
		}
	}
}

func TestNoCommandOfAPodGoesToAnotherCluster(t *testing.T) {
	const own = ` --context="${CLUSTER_CONTEXT:?set it to your kubectl context for this cluster}"`
	in := Invocation{Hostname: "pod", PodNamespace: "ops"}
	file, secret := &config.Connection{Kubeconfig: "/k"}, &config.Connection{Secret: &config.SecretKey{Namespace: "n", Name: "s"}}
	patch, bypass := []string{"kubectl", "patch"}, []string{"blackwatch", "bypass", "w"}
	for _, c := range []struct{ got, want string }{
		{in.access(&config.Connection{}, nil).Quote(patch), "kubectl patch"},
		{in.access(file, nil).Quote(patch), "kubectl patch" + own},
		{in.access(file, nil).Quote(bypass), "kubectl exec -it --namespace=ops pod -- blackwatch bypass w --kubeconfig=/k"},
		{in.access(secret, file).Quote(bypass), "blackwatch bypass w" + own},
		{in.releaseCluster(secret, file, ""), "blackwatch release" + own},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestAReleaseWithoutConfigGoesOnlyWhereSomethingIsHeld(t *testing.T) {
	target := &targets.Target{Name: "prod", Spec: config.Target{Internal: &config.Connection{Kubeconfig: "/prod", Context: "a b", Server: "https://own"}, Dependents: []config.Dependent{
		{Name: "pod", StaticPod: "/kcm.yaml"},
		{Name: "web", Workload: &config.Workload{Namespace: "shop"}},
		{Name: "mcm", Workload: &config.Workload{Namespace: "shoot"}, In: config.InManagement},
	}}}
	for held, want := range map[string]string{
		"":    "",
		"pod": "blackwatch release --state-dir=/state",
		"web": "blackwatch release --kubeconfig=/prod '--context=a b' --server=https://own",
		"mcm": "blackwatch release --namespace=shoot --kubeconfig=/seed",
	} {
		shown := report.Target{Dependents: []report.Dependent{{Name: held, State: "Held"}}}
		Invocation{StateDir: "/state"}.releaseWithoutConfig(&shown, target, &config.Connection{Kubeconfig: "/seed"})
		if shown.Release != want {
			t.Errorf("with %q held: got %q, want %q", held, shown.Release, want)
		}
	}
}

func TestResumingEndsNoHold(t *testing.T) {
	const release = "blackwatch release --config=/c --target=prod"
	for state, want := range map[string]string{
		"Normal": release + " --for=0",
		"Held":   release + " --dependent=a --for=0 && " + release + " --dependent=c --for=0",
	} {
		shown := report.Target{Dependents: []report.Dependent{{Name: "a", State: "Overridden"}, {Name: "b", State: state}, {Name: "c", State: "Overridden"}}}
		shown.Gaps = []model.Gap{{Reason: model.GapReleased}}
		Invocation{ConfigFile: "/c"}.addCommands(&shown, &targets.Target{Name: "prod"}, nil)
		if shown.Resume != want {
			t.Errorf("beside a dependent that is %s: got %q, want %q", state, shown.Resume, want)
		}
	}
}

func TestATargetsCommandReleasesNoNamesake(t *testing.T) {
	all := []*targets.Target{{Name: "clusters/edge"}, {Name: "clusters/prod"}, {Name: "prod"}}
	for name, want := range map[string][]*targets.Target{"prod": all[2:], "edge": all[:1], "clusters": all[:2], "": all} {
		if chosen, err := newRelease(ReleaseOptions{Target: name}).choose(all); err != nil || !slices.Equal(chosen, want) {
			t.Errorf("--target=%s chooses %d targets, want %d: %v", name, len(chosen), len(want), err)
		}
	}
}
