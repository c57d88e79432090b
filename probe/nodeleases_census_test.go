package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
)

// A zonedCluster has twelve nodes in three zones. The first few are cut off, at a time that depends on the phase.
type zonedCluster struct {
	kubelets
	// proxy answers for the nodes. If gone is not zero, the Nodes that were cut off are deleted then.
	proxy requestFault
	gone  time.Time
	cut   int

	mu       sync.Mutex
	requests map[string][]time.Time
}

func newZonedCluster(phase uint64, cut int) *zonedCluster {
	random := rand.New(rand.NewPCG(phase, 4))
	cutOff, c := time.Now().Add(between(random, time.Minute, 2*time.Minute)), &zonedCluster{cut: cut, requests: map[string][]time.Time{}}
	for i := range 12 {
		last := cutOff.Add(-between(random, 0, renewalPeriod)).Truncate(time.Millisecond)
		if i >= cut {
			last = last.Add(30 * time.Minute)
		}
		c.kubelets = append(c.kubelets, kubelet{fmt.Sprint("node-", i), last, last.Add(time.Hour)})
	}
	return c
}

func (*zonedCluster) CloseIdleConnections() {}

func (c *zonedCluster) RoundTrip(req *http.Request) (*http.Response, error) {
	resource, reply := path.Base(req.URL.Path), httptest.NewRecorder()
	c.mu.Lock()
	c.requests[resource] = append(c.requests[resource], time.Now())
	c.mu.Unlock()
	switch resource {
	case "leases":
		return c.kubelets.RoundTrip(req)
	case "alive":
		return c.proxy(req)
	case "nodes":
		var list corev1.NodeList
		for i, k := range c.kubelets {
			if i >= c.cut || c.gone.IsZero() || time.Now().Before(c.gone) {
				list.Items = append(list.Items, corev1.Node{
					ObjectMeta: metav1.ObjectMeta{Name: k.name, Labels: map[string]string{corev1.LabelTopologyZone: fmt.Sprint("z", i/4)}},
					Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}},
				})
			}
		}
		err := json.NewEncoder(reply).Encode(list)
		return reply.Result(), err
	}
	return hang(req)
}

func (c *zonedCluster) until(ctx context.Context, state State, spec config.NodeLeasesProbe, opts nodelist.Options) Result {
	return runUntil(ctx, c.probe(spec, opts), state)
}

func (c *zonedCluster) probe(spec config.NodeLeasesProbe, opts nodelist.Options) Probe {
	spec.GracePeriod, spec.FailureFraction, spec.MinNodes = grace, 0.6, 2
	return NodeLeases(kube.ConnectTo(&rest.Config{Host: "http://127.0.0.1", Transport: c}), spec, LeaseOptions{ReadTimeout: 10 * time.Second, Census: opts})
}

// runUntil runs a probe as the daemon does, until it is in the given state or some minutes have passed.
func runUntil(ctx context.Context, p Probe, state State) (result Result) {
	for end := time.Now().Add(20 * time.Minute); time.Now().Before(end); time.Sleep(max(time.Until(result.Next), 20*time.Millisecond)) {
		if result = p.Probe(ctx); result.State == state {
			break
		}
	}
	return result
}

// stale returns when so many of the nodes are past the threshold.
func (c *zonedCluster) stale(n int) time.Time {
	var times []time.Time
	for _, k := range c.kubelets {
		times = append(times, k.cutOff.Add(grace*3/4))
	}
	slices.SortFunc(times, time.Time.Compare)
	return times[n-1]
}

// holdDue is when 60% of the nodes are past the threshold, or the first of them is about to be given up.
func (c *zonedCluster) holdDue() time.Time {
	return model.Earliest(c.stale(8), c.stale(1).Add(grace/5))
}

func inEachPhase(t *testing.T, cut int, test func(*testing.T, *zonedCluster)) {
	t.Helper()
	for phase := range uint64(30) {
		synctest.Test(t, func(t *testing.T) { test(t, newZonedCluster(phase, cut)) })
	}
}

func wantNow(t *testing.T, result Result, due time.Time, mention string) {
	t.Helper()
	if late := time.Since(due); late.Abs() > 100*time.Millisecond || !strings.Contains(result.Message, mention) {
		t.Errorf("%s, %s after it was due: %s; want it to mention %q", result.State, late, result.Message, mention)
	}
}

func TestDegradedComesOnTime(t *testing.T) {
	inEachPhase(t, 3, func(t *testing.T, c *zonedCluster) {
		wantNow(t, c.until(t.Context(), Degraded, config.NodeLeasesProbe{}, nodelist.Options{}), c.stale(3), "3 of 12 nodes")
	})
}

func TestOneGroupIsBlackOnTime(t *testing.T) {
	inEachPhase(t, 4, func(t *testing.T, c *zonedCluster) {
		result := c.until(t.Context(), Black, config.NodeLeasesProbe{GroupBy: corev1.LabelTopologyZone}, nodelist.Options{})
		wantNow(t, result, model.Earliest(c.stale(3), c.stale(1).Add(grace/5)), "of 4 nodes with topology.kubernetes.io/zone=z0")
	})
}

// Access reviews hang as well.
func TestAskingNeverMakesAHoldLate(t *testing.T) {
	for mention, test := range map[string]struct {
		proxy        requestFault
		requireAlive bool
	}{
		"silent nodes do not answer": {hang, false},
		"silent nodes still answer":  {refuseWith(http.StatusUnauthorized), true},
	} {
		inEachPhase(t, 12, func(t *testing.T, c *zonedCluster) {
			c.proxy = test.proxy
			result := c.until(t.Context(), Black, config.NodeLeasesProbe{AskNodes: config.AskByProxy, RequireAlive: test.requireAlive}, nodelist.Options{})
			wantNow(t, result, c.holdDue(), mention)
		})
	}
}

func TestNodesThatDoNotAnswerAreNeverBlackIfLifeIsRequired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newZonedCluster(0, 12)
		c.proxy = hang
		result := c.until(t.Context(), Black, config.NodeLeasesProbe{AskNodes: config.AskByProxy, RequireAlive: true}, nodelist.Options{})
		if perMinute := len(c.requests["alive"]) / 20; result.Reason != model.ReasonNodesNotAnswering || perMinute > 15 {
			t.Errorf("%s after %d questions a minute: %s", result.State, perMinute, result.Message)
		}
	})
}

func TestNodesThatGoJustBeforeTheThresholdCauseNoHold(t *testing.T) {
	for _, fleet := range []bool{false, true} {
		inEachPhase(t, 9, func(t *testing.T, c *zonedCluster) {
			c.gone = c.holdDue().Add(-time.Second)
			if result := c.until(t.Context(), Black, config.NodeLeasesProbe{}, nodelist.Options{Fleet: fleet, Queue: queue.NewShared()}); result.State != Up {
				t.Errorf("in a fleet: %t; %s: %s", fleet, result.State, result.Message)
			}
		})
	}
}

func TestGroupsCostAHealthyClusterLittle(t *testing.T) {
	var total int
	inEachPhase(t, 0, func(t *testing.T, c *zonedCluster) {
		c.until(t.Context(), Black, config.NodeLeasesProbe{GroupBy: corev1.LabelTopologyZone}, nodelist.Options{})
		total += len(c.requests["leases"]) + len(c.requests["nodes"])
	})
	perMinute := float64(total) / 30 / 20
	if t.Logf("%.2f requests a minute", perMinute); perMinute > 3.8 {
		t.Fail()
	}
}
