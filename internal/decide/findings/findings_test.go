package findings

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

func seen(kind string, state model.State, faults ...evidence.Fault) Observation {
	return Observation{Probe: kind, Kind: kind, Result: verdict.Result{State: state, Reason: "Why", Evidence: evidence.Evidence{Faults: faults}}}
}

func backend(name string, stops, needs evidence.Capability) evidence.Fault {
	return evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Service, Name: name}, Stops: stops, Needs: needs,
		Parts: []evidence.Subject{{Kind: evidence.Webhook, Name: name}},
	}
}

// outline writes findings as "id=State(effects)".
func outline(found []Finding) string {
	var parts []string
	for _, f := range found {
		part := f.ID + "=" + f.State.String()
		if len(f.Effects) > 0 {
			part += "(" + outline(f.Effects) + ")"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

func TestDiagnose(t *testing.T) {
	const black = model.Black
	webhooks := func(faults ...evidence.Fault) Observation { return seen("webhooks", black, faults...) }
	renewal := func(blamed string, needs evidence.Capability) Observation {
		return seen("leaseRenewal", black, evidence.Fault{
			Subject: evidence.Subject{Kind: evidence.Renewal}, Stops: evidence.LeaderLeases, Needs: needs,
			BlamedOn: evidence.Subject{Kind: evidence.Webhook, Name: blamed},
		})
	}
	manager, kubelets := seen("controllerLease", black), seen("nodeLeases", black)
	manager.Culprits = []string{"kube-controller-manager"}
	elsewhere := seen("endpoints", black, backend("a", 0, evidence.LiveNodes))
	elsewhere.Management = true
	blind := seen("nodes", model.Unknown)
	blind.Evidence.PathDown = true
	partly := seen("webhooks", model.Up)
	partly.Evidence.Unseen = &evidence.Unseen{Reason: "MayNot"}
	refused := func(workload, webhook string) evidence.Fault {
		return evidence.Fault{
			Subject: evidence.Subject{Name: workload}, Reason: model.ReasonPodsNotCreated, BlamedOn: evidence.Subject{Kind: evidence.Webhook, Name: webhook},
		}
	}
	hanging := func(name string) evidence.Fault { return backend(name, 0, evidence.BackendNetwork) }
	answers := seen("discovery", model.Up)
	answers.Evidence.Works = evidence.BackendNetwork
	bypassable := backend("a", evidence.Pods|evidence.NodeLeases, evidence.BackendNetwork)
	bypassable.Repair = evidence.Command{"bypass"}
	plugin := refused("cni", "a")
	plugin.Subject.Kind, plugin.Stops = evidence.DaemonSet, evidence.PodNetwork
	waitingPlugin := evidence.Fault{Subject: plugin.Subject, Stops: evidence.PodNetwork, Needs: evidence.LiveNodes}
	lostAt := time.Unix(1e9, 0)
	lostNode := evidence.Fault{Subject: evidence.Subject{Kind: evidence.Nodes}, Stops: evidence.PodHosting, Members: []evidence.Member{{Node: "n", Since: lostAt}}}
	onLostNode := func(after time.Duration) evidence.Fault {
		pod := evidence.Member{Node: "n", Lacks: evidence.PodHosting, Since: lostAt.Add(after)}
		return evidence.Fault{Subject: evidence.Subject{Kind: evidence.Deployment, Name: "web"}, Members: []evidence.Member{pod}}
	}
	lostCopy := onLostNode(0)
	lostCopy.Subject, lostCopy.Reason = evidence.Subject{Kind: evidence.Controller, Name: "kube-controller-manager"}, model.ReasonStaticPodDown
	const silent = "controller/kube-controller-manager=Black"

	for name, tc := range map[string]struct {
		observations []Observation
		holds        []Hold
		want         string
	}{
		"healthy": {observations: []Observation{seen("apiserver", model.Up)}},
		"the deadlock": {
			observations: []Observation{manager, renewal("a", 0), webhooks(backend("a", evidence.LeaderLeases, 0), backend("b", 0, 0))},
			want:         "service/a=Black(lease-renewal=Black(" + silent + ")) service/b=Black",
		},
		"with no renewal probe": {
			observations: []Observation{manager, webhooks(backend("a", evidence.LeaderLeases, 0))},
			want:         "service/a=Black(" + silent + ")",
		},
		"renewals work": {
			observations: []Observation{manager, seen("leaseRenewal", model.Up), webhooks(backend("a", evidence.LeaderLeases, 0))},
			want:         silent + " service/a=Black",
		},
		"a hang that fails open is as bad as its effects": {
			observations: []Observation{seen("webhooks", model.Degraded, backend("a", evidence.LeaderLeases, 0)), renewal("", evidence.LeaderLeases)},
			want:         "service/a=Black(lease-renewal=Black)",
		},
		"by harm": {
			observations: []Observation{webhooks(backend("a", 0, 0), backend("b", evidence.BuiltInWrites, 0), backend("c", evidence.Pods, 0)), kubelets},
			want:         "kubelets/nodeLeases=Black service/c=Black service/b=Black service/a=Black",
		},
		"each could explain the other": {
			observations: []Observation{webhooks(backend("a", evidence.NodeLeases, evidence.LiveNodes), backend("b", 0, evidence.LiveNodes)), kubelets},
			want:         "service/a=Black(kubelets/nodeLeases=Black(service/b=Black))",
		},
		"workloads name who refuses their pods": {
			observations: []Observation{seen("workloads", black, refused("x", "a"), refused("y", "live"), refused("z", "live")), webhooks(backend("a", evidence.Pods, 0))},
			want:         "service/a=Black(x=Black) webhook/live=Black(y=Black z=Black)",
		},
		"a webhook refuses the pods of the plugin that it needs": {
			observations: []Observation{webhooks(bypassable), seen("workloads", black, plugin)},
			want:         "service/a=Black(daemonset/cni=Black)",
		},
		"the same, though nothing names the webhook": {
			observations: []Observation{seen("workloads", black, waitingPlugin), webhooks(bypassable), kubelets},
			want:         "service/a=Black(kubelets/nodeLeases=Black(daemonset/cni=Black))",
		},
		"two backends that hang are two causes": {
			observations: []Observation{webhooks(hanging("a"), hanging("b"))},
			want:         "service/a=Black service/b=Black",
		},
		"three are the network": {
			observations: []Observation{webhooks(hanging("a"), hanging("b"), hanging("c"))},
			want:         "network=Black(service/a=Black service/b=Black service/c=Black)",
		},
		"unless a fourth answers": {
			observations: []Observation{webhooks(hanging("a"), hanging("b"), hanging("c")), answers},
			want:         "service/a=Black service/b=Black service/c=Black",
		},
		"a pod fails as its node does": {
			observations: []Observation{seen("nodes", black, lostNode), seen("workloads", black, onLostNode(-time.Minute))},
			want:         "nodes=Black(deployment/web=Black)",
		},
		"a pod failed long before its node": {
			observations: []Observation{seen("nodes", black, lostNode), seen("workloads", black, onLostNode(-time.Hour))},
			want:         "nodes=Black deployment/web=Black",
		},
		"a controller's copy is lost with its node": {
			observations: []Observation{seen("nodes", model.Degraded, lostNode), seen("workloads", model.Degraded, lostCopy)},
			want:         "nodes=Degraded(controller/kube-controller-manager=Degraded)",
		},
		"that does not explain why no other copy leads": {
			observations: []Observation{seen("nodes", model.Degraded, lostNode), seen("workloads", model.Degraded, lostCopy), manager},
			want:         silent + " nodes=Degraded",
		},
		"a controller needs the workload that runs it": {
			observations: []Observation{manager, seen("workloads", black, evidence.Fault{Subject: evidence.Subject{Kind: evidence.Deployment, Name: "kube-controller-manager"}})},
			want:         "deployment/kube-controller-manager=Black(" + silent + ")",
		},
		"two probes see one backend": {
			observations: []Observation{seen("discovery", model.Degraded, backend("a", 0, 0)), webhooks(backend("a", 0, 0))},
			want:         "service/a=Black",
		},
		"another cluster is another matter": {
			observations: []Observation{kubelets, elsewhere},
			want:         "kubelets/nodeLeases=Black management/service/a=Black",
		},
		"our hold stops the controller": {
			observations: []Observation{manager, kubelets},
			holds:        []Hold{{Name: "kube-controller-manager", DependsOn: []string{"nodeLeases"}}},
			want:         "kubelets/nodeLeases=Black(hold/kube-controller-manager=Degraded(" + silent + "))",
		},
		"a hold on a controller for its own silence": {
			observations: []Observation{manager},
			holds:        []Hold{{Name: "other", DependsOn: []string{"controllerLease"}}},
			want:         silent + "(hold/other=Degraded)",
		},
		"blind because of the outage":   {observations: []Observation{blind, seen("apiserver", black)}, want: "apiserver=Black"},
		"blind, with no probe to blame": {observations: []Observation{blind}, want: "unknown/Why=Unknown"},
		"unseen is said once, and last": {
			observations: []Observation{seen("a", model.Unknown), seen("b", model.Unknown), partly, seen("c", model.Degraded)},
			want:         "probe/c=Degraded unknown/Why=Unknown untried/webhooks=Unknown",
		},
	} {
		if got := outline(Diagnose(Input{Observations: tc.observations, Holds: tc.holds})); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
	}
}

func TestTwoProbesOfTheSameKubeletsMakeOneFinding(t *testing.T) {
	silent := func(probe string, state model.State, nodes ...string) Observation {
		o := seen(kindNodeLeases, state)
		o.Probe, o.Evidence.SilentNodes = probe, nodes
		return o
	}
	for want, observations := range map[string][]Observation{
		"kubelets/b=Black(kubelets/a=Black)":    {silent("a", model.Black, "x", "y"), silent("b", model.Black, "y")},
		"kubelets/a=Black(kubelets/b=Degraded)": {silent("a", model.Black, "x"), silent("b", model.Degraded, "x")},
		"kubelets/a=Black kubelets/b=Black":     {silent("a", model.Black, "x"), silent("b", model.Black, "y")},
	} {
		if got := outline(Diagnose(Input{Observations: observations})); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAStoryTellsOfTheSameKubeletsOnce(t *testing.T) {
	silent := func(probe, reason string) Observation {
		o := seen(kindNodeLeases, model.Black)
		o.Probe, o.Reason, o.Message, o.Evidence.SilentNodes = probe, reason, reason, []string{"x"}
		return o
	}
	for _, heldFor := range []string{"a", "b"} {
		holds := []Hold{{Name: "autoscaler", Subject: "the autoscaler", DependsOn: []string{heldFor}}}
		found := Diagnose(Input{Observations: []Observation{silent("a", "Silent"), silent("b", "Silent")}, Holds: holds})
		if got, want := found[0].Story(), "Silent → Blackwatch is holding the autoscaler"; got != want {
			t.Errorf("with a hold for %s, the story is %q, want %q", heldFor, got, want)
		}
	}
	found := Diagnose(Input{Observations: []Observation{silent("a", "Dead"), silent("b", "Silent")}})
	if got := found[0].Chain(); len(got) != 2 {
		t.Errorf("the chain is %q, want both of two reasons", got)
	}
}

func TestOneSubjectKeepsAllThatWasSeen(t *testing.T) {
	early, late := backend("a", 0, 0), backend("a", 0, 0)
	early.Degraded, early.Reason, early.Blocks, early.Since = true, "Lesser", []string{"an API"}, time.Unix(1, 0)
	late.Reason, late.Blocks, late.Since = "Graver", []string{"pods"}, time.Unix(2, 0)
	f := Diagnose(Input{Observations: []Observation{seen("discovery", model.Black, early), seen("webhooks", model.Black, late)}})[0]
	if f.Reason != "Graver" || f.Probe != "webhooks" || !f.Since.Equal(early.Since) || !slices.Equal(f.Blocks, []string{"pods", "an API"}) {
		t.Errorf("finding = %+v", f)
	}
}

func TestASubjectsOwnErrorSpeaksBeforeWhatWasInferred(t *testing.T) {
	etcd := evidence.Subject{Kind: evidence.Etcd}
	counted := seen("webhooks", model.Black, evidence.Fault{Subject: etcd, Reason: model.ReasonEtcdRefusesWrites, Inferred: true})
	told := seen(kindLeaseRenewal, model.Black, evidence.Fault{Subject: etcd, Reason: model.ReasonEtcdFull})
	for _, observations := range [][]Observation{{counted, told}, {told, counted}} {
		if got := Diagnose(Input{Observations: observations})[0].Reason; got != model.ReasonEtcdFull {
			t.Errorf("with %s first the reason is %s, want EtcdFull", observations[0].Probe, got)
		}
	}
}

func TestABackendsWorkloadIsOfferedItsBypass(t *testing.T) {
	service := backend("a", evidence.Pods, 0)
	service.PodLabels, service.Repair = map[string]string{"app": "a"}, evidence.Command{"bypass"}
	workload := evidence.Fault{Subject: evidence.Subject{Kind: evidence.Deployment, Name: "a"}, PodLabels: map[string]string{"app": "a", "tier": "b"}}
	found := Diagnose(Input{Observations: []Observation{seen("webhooks", model.Black, service), seen("workloads", model.Black, workload)}})
	if outline(found) != "deployment/a=Black(service/a=Black)" || found[0].Repair != "bypass" {
		t.Errorf("findings = %+v", found)
	}
}

func TestEveryFaultIsInExactlyOneFinding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			faults []evidence.Fault
			want   []string
		)
		for i := range rapid.IntRange(1, 8).Draw(t, "faults") {
			capabilities := rapid.Map(rapid.UintMax(15), func(n uint) evidence.Capability { return evidence.Capability(n) })
			f := backend(fmt.Sprint(i), capabilities.Draw(t, "stops"), capabilities.Draw(t, "needs"))
			f.BlamedOn = evidence.Subject{Kind: evidence.Webhook, Name: fmt.Sprint(rapid.IntRange(0, 20).Draw(t, "blamed"))}
			faults, want = append(faults, f), append(want, fmt.Sprint("service/", i))
		}
		var got []string
		for _, root := range Diagnose(Input{Observations: []Observation{seen("webhooks", model.Black, faults...)}}) {
			for f := range root.All() {
				got = append(got, f.ID)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("findings = %v, want %v", got, want)
		}
	})
}

func TestAShellReadsBackTheWordsOfACommand(t *testing.T) {
	words := []string{"plain", "", "it's", "$(echo no)", "`echo no`", "a b;c", `{"a":["b"]}`, "*", "~", `\`}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", Quote(append(evidence.Command{"printf", `%s\n`}, words...), nil)).Output()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(strings.Join(words, "\n")+"\n", string(out)); diff != "" {
		t.Error(diff)
	}
}
