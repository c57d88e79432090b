package e2e

import (
	"encoding/json"
	"errors"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/show/history"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
	"github.com/blackwatch-dev/blackwatch/test/released"
)

func TestAnIncidentKeepsItsFirstCause(t *testing.T) {
	r := newRemedyWebhookRig(t)
	leader := r.Leader("leader")
	d := r.start(remedyWebhooksProbe + `  - {name: renewal, leaseRenewal: {namespace: $NS}}
  - {name: controller, controllerLease: {namespace: $NS, name: leader, staleAfter: 5s}}
`)
	d.WaitProbe("prod", "controller", "Up")
	d.WaitProbe("prod", "renewal", "Up")
	r.backend.Set(controlplane.WebhookRefuse)
	d.WaitProbe("prod", "renewal", "Black")
	d.WaitProbe("prod", "admission", "Black")
	leader.Pause()
	r.backend.Set(controlplane.WebhookAllow)
	d.WaitProbe("prod", "renewal", "Up")
	d.WaitProbe("prod", "controller", "Black")
	leader.Resume()
	d.WaitProbe("prod", "controller", "Up")

	incident := historyWait(t, 1, "--address", d.Address, "--target", "prod")[0]
	coreWantText(t, "the cause", incident.Cause, "webhook "+r.name)
	coreWantText(t, "the extent", strings.Join(incident.Extent, "; "), "leader has been silent")
	markdown := harness.MustRun(t, "history", "--address", d.Address, "-o", "markdown").Stdout
	coreWantText(t, "the Markdown", markdown, "## Incident on prod", "**Cause:** webhook "+r.name, "| controller | Black |")
	if got := harness.Run(t, "history", "--address", d.Address, "--target", "prd"); got.Code != 1 || !strings.Contains(got.Stderr, `no target "prd"`) {
		t.Errorf("the history of a target that does not exist: %+v", got)
	}
}

func TestASecondFaultOfOneProbeIsAnIncidentOfItsOwn(t *testing.T) {
	r, dir := coreParallel(t), t.TempDir()
	r.Deployment("dns", 1)
	r.Deployment("ingress", 1)
	d := r.start(coreTarget+"  - {name: apps, workloads: {namespace: $NS, require: [{name: dns}, {name: ingress}]}}\n", "--state-dir", dir)
	remove := func(name string) {
		harness.Must(t, r.Client.AppsV1().Deployments(r.Namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
		healthWait(d, "apps", "Black DeploymentMissing: "+name)
	}
	remove("dns")
	d.Stop()

	// The first fault began two days ago.
	file := filepath.Join(dir, "history.jsonl")
	stored, err := os.ReadFile(file)
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(file, regexp.MustCompile(`\d{4}-\d\d-\d\d`).ReplaceAllFunc(stored, func(date []byte) []byte {
		day, err := time.Parse(time.DateOnly, string(date))
		harness.Must(t, err)
		return []byte(day.AddDate(0, 0, -2).Format(time.DateOnly))
	}), 0o600))
	d.Restart()
	d.WaitProbe("prod", "apps", "Black")
	remove("ingress")
	r.Deployment("ingress", 1)

	incidents := historyWait(t, 2, "--address", d.Address)
	if first, second := incidents[0], incidents[1]; !first.End.IsZero() || !strings.Contains(second.Cause, "ingress") || len(second.Extent) > 0 {
		t.Errorf("want dns to last, and ingress to have ended by itself: %+v", incidents)
	}
	_, page := d.Get("/")
	links := regexp.MustCompile(`href="(history\?[^"]+)"`).FindAllStringSubmatch(page, -1)
	if len(links) != 2 {
		t.Fatalf("the page links to %q", links)
	}
	for _, link := range links {
		if _, markdown := d.Get("/" + html.UnescapeString(link[1])); strings.Count(markdown, "## Incident") != 1 {
			t.Errorf("%s leads to:\n%s", link[1], markdown)
		}
	}
}

func TestEachInstanceTellsTheSameIncident(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	config := restartElection + coreTarget + coreHeld("load-balancer", "web")
	leader := r.start(config)
	r.blackOut(leader)
	leader.WaitDependent("prod", "web", "Held")
	var first report.History
	harness.Must(t, json.Unmarshal([]byte(harness.MustRun(t, "history", "--address", leader.Address, "-o", "json").Stdout), &first))
	leader.Stop()

	// Neither has a state directory or saw it begin, and only one of them releases.
	pods := []*harness.Daemon{harness.Start(t, r.config(config)), harness.Start(t, r.config(config))}
	for _, pod := range pods {
		pod.WaitProbe("prod", "load-balancer", "Black")
		pod.WaitDependent("prod", "web", "Held")
		harness.Eventually(t, func() error {
			wrong, _, _ := strings.Cut(harness.MustRun(t, "status", "--address", pod.Address).Stdout, "WHAT BLACKWATCH IS DOING")
			return fleetMentions("cause", []string{wrong}, first.Incidents[0].Start.Format(time.TimeOnly)+" UTC (")
		})
	}
	r.restore(pods[0])
	want := history.Incident{Target: "prod", Start: first.Incidents[0].Start, Cause: first.Incidents[0].Cause, ReleasedBy: []string{"Blackwatch"}}
	for _, pod := range pods {
		got := historyWait(t, 1, "--address", pod.Address)[0]
		if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(got), cmpopts.IgnoreFields(got, "End", "Timeline")); diff != "" {
			t.Errorf("the incident (-want +got):\n%s", diff)
		}
	}
}

func TestANewPodKnowsSinceWhenNodesAreKept(t *testing.T) {
	r := newServingRig(coreParallel(t), 3)
	d := r.start(coreTarget + keepProbe + "  nodeKeepAlive: {probe: kubelets}\n")
	r.CutOff(r.Names[0])
	incident := func() (found history.Incident) {
		harness.Eventually(t, func() error {
			var h report.History
			_, body := d.Get("/history")
			harness.Must(t, json.Unmarshal([]byte(body), &h))
			if len(h.Incidents) != 1 || !strings.Contains(h.Incidents[0].Cause, "1 of 3 nodes") {
				return errors.New(body)
			}
			found = h.Incidents[0]
			return nil
		})
		return found
	}
	before := incident()
	d.Restart()
	// A Lease's age is known to the second. Our first renewal came half a grace period after the kubelet's last.
	if after := incident(); after.Start.Sub(before.Start).Abs() > keepGrace/4 || after.Cause != before.Cause {
		t.Errorf("the incident began at %s with %q, and now at %s with %q", before.Start, before.Cause, after.Start, after.Cause)
	}
	r.Reconnect()
	historyWait(t, 1, "--address", d.Address)
}

func TestTheHistoryOfAnEarlierReleaseOpensWhole(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	h := &handover{t: t, from: released.All[1].Binary(t), stateDir: t.TempDir()}
	h.use(r.config(coreTarget + coreHeld("load-balancer", "web")))
	d := h.start(h.from)
	coreWaitAllUp(d)
	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")
	r.restore(d)
	historyWait(t, 1, "--state-dir", h.stateDir)
	d.Stop()

	args := []string{"history", "--state-dir", h.stateDir, "-o", "json"}
	if diff := cmp.Diff(harness.Command{Path: h.from, Args: args}.Run(t).Stdout, harness.MustRun(t, args...).Stdout); diff != "" {
		t.Errorf("the history (-the release +ours):\n%s", diff)
	}
}
