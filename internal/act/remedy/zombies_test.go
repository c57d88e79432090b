package remedy

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/probe"
)

var epoch = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// deployments is a cluster in memory, for what takes too long in real time.
type deployments struct {
	mu               sync.Mutex
	conditions       map[string][]condition
	requests, writes int
}

func newDeployments(n int) *deployments {
	d := &deployments{conditions: map[string][]condition{}}
	for i := range n {
		d.conditions[fmt.Sprint("web-", i)] = nil
	}
	return d
}

func (d *deployments) RoundTrip(r *http.Request) (*http.Response, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.requests++
	type item struct {
		Metadata struct{ Name, Namespace string }
		Status   struct{ Conditions []condition }
	}
	reply, items := httptest.NewRecorder(), []item{}
	switch {
	case r.Method == http.MethodPatch:
		var patch item
		if err := json.NewDecoder(r.Body).Decode(&patch); err != nil {
			return nil, err
		}
		d.writes++
		name := path.Base(path.Dir(r.URL.Path))
		for _, edit := range patch.Status.Conditions {
			d.conditions[name] = slices.DeleteFunc(d.conditions[name], func(c condition) bool { return c.Type == edit.Type })
			if edit.Directive == "" {
				d.conditions[name] = append(d.conditions[name], edit)
			}
		}
	case path.Base(r.URL.Path) == "deployments":
		for name, conditions := range d.conditions {
			var i item
			i.Metadata.Name, i.Metadata.Namespace, i.Status.Conditions = name, "shop", conditions
			items = append(items, i)
		}
	}
	err := json.NewEncoder(reply).Encode(map[string][]item{"items": items})
	return reply.Result(), err
}

// after lets time pass, and returns the number of marks and of writes.
func (d *deployments) after(wait time.Duration) (marks, writes int) {
	time.Sleep(wait)
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, conditions := range d.conditions {
		if slices.ContainsFunc(conditions, func(c condition) bool { return c.Type == markType }) {
			marks++
		}
	}
	return marks, d.writes
}

func (d *deployments) expect(t *testing.T, wait time.Duration, wantMarks, wantWrites int) {
	t.Helper()
	if marks, writes := d.after(wait); marks != wantMarks || writes != wantWrites {
		t.Fatalf("after %s: %d marks and %d writes, want %d and %d", wait, marks, writes, wantMarks, wantWrites)
	}
}

var zombieSpec = config.Target{
	Probes:  []config.Probe{{Name: "kcm", ControllerLease: &config.ControllerLeaseProbe{Name: "kube-controller-manager"}}},
	Zombies: &config.Zombies{DependsOn: []string{"kcm"}},
}

func (d *deployments) remedies(spec config.Target, instance string) *Remedies {
	return New(Options{Spec: spec, Instance: instance, UniqueInstance: true, Cluster: kube.ConnectTo(&rest.Config{Host: "http://memory", Transport: d})})
}

func run(t *testing.T, r *Remedies) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	r.Start(ctx, &running)
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func controller(state probe.State, others ...verdict.Verdict) []verdict.Verdict {
	return append(others, verdict.Verdict{Name: "kcm", Kind: "controllerLease", Result: probe.Result{State: state, SilentSince: epoch}})
}

func refusedRenewal(message string) verdict.Verdict {
	return verdict.Verdict{Kind: "leaseRenewal", Result: probe.Result{State: probe.Black, Message: message, Culprits: []string{"a.b.c"}}}
}

func TestMarksArePacedAndWrittenOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = marksPerPass + 100
		cluster := newDeployments(n)
		r := cluster.remedies(zombieSpec, "me")
		run(t, r)
		r.Observe(controller(probe.Black), model.Intent{})
		if marks, _ := cluster.after(10 * time.Second); marks == 0 || marks > 11*marksPerSecond {
			t.Errorf("%d marks in 10 s, want about %d a second", marks, marksPerSecond)
		}
		cluster.expect(t, time.Hour, n, n)
		if got := r.Status().Zombies.Marked; got != n {
			t.Errorf("the status counts %d marks, want %d", got, n)
		}

		// A cause that comes to light is added, but not each new wording of it.
		r.Observe(controller(probe.Black, refusedRenewal("refused after 1s")), model.Intent{})
		cluster.expect(t, time.Hour, n, 2*n)
		r.Observe(controller(probe.Black, refusedRenewal("refused after 2s")), model.Intent{})
		cluster.expect(t, time.Hour, n, 2*n)

		r.Observe(controller(probe.Up), model.Intent{BarsNew: model.Bar{Code: model.BarMaintenance, Why: "maintenance"}})
		cluster.expect(t, time.Hour, 0, 3*n)
	})
}

func TestUnknownStopsMarkingAndRemovesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newDeployments(100)
		r := cluster.remedies(zombieSpec, "me")
		run(t, r)
		r.Observe(controller(probe.Black), model.Intent{})
		// Ten marks are written at once, and then one every 100 ms.
		cluster.expect(t, 1050*time.Millisecond, 20, 20)
		r.Observe(controller(probe.Unknown), model.Intent{})
		cluster.expect(t, policy.BlindMarkLife-time.Second, 20, 20)
		r.Observe(controller(probe.Up), model.Intent{})
		cluster.expect(t, time.Minute, 0, 40)
	})
}

func TestMarksEndAfterAnHourOfUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newDeployments(3)
		r := cluster.remedies(zombieSpec, "me")
		run(t, r)
		r.Observe(controller(probe.Black), model.Intent{})
		cluster.expect(t, 2*policy.BlindMarkLife, 3, 3)
		r.Observe(controller(probe.Unknown), model.Intent{})
		cluster.expect(t, policy.BlindMarkLife-time.Second, 3, 3)
		r.Observe(controller(probe.Unknown), model.Intent{})
		cluster.expect(t, 2*time.Second, 0, 6)
		r.Observe(controller(probe.Black), model.Intent{})
		cluster.expect(t, time.Second, 3, 9)
	})
}

func TestAnotherInstancesMarksGoAfterFiveMinutesOfUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newDeployments(3)
		maker, other := cluster.remedies(zombieSpec, "maker"), cluster.remedies(zombieSpec, "other")
		stop := run(t, maker)
		// The cause cannot pass itself off as the owner.
		maker.Observe(controller(probe.Black, refusedRenewal(ownerPrefix+"other")), model.Intent{})
		cluster.expect(t, time.Minute, 3, 3)
		stop()

		run(t, other)
		other.Observe(controller(probe.Black), model.Intent{})
		cluster.expect(t, time.Hour, 3, 3)
		other.Observe(controller(probe.Up), model.Intent{})
		cluster.expect(t, 4*time.Minute, 3, 3)
		other.Observe(controller(probe.Unknown), model.Intent{})
		other.Observe(controller(probe.Up), model.Intent{})
		cluster.expect(t, policy.ForeignPatience-time.Second, 3, 3)
		cluster.expect(t, 2*time.Second, 0, 6)
	})
}

func TestReleaseKeepsMarksOffForItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newDeployments(3)
		daemon := cluster.remedies(zombieSpec, "daemon")
		run(t, daemon)
		daemon.Observe(controller(probe.Black), model.Intent{})
		cluster.expect(t, time.Second, 3, 3)
		if err := cluster.remedies(zombieSpec, "laptop").Undo(t.Context(), time.Hour); err != nil {
			t.Fatal(err)
		}
		cluster.expect(t, 59*time.Minute, 0, 6)
		cluster.expect(t, 2*time.Minute, 3, 9)
	})
}

func TestAMarkIsBoundedAndNamesTheCulprit(t *testing.T) {
	verdicts := controller(probe.Black, refusedRenewal(strings.Repeat("é", 1<<20)))
	text := policy.MarkSituation{}.Next(zombieSpec, verdicts, model.Bar{}, epoch).Message()
	if len(text) > 1000 || !strings.Contains(text, "a.b.c") || !strings.Contains(text, "kube-controller-manager has been silent since 2030-01-01T12:00:00Z") {
		t.Errorf("mark = %.1000q", text)
	}
}

func TestNoRemedyCostsAFleetNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newDeployments(1)
		r := cluster.remedies(config.Target{Probes: zombieSpec.Probes, Discover: &config.Discover{}}, "me")
		stop := run(t, r)
		r.Claim(config.Target{}, nil)
		r.Observe(controller(probe.Black, refusedRenewal("refused")), model.Intent{})
		time.Sleep(time.Hour)
		stop()
		undoErr, leaveErr := r.Undo(t.Context(), time.Hour), r.Leave(t.Context(), config.Target{})
		if undoErr != nil || leaveErr != nil || cluster.requests != 0 {
			t.Errorf("Undo: %v; Leave: %v; %d requests", undoErr, leaveErr, cluster.requests)
		}
	})
}
