package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const peersOutagePage = "firing BlackwatchProbeBlack kubelets"

func TestBlackwatchSaysWhetherItWouldProtect(t *testing.T) {
	t.Parallel()
	held := coreTarget + coreKubeletsProbe + coreHeld("kubelets", "kube-controller-manager")
	for name, tc := range map[string]struct {
		config string
		before func(*hostRig)
		args   []string
		want   []string
	}{
		"watch only":   {config: coreTarget, want: []string{"WatchOnly"}},
		"a dry run":    {config: held, args: []string{"--dry-run"}, want: []string{"DryRun"}},
		"maintenance":  {config: held + `  maintenance: [{schedule: "* * * * *", duration: 1h}]`, want: []string{"Paused"}},
		"add-ons only": {config: coreTarget + coreKubeletsProbe + coreHeld("kubelets", "autoscaler"), want: []string{"PodsNotKept"}},
		"a missing grant": {config: held, want: []string{"CannotAct"}, before: func(r *hostRig) {
			r.vars["INTERNAL"] = r.Kubeconfig(r.User(controlplane.Allow("", controlplane.Rule("get list watch", "*", "*"))), r.URL)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := hostParallel(t)
			r.kubelets(0)
			r.Deployment("kube-controller-manager", 1)
			r.Deployment("autoscaler", 1)
			if tc.before != nil {
				tc.before(r)
			}
			d := r.run(tc.config, tc.args...)
			peersWaitGaps(d, tc.want...)
			_, metrics := d.Get("/metrics")
			coreWantText(t, "the metrics", metrics, `blackwatch_protected{target="prod"} 0`, fmt.Sprintf(`blackwatch_unprotected{reason=%q,target="prod"} 1`, tc.want[0]))
			_, page := d.Get("/")
			coreWantText(t, "the page", page, "not protected ("+tc.want[0])
			coreWantText(t, "the table", peersTable(t, d), "not protected ("+tc.want[0])
			if tc.args == nil {
				harness.Must(t, peersHasGaps(peersCheck(r, d), tc.want...))
			}
		})
	}
	t.Run("protected, released and blind", func(t *testing.T) {
		r := hostParallel(t)
		kubelets, path := r.kubelets(0), r.Proxy()
		r.vars["INTERNAL"] = r.Kubeconfig(r.user, path.URL)
		r.Deployment("kube-controller-manager", 1)
		d := r.run(held)
		peersWaitGaps(d)
		harness.Must(t, peersHasGaps(peersCheck(r, d)))

		r.release(d, "--all")
		peersWaitGaps(d, "Released")
		harness.Must(t, peersHasGaps(peersCheck(r, d), "Released"))
		r.release(d, "--all", "--for", "0")
		peersWaitGaps(d)

		path.Set(controlplane.Refuse)
		d.WaitProbe("prod", "kubelets", "Unknown")
		coreWantText(t, "the table", peersTable(t, d), "Blind", "probe kubelets would not see an outage")
		path.Set(controlplane.Pass)
		peersWaitGaps(d)
		kubelets.CutOff()
		r.WaitReplicas("kube-controller-manager", 0)
	})
}

func peersCheck(r *hostRig, d *harness.Daemon) harness.Status {
	r.t.Helper()
	result := harness.Command{Args: []string{"check", "--config", d.ConfigPath, "--state-dir", r.stateDir, "-o", "json"}}.Run(r.t)
	status, err := harness.ParseStatus([]byte(result.Stdout))
	harness.Must(r.t, err)
	return status
}

func TestAHostThatWouldNotActIsSaidBeforeTheOutage(t *testing.T) {
	r := newPeersRig(t)
	rehearsal := r.start(2, "--dry-run")
	harness.Must(t, peersHasGaps(peersCheck(r.hosts[2], rehearsal), "NoDaemon"))
	first := r.start(0)
	r.start(1)
	harness.Eventually(t, func() error {
		if table := peersTable(t, first); !strings.Contains(table, "cp-1 Acting") || !strings.Contains(table, "cp-2 Absent") {
			return errors.New(table)
		}
		return nil
	})
	coreWantText(t, "the status", string(peersWaitGaps(first, "PeerMissing").Raw), "a controller-manager on cp-2 would take over")

	rehearsal.Stop()
	third := r.start(2)
	peersWaitGaps(first)
	harness.Must(t, peersHasGaps(peersCheck(r.hosts[0], first)))

	// While all is well, the Leases are only renewed.
	annotations := func() string {
		leases, err := r.hosts[0].Client.CoordinationV1().Leases("kube-system").List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=blackwatch"})
		harness.Must(t, err)
		var all []string
		for _, lease := range leases.Items {
			all = append(all, fmt.Sprint(lease.Annotations))
		}
		return strings.Join(all, " ")
	}
	calm := annotations()
	harness.Consistently(t, coreQuiet/2, func() error {
		if now := annotations(); now != calm {
			return fmt.Errorf("%s became %s", calm, now)
		}
		return nil
	})

	third.Kill()
	peersWaitGaps(first, "PeerMissing")
	coreWantText(t, "the table", peersTable(t, first), "cp-2 Silent")
}

