package e2e

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/test/browser"
	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// The cases take turns in one browser. The control plane is private, since `release` stops nodeKeepAlive in a whole cluster.
func TestThePageInABrowser(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	chromium := browser.Start(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *coreRig, pageTab)
	}{
		{"a probe of all nodes", pageOfAllNodes}, // first, while the cluster has no others
		{"an outage", pageThroughAnOutage},
		{"300 targets", pageOfAFleet},
		{"5000 nodes", pageOfALargeCluster},
		{"a dry run with no script", pageWithNoScript},
		{"a dead webhook", pageOfADeadWebhook}, // last, since the apiserver calls it a little longer than it exists
	} {
		t.Run(test.name, func(t *testing.T) {
			tab := pageTab{chromium.NewTab(t), t}
			test.run(t, newCoreRig(t, c.Sub(t)), tab)
			for _, request := range tab.Requests() {
				if !strings.HasPrefix(request, "GET http://127.0.0.1:") {
					t.Errorf("the page asked for %s", request)
				}
			}
			tab.Open("about:blank")
			if complaints := tab.Complaints(); len(complaints) > 0 {
				t.Errorf("the browser complains: %s", complaints)
			}
		})
	}
}

type pageTab struct {
	*browser.Tab
	t *testing.T
}

// showsAtOnce wants the parts on the first screen of a desktop and of a phone, where it leaves the tab.
func (tab pageTab) showsAtOnce(name string, parts ...string) {
	tab.t.Helper()
	for _, screen := range []browser.Screen{browser.Desktop, browser.Phone} {
		tab.Resize(screen)
		tab.WaitText(parts...)
		tab.Wait("scrollTo(0, 0), scrollY == 0")
		tab.Screenshot(name)
		tab.WaitFirstScreen(parts...)
		if width := browser.Eval[int](tab.Tab, "document.documentElement.scrollWidth"); width > screen.Width {
			tab.t.Errorf("%s is %d pixels wide on a %s", name, width, screen.Name)
		}
	}
}

func (tab pageTab) text(expression string) string {
	tab.t.Helper()
	return browser.Eval[string](tab.Tab, expression)
}

// keepsThroughARefresh wants an expression to have the same value once the page's clock has moved on.
func (tab pageTab) keepsThroughARefresh(expression string) {
	tab.t.Helper()
	const clock = `document.querySelector(".current").textContent`
	before := tab.text(expression)
	tab.Wait(fmt.Sprintf("%s != %q", clock, tab.text(clock)))
	if after := tab.text(expression); after != before {
		tab.t.Errorf("a refresh changed %s from %q to %q", expression, before, after)
	}
}

const (
	pageIsLive      = `document.querySelector(".live").checkVisibility() && !document.title.includes("Out of date")`
	pageIsOutOfDate = `!document.querySelector(".live").checkVisibility() && document.title.includes("Out of date")`
)

func pageThroughAnOutage(t *testing.T, r *coreRig, tab pageTab) {
	kubelets := r.Kubelets(controlplane.KubeletOptions{Count: 12, Group: "worker", Serve: true, Period: keepGrace / 6, Customize: func(i int, node *corev1.Node) {
		node.Labels[corev1.LabelTopologyZone] = "eu-west-1" + string(rune('a'+i/4))
	}})
	r.vars["NODES"] = kubelets.Selector
	r.Deployment("cluster-autoscaler", 2)
	d := r.start(coreTarget + keepProbe + "  nodeKeepAlive: {probe: kubelets}\n" + coreHeld("kubelets", "cluster-autoscaler"))
	tab.Open("http://" + d.Address + "/")
	tab.showsAtOnce("healthy", "Live", "Healthy and protected", "12 nodes", "4 renewing")

	kubelets.PowerOff(kubelets.Names[8])
	kubelets.CutOff(kubelets.Names[:8]...)
	d.WaitDependent("prod", "cluster-autoscaler", "Held")
	tab.WaitText("2 whole zones are silent (eu-west-1a, eu-west-1b)", "eu-west-1a 4 kept Ready", "eu-west-1b 4 kept Ready", "eu-west-1c 1 dead 3 renewing")
	tab.showsAtOnce("hold", "Live", "Black", "of 12 nodes", "Kept Ready", "Held cluster-autoscaler since", "at most (in 1h5", "blackwatch release")

	tab.Click(".incident details summary")
	tab.Click(".stop code")
	command := tab.text("String(getSelection())")
	// The reader's place is kept even if something above it grows, so it is not told by scrollY.
	const place = `Math.abs(document.querySelector("#incidents").getBoundingClientRect().top) < 2 && document.querySelector(".incident details").open`
	tab.Wait(`document.querySelector("#incidents").scrollIntoView(), ` + place)
	tab.keepsThroughARefresh(`[getSelection(), ` + place + `].join()`)

	paste(t, command)
	r.WaitReplicas("cluster-autoscaler", 2)
	harness.Eventually(t, nodesRig{r, kubelets}.tainted())
	tab.WaitText("To resume")
	tab.showsAtOnce("released", "Black", "Not protected")
	kubelets.Reconnect()
	tab.showsAtOnce("released-healthy", "Healthy, but not protected", "Released")
	paste(t, tab.text(`document.querySelector(".protection code").textContent`))
	tab.showsAtOnce("afterwards", "Healthy and protected")

	d.Signal(syscall.SIGSTOP)
	tab.Wait(pageIsOutOfDate)
	tab.Wait(`scrollTo(0, 500), scrollY > 0 && document.elementFromPoint(5, 5).id == "old"`)
	tab.showsAtOnce("frozen", "Out of date", "Blackwatch does not answer")
	d.Signal(syscall.SIGCONT)
	tab.Wait(pageIsLive)
	d.Kill()
	tab.Wait(pageIsOutOfDate)
}

