package journal

import (
	"slices"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/internal/show/history"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

func newJournal() *Journal {
	log, _ := test.NewNullLogger()
	return &Journal{Log: logrus.NewEntry(log), History: &history.Log{}, Target: "prod"}
}

func verdictOf(kind string, state model.State, message string) verdict.Verdict {
	return verdict.Verdict{Name: kind, Kind: kind, Seen: true, Result: verdict.Result{State: state, Message: message}}
}

// see gives a journal the verdicts of all its probes.
func see(j *Journal, verdicts ...verdict.Verdict) {
	var (
		in     policy.Inputs
		probes []report.Probe
	)
	for _, v := range verdicts {
		shown := report.Probe{Name: v.Name, Kind: v.Kind, State: v.State, Reason: v.Reason, Message: v.Message, Evidence: v.Evidence}
		if v.Tolerated {
			shown.State = model.Degraded
		}
		probes, in.Verdicts = append(probes, shown), append(in.Verdicts, policy.Verdict{Probe: &config.Probe{}})
	}
	j.Probes = func() []report.Probe { return probes }
	j.Inputs(verdicts, in)
}

func wantIncidents(t *testing.T, j *Journal, want ...string) {
	t.Helper()
	var got []string
	for _, incident := range j.History.Incidents() {
		if incident.End.IsZero() {
			incident.Cause += ", not over"
		}
		got = append(got, incident.Cause)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the incidents are %q, want %q", got, want)
	}
}

func TestAFaultThatIsShownAsDegradedSwallowsNoOutage(t *testing.T) {
	j, nodes := newJournal(), verdictOf("nodes", model.Black, "nodes are not ready")
	nodes.Tolerated = true
	see(j, nodes)
	wantIncidents(t, j)

	see(j, nodes, verdictOf("apiserver", model.Black, "unreachable"))
	see(j, nodes, verdictOf("apiserver", model.Up, "ready"))
	wantIncidents(t, j, "unreachable")

	time.Sleep(time.Millisecond) // an incident is known by the millisecond in which it began
	nodes.Tolerated = false
	see(j, nodes)
	wantIncidents(t, j, "unreachable", "nodes are not ready, not over")
}

func TestAnOutageBesideAnOldFaultHasItsOwnOnset(t *testing.T) {
	j, old := newJournal(), verdictOf("workloads", model.Black, "dns is down")
	j.History.Record("prod", history.Entry{Time: time.Now().Add(-48 * time.Hour), Kind: history.Probe, Name: old.Name, Effect: history.Opens})
	see(j, old)
	see(j, old, verdictOf("apiserver", model.Black, "unreachable"))
	if onset := j.Onset(); onset.Cause.Summary != "unreachable" || time.Since(onset.Start) > time.Hour {
		t.Errorf("a hold would record %+v", onset)
	}
	see(j, old, verdictOf("apiserver", model.Up, "ready"))
	wantIncidents(t, j, "dns is down, not over", "unreachable")
}

func TestAControllerThatWeHoldIsNoPartOfTheExtent(t *testing.T) {
	for held, want := range map[string][]string{"kube-controller-manager": nil, "cluster-autoscaler": {"it is silent"}} {
		j, kubelets, controller := newJournal(), verdictOf("nodeLeases", model.Black, "nodes are silent"), verdictOf("controllerLease", model.Black, "it is silent")
		controller.Evidence.Faults = []evidence.Fault{{Subject: evidence.Subject{Kind: evidence.Controller, Name: "kube-controller-manager"}, Summary: controller.Message}}
		j.Controllers = map[string]string{"dependent": held}
		see(j, kubelets)
		j.Dependent("dependent", scaler.Status{State: scaler.Held})
		see(j, kubelets, controller)
		if all := j.History.Incidents(); len(all) != 1 || !slices.Equal(all[0].Extent, want) {
			t.Errorf("while %s is held: %+v, want the extent %q", held, all, want)
		}
	}
}

func TestAControllerThatAPeerHoldsIsNoPartOfTheExtent(t *testing.T) {
	for state, want := range map[model.PeerState][]string{model.PeerActing: nil, model.PeerSilent: {"it is silent"}} {
		j, kubelets, controller := newJournal(), verdictOf("nodeLeases", model.Black, "nodes are silent"), verdictOf("controllerLease", model.Black, "it is silent")
		controller.Evidence.Faults = []evidence.Fault{{Subject: evidence.Subject{Kind: evidence.Controller, Name: "kube-controller-manager"}, Summary: controller.Message}}
		j.Controllers = map[string]string{"dependent": "kube-controller-manager"}
		see(j, kubelets)
		j.Installation(model.Installation{Peers: []model.Peer{{Node: "cp-2", State: state, Status: model.PeerStatus{Held: []string{"dependent"}}}}})
		see(j, kubelets, controller)
		if all := j.History.Incidents(); len(all) != 1 || !slices.Equal(all[0].Extent, want) {
			t.Errorf("while the peer is %s: %+v, want the extent %q", state, all, want)
		}
	}
}

func TestALostHostMakesAnIncidentUnlessItWasCordoned(t *testing.T) {
	j := newJournal()
	withThird := func(third model.ControlPlaneHost) {
		third.Name = "c"
		j.Installation(model.Installation{HostsListed: true, Hosts: []model.ControlPlaneHost{{Name: "a"}, {Name: "b"}, third}})
	}
	withThird(model.ControlPlaneHost{DownSince: time.Now(), Cordoned: true})
	wantIncidents(t, j)
	withThird(model.ControlPlaneHost{DownSince: time.Now()})
	j.Installation(model.Installation{})
	wantIncidents(t, j, "1 of 3 control-plane hosts cannot be heard from: c, not over")
	withThird(model.ControlPlaneHost{})
	wantIncidents(t, j, "1 of 3 control-plane hosts cannot be heard from: c")
}

func TestDeadNodesMakeAnIncidentIfTheyPage(t *testing.T) {
	j, kubelets := newJournal(), verdictOf("nodeLeases", model.Degraded, "1 of 3 nodes are dead")
	kubelets.Reason = model.ReasonSomeNodesSilent
	see(j, kubelets)
	wantIncidents(t, j)

	kubelets.Reason, kubelets.Message = model.ReasonNodesNotAnswering, "2 of 3 nodes are dead"
	see(j, kubelets)
	wantIncidents(t, j, "2 of 3 nodes are dead, not over")
	if j.Onset().Cause.ID == "" {
		t.Error("the cause is no finding, so the next one would replace it")
	}
	see(j, verdictOf("nodeLeases", model.Up, "all renew"))
	wantIncidents(t, j, "2 of 3 nodes are dead")
}

func TestNodesThatAreKeptSoonAfterAnIncidentMakeAnother(t *testing.T) {
	j := newJournal()
	see(j, verdictOf("apiserver", model.Black, "unreachable"))
	see(j, verdictOf("apiserver", model.Up, "ready"))
	silentSince := j.History.Incidents()[0].End.Add(time.Millisecond)
	time.Sleep(2 * time.Millisecond)

	j.Action(model.Action{Time: time.Now(), Dependent: "nodes", Action: model.ActionKeepAlive, Outcome: model.Done})
	kubelets := verdictOf("nodeLeases", model.Degraded, "one is silent")
	kubelets.Zones = []model.ZoneCount{{Renewing: 2, Kept: 1}}
	kubelets.Nodes = &model.NodeSurvey{Silent: []model.SilentNode{{Name: "a", SilentSince: silentSince, Lease: model.NodeLease{Kept: true}}}}
	see(j, kubelets)
	wantIncidents(t, j, "unreachable", "1 of 3 nodes have stopped renewing their Lease: a, not over")
}

func TestTheIncidentOfKeptNodesBeginsWithTheirFirstRenewal(t *testing.T) {
	j, silentSince := newJournal(), time.Now().Add(-time.Minute)
	keep := func(at time.Time, message string) {
		j.Action(model.Action{Time: at, Dependent: "nodes", Action: model.ActionKeepAlive, Outcome: model.Done, Message: message})
	}
	keep(silentSince.Add(-time.Hour), "keeping a node whose kubelet was back before the next list")
	keep(silentSince.Add(20*time.Second), "keeping a")
	kubelets := verdictOf("nodeLeases", model.Degraded, "one is silent")
	kubelets.Zones = []model.ZoneCount{{Renewing: 2, Kept: 1}}
	kubelets.Nodes = &model.NodeSurvey{Silent: []model.SilentNode{{Name: "a", SilentSince: silentSince, Lease: model.NodeLease{Kept: true}}}}
	see(j, kubelets)
	keep(time.Now(), "keeping b")
	kubelets.Zones = []model.ZoneCount{{Renewing: 1, Kept: 2}}
	see(j, kubelets)

	var got []string
	for _, incident := range j.History.Incidents() {
		for _, entry := range incident.Timeline {
			got = append(got, entry.Message)
		}
	}
	if want := []string{"keeping a", "1 of 3 nodes kept Ready", "keeping b", "2 of 3 nodes kept Ready"}; !slices.Equal(got, want) {
		t.Errorf("the history has %q, want %q", got, want)
	}
}