func TestThreeHostsPageOnceForOneCause(t *testing.T) {
	r := newPeersRig(t)
	r.startAll()
	r.workers.CutOff()
	r.daemons[0].WaitProbe("prod", "kubelets", "Black")
	r.leader.Pause()
	for _, d := range r.daemons {
		d.WaitDependent("prod", "controller-manager", "Held")
		d.WaitProbe("prod", "controller", "Black")
		if header, _, _ := strings.Cut(peersTable(t, d), "Targets"); !strings.Contains(header, "active") || strings.Contains(header, "standing by") {
			t.Errorf("the header of a host that holds is %q", header)
		}
	}
	harness.Eventually(t, r.paged(peersOutagePage))
	harness.Consistently(t, 3*coreQuiet, r.paged(peersOutagePage)) // longer than an alert waits for a peer

	events, err := r.hosts[0].Client.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=Node,reason=Held"})
	harness.Must(t, err)
	for _, node := range r.controlPlane.Names {
		if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.InvolvedObject.Name == node }) {
			t.Errorf("Node %s has no Event among %v", node, events.Items)
		}
	}

	r.workers.Reconnect()
	for _, d := range r.daemons {
		d.WaitDependent("prod", "controller-manager", "Normal")
	}
	r.leader.Resume()
	over := r.paged(peersOutagePage, "resolved BlackwatchProbeBlack kubelets")
	harness.Eventually(t, over)
	harness.Consistently(t, coreQuiet, over)
}

func TestAHostThatHoldsNothingTellsTheSameIncident(t *testing.T) {
	r := newPeersRig(t)
	holder, onlooker := r.start(0), r.start(1, "--dry-run")
	coreWaitAllUp(holder)
	coreWaitAllUp(onlooker)
	r.workers.CutOff()
	onlooker.WaitProbe("prod", "kubelets", "Black")
	harness.Eventually(t, func() error {
		return fleetMentions("status", []string{peersTable(t, onlooker)}, "Held controller-manager on cp-0")
	})
	r.leader.Pause()
	holder.WaitProbe("prod", "controller", "Black")
	onlooker.WaitProbe("prod", "controller", "Black")
	if found := onlooker.Status().Target("prod").Findings; len(found) != 1 {
		t.Errorf("the controller that a peer holds is a cause of its own: %+v", found)
	}
	r.leader.Resume()
	r.workers.Reconnect()
	for _, d := range []*harness.Daemon{holder, onlooker} {
		if incident := historyWait(t, 1, "--address", d.Address)[0]; !strings.Contains(incident.Cause, "5 of 5 nodes") || len(incident.Extent) > 0 {
			t.Errorf("the cause is %q, and the extent %q", incident.Cause, incident.Extent)
		}
	}
}

func TestHostsThatCannotAgreeAllPage(t *testing.T) {
	r := newPeersRig(t)
	r.hosts[1].intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.URL.Query().Get("labelSelector") == "app.kubernetes.io/name=blackwatch" {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(w, request)
	})
	r.start(0)
	peersWaitGaps(r.start(1), "PeersUnseen")
	r.workers.CutOff()
	r.daemons[0].WaitProbe("prod", "kubelets", "Black")
	r.leader.Pause()
	harness.Eventually(t, r.paged(peersOutagePage, peersOutagePage))
}

func TestAHoldIsNotHeldWhileAStandbyLeads(t *testing.T) {
	r := newPeersRig(t)
	process := r.hosts[0].withProcess()
	d := r.start(0)
	r.leader.Stop()
	leases := r.hosts[0].Client.CoordinationV1().Leases("kube-system")
	standbyRenews := func() {
		lease, err := leases.Get(t.Context(), "kube-controller-manager", metav1.GetOptions{})
		harness.Must(t, err)
		lease.Spec.HolderIdentity, lease.Spec.RenewTime = new("cp-2_0b1e"), new(metav1.NowMicro())
		_, err = leases.Update(t.Context(), lease, metav1.UpdateOptions{})
		harness.Must(t, err)
	}
	whileItLeads := func(check func() error) func() error { return func() error { standbyRenews(); return check() } }

	r.workers.CutOff()
	harness.Eventually(t, whileItLeads(process.manifestIsAway))
	process.end()
	holding := truthStays(d, "controller-manager", "Holding", "held by cp-2;")
	harness.Eventually(t, whileItLeads(holding))
	harness.Eventually(t, whileItLeads(hostAll(holding, r.paged(peersOutagePage, "firing BlackwatchHoldNotInEffect"))))
	r.pager.wait("BlackwatchHoldNotInEffect", "held by cp-2;")
	d.WaitDependent("prod", "controller-manager", "Held")
}