func pageOfAllNodes(t *testing.T, r *coreRig, tab pageTab) {
	r.Kubelets(controlplane.KubeletOptions{Count: 3, Period: time.Second, Customize: func(i int, node *corev1.Node) {
		node.Labels[corev1.LabelTopologyZone] = fmt.Sprint("zone-", i/2)
	}})
	d := r.start(coreTarget + "  - {name: kubelets, nodeLeases: {}}\n")
	tab.Open("http://" + d.Address + "/")
	tab.showsAtOnce("zones", "3 nodes", "zone-0 2 renewing", "zone-1 1 renewing")
	lists := func() int {
		return len(r.Audit(r.user, func(request controlplane.Request) bool { return request.Resource == "nodes" }))
	}
	// Several parts of a daemon list the nodes as it starts.
	harness.Eventually(t, func() error {
		before := lists()
		time.Sleep(6 * time.Second) // longer than between two checks of whether the zones are due
		if more := lists() - before; more > 0 {
			return fmt.Errorf("a healthy cluster's nodes were listed %d times more", more)
		}
		return nil
	})
}

func pageOfAFleet(t *testing.T, r *coreRig, tab pageTab) {
	// An apiserver probe makes a dozen connections, which 300 of them must not do to one apiserver.
	r.Endpoints("database", 1, 0)
	config := "targets:\n"
	for i := range 297 {
		config += fmt.Sprintf("- name: shoot-%03d\n  internal: {kubeconfig: $INTERNAL}\n  interval: 30s\n  timeout: 1m\n  initialDelay: 0s\n  probes:\n", i) + coreDatabaseProbe
	}
	troubled := []string{"shop-1", "shop-2", "shop-3"}
	for _, name := range troubled {
		r.Deployment(name, 1)
		config += strings.NewReplacer("targets:\n", "", "prod", name).Replace(coreTarget) + coreHeld("load-balancer", name)
	}
	r.balancer.Set(controlplane.Refuse)
	d := harness.Start(t, r.config(config))
	tab.Open("http://" + d.Address + "/")
	tab.showsAtOnce("fleet", "3 of 300 targets in trouble", "3 Held", "shop-1")

	const names = `[...document.querySelectorAll("a.name")].map(a => a.textContent).join()`
	tab.Type("input", "held")
	tab.Wait(fmt.Sprintf("%s == %q", names, strings.Join(troubled, ",")))
	tab.keepsThroughARefresh(`[document.activeElement.value, location.search, ` + names + `].join()`)

	// A target's command leaves the others held.
	paste(t, tab.text(`document.querySelector(".stop code").textContent`))
	tab.Wait(fmt.Sprintf("%s == %q", names, strings.Join(troubled[1:], ",")))
	r.WaitReplicas(troubled[0], 1)
	harness.Must(t, r.HasReplicas(troubled[1], 0)())
}

type fixedReport report.Document

func (d fixedReport) Report() report.Document { return report.Document(d) }
func (fixedReport) Alive() error              { return nil }
func (fixedReport) Ready() error              { return nil }

// Only the drawing is tested here, since so many kubelets would take the machine.
func pageOfALargeCluster(t *testing.T, _ *coreRig, tab pageTab) {
	zones := []model.ZoneCount{{Zone: "us-east-1a", Kept: 1600, Unproven: 60, CutOff: 5, Dead: 2}, {Zone: "us-east-1b", Renewing: 1666, Dead: 1}, {Zone: "us-east-1c", Renewing: 1666}}
	large := report.Target{Name: "large", Probes: []report.Probe{{Name: "kubelets", Kind: "nodeLeases", State: model.Degraded, Message: "1668 of 5000 nodes are silent", Zones: zones}}}
	large.Diagnose()
	server := httptest.NewServer(report.Handler(fixedReport{Targets: []report.Target{large}}))
	defer server.Close()
	tab.Open(server.URL + "/")
	tab.showsAtOnce("large", "5000 nodes", "2 dead 60 unproven 5 cut off 1600 kept Ready", "1 dead 1666 renewing", "us-east-1c")

	shapes := browser.Eval[[]string](tab.Tab, `[...document.querySelectorAll(".squares i")].map(square => {
		const style = getComputedStyle(square);
		return [style.clipPath, style.borderWidth, style.backgroundImage != "none"].join();
	})`)
	if slices.Sort(shapes); len(shapes) > 200 || len(slices.Compact(shapes)) != 5 {
		t.Errorf("want few squares, and five states that differ by more than their colour: %q", shapes)
	}
}

func pageWithNoScript(_ *testing.T, r *coreRig, tab pageTab) {
	r.Deployment("web", 3)
	d := r.start(coreTarget+coreHeld("load-balancer", "web"), "--dry-run")
	tab.DisableScripts()
	tab.Open("http://" + d.Address + "/")
	tab.showsAtOnce("dry-run", "Healthy, but not protected", "DryRun")
	r.blackOut(d)
	tab.showsAtOnce("dry-run-outage", "Black", "Not protected", "would hold web")
	tab.Wait(`!document.querySelector(".scripted")`)
}