func TestReleaseReachesEveryHostOrNamesIt(t *testing.T) {
	r := newPeersRig(t)
	r.startAll()
	r.workers.CutOff()
	harness.Eventually(t, func() error {
		if table := peersTable(t, r.daemons[0]); strings.Count(table, "it holds controller-manager") != 3 {
			return errors.New(table)
		}
		return nil
	})
	r.daemons[2].Kill()
	release := harness.Command{Args: []string{"release", "--config", r.daemons[0].ConfigPath, "--state-dir", r.hosts[0].stateDir}}
	result := release.Run(t)
	coreWantText(t, "the output", result.Output(), "Searched: host cp-1, through its daemon", "host cp-2 was not reached", "Not searched: host cp-2")
	if result.Code != 1 {
		t.Errorf("exit code %d, want 1", result.Code)
	}
	inPlace := func(host int) func() error {
		return func() error {
			return hostOnlyFile(r.hosts[host].manifest, "kube-controller-manager.yaml", hostManifestText)
		}
	}
	harness.Consistently(t, coreQuiet, hostAll(inPlace(0), inPlace(1)))
	r.daemons[1].WaitDependent("prod", "controller-manager", "Overridden")
	if inPlace(2)() == nil {
		t.Error("the host with no daemon was released")
	}

	r.daemons[2].Restart() // it finds the request
	r.daemons[2].WaitDependent("prod", "controller-manager", "Overridden")
	harness.Must(t, inPlace(2)())

	r.hosts[0].release(r.daemons[0], "--for", "0")
	for _, d := range r.daemons {
		d.WaitDependent("prod", "controller-manager", "Holding")
	}
}

func TestAControlPlaneHostThatIsDownPagesOnce(t *testing.T) {
	r := newPeersRig(t)
	r.startAll()
	hostDown := func(parts ...string) func(harness.Status) error {
		return func(s harness.Status) error {
			findings := s.Target("prod").Findings
			if len(findings) != 1 || findings[0].Reason != "ControlPlaneHostDown" || slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(findings[0].Summary, p) }) {
				return fmt.Errorf("findings = %+v, want one host finding with %q", findings, parts)
			}
			return nil
		}
	}
	// The kubelet of cp-1 is silent too, but its daemon shows that the host is up.
	r.controlPlane.CutOff("cp-1", "cp-2")
	r.daemons[2].Kill()
	harness.Consistently(t, 25*time.Second, r.paged())
	r.daemons[0].WaitStatus(hostDown("1 of 3", "cp-2"))
	r.daemons[1].WaitStatus(hostDown("1 of 3", "cp-2"))
	coreWantText(t, "the table", peersTable(t, r.daemons[0]), "1 Black")
	harness.Eventually(t, r.paged("firing BlackwatchProbeBlack hosts"))
	harness.Consistently(t, coreQuiet, r.paged("firing BlackwatchProbeBlack hosts"))

	r.daemons[1].Kill()
	r.daemons[0].WaitStatus(hostDown("2 of 3", "quorum"))
	r.pager.wait("firing", "quorum")

	r.controlPlane.Reconnect()
	r.daemons[0].WaitStatus(func(s harness.Status) error {
		if findings := s.Target("prod").Findings; len(findings) > 0 {
			return fmt.Errorf("findings = %+v, want none", findings)
		}
		return nil
	})
	incident := historyWait(t, 1, "--address", r.daemons[0].Address)[0]
	coreWantText(t, "the cause", incident.Cause, "1 of 3 control-plane hosts", "cp-2")
	coreWantText(t, "the extent", strings.Join(incident.Extent, "; "), "no quorum")
}

func TestOneHostIsEnoughToKeepNodesAndPagesOnce(t *testing.T) {
	r := newPeersRig(t)
	r.config = strings.Replace(peersConfig, "gracePeriod: 8s", "gracePeriod: 16s", 1) + "  nodeKeepAlive: {probe: kubelets}\n"
	first := r.start(0)
	peersWaitGaps(r.start(1)) // though cp-2 has no daemon
	peersWaitGaps(first)

	r.workers.CutOff(r.workers.Names[0])
	r.pager.wait("firing", `"alertname":"BlackwatchNodesKept"`, `"severity":"warning"`)
	harness.Must(t, r.paged()())
	r.workers.CutOff()
	harness.Eventually(t, r.paged(peersOutagePage))
	harness.Consistently(t, 3*coreQuiet, r.paged(peersOutagePage))
	r.workers.Reconnect()
	over := []string{peersOutagePage, "resolved BlackwatchProbeBlack kubelets"}
	harness.Eventually(t, r.paged(over...))

	r.workers.PowerOff(r.workers.Names[:3]...)
	dead := r.paged(append(over, "firing BlackwatchNodesDead kubelets")...)
	harness.Eventually(t, dead)
	harness.Consistently(t, 3*coreQuiet, dead)

	r.hosts[0].release(first, "--all")
	coreWantText(t, "the check", string(peersCheck(r.hosts[0], first).Raw), "nodeKeepAlive: released by hand")
	peersWaitGaps(r.daemons[1], "Released")
}
