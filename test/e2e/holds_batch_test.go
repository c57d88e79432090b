package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const holdsPool = "object: {apiVersion: v1, kind: Node, selector: pool=$NS}"

// holdsAnnotating is a dependent that sets example.com/NAME on the Nodes of the test's pool.
func holdsAnnotating(name, scaleDown, scaleUp string) string {
	return fmt.Sprintf("  - {name: %s, dependsOn: [load-balancer], scaleDown: {%s}, scaleUp: {%s}, annotation: {%s, key: example.com/%[1]s, value: held}}\n",
		name, scaleDown, scaleUp, holdsPool)
}

// pool makes some Nodes, and returns a check that exactly the named keys under example.com say "held" on each.
func (r *coreRig) pool(count int) func(want ...string) func() error {
	for i := range count {
		r.node(fmt.Sprint(i))
	}
	return func(want ...string) func() error {
		return func() error {
			nodes, err := r.Client.CoreV1().Nodes().List(r.t.Context(), metav1.ListOptions{LabelSelector: "pool=" + r.Namespace})
			if err != nil {
				return err
			}
			for _, node := range nodes.Items {
				var got []string
				for _, values := range []map[string]string{node.Annotations, node.Labels} {
					for key, value := range values {
						if value == "held" {
							got = append(got, strings.TrimPrefix(key, "example.com/"))
						}
					}
				}
				if slices.Sort(got); !slices.Equal(got, want) {
					return fmt.Errorf("node %s is held by %q, want %q", node.Name, got, want)
				}
			}
			return nil
		}
	}
}

// holdsSetsAKey matches a patch that sets or removes a key under example.com. In a record, the quote is escaped.
var holdsSetsAKey = regexp.MustCompile(`[{,]"example\.com/`)

// countNodeWrites returns how many holds and releases Nodes have been sent so far. It leaves out the two writes that a
// slow machine adds: a hedge, and the amendment by which a holder records that its lists take longer.
func (r *coreRig) countNodeWrites() (count func() int) {
	var mu sync.Mutex
	writes := map[string]bool{}
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if coreIsWrite(request, "nodes") {
			body, err := io.ReadAll(request.Body)
			if err != nil {
				return // the other attempt has won
			}
			request.Body = io.NopCloser(bytes.NewReader(body))
			mu.Lock()
			if holdsSetsAKey.Match(body) {
				writes[request.URL.Path+string(body)] = true
			}
			mu.Unlock()
		}
		apiserver.ServeHTTP(w, request)
	})
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(writes)
	}
}

func holdsWaitAll(d *harness.Daemon, state string, dependents ...string) {
	for _, name := range dependents {
		d.WaitDependent("prod", name, state)
	}
}

func TestDependentsThatShareObjectsWriteEachOnce(t *testing.T) {
	r := coreParallel(t)
	const nodes = 40
	heldBy, writes := r.pool(nodes), r.countNodeWrites()
	r.patchNode("0", "admin", `{"metadata": {"annotations": {"example.com/b": "the owner's"}}}`)
	before := r.getNode("0").ObjectMeta
	all := []string{"a", "b", "c", "label"}
	d := r.start(coreTarget + "  dependents:\n" + holdsAnnotating("a", "", "") + holdsAnnotating("b", "maxHold: 1h", "") + holdsAnnotating("c", "", "") +
		`  - {name: label, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}, field: {` + holdsPool + `, path: 'metadata.labels.example\.com/label', value: held}}` + "\n")

	r.blackOut(d)
	holdsWaitAll(d, "Held", all...)
	harness.Must(t, heldBy(all...)())
	if writes() != nodes {
		t.Errorf("%d nodes were held by %d writes", nodes, writes())
	}
	var records map[string]struct{ Hold model.Hold }
	harness.Must(t, json.Unmarshal([]byte(r.getNode("0").Annotations[marks.AnnotationHolds]), &records))
	for key, want := range map[string]time.Duration{"example.com/a": 2 * time.Hour, "example.com/b": time.Hour} {
		if hold := records[key].Hold; hold.Until.Sub(hold.Since) != want {
			t.Errorf("the record of %s is %+v, want a limit of %s", key, hold, want)
		}
	}

	held := writes()
	r.restore(d)
	holdsWaitAll(d, "Normal", all...)
	harness.Must(t, heldBy()())
	if writes()-held != nodes {
		t.Errorf("%d nodes were released by %d writes", nodes, writes()-held)
	}
	if after := r.getNode("0"); !maps.Equal(after.Annotations, before.Annotations) || !maps.Equal(after.Labels, before.Labels) {
		t.Errorf("the node has %v and %v, but had %v and %v", after.Annotations, after.Labels, before.Annotations, before.Labels)
	}
	for _, name := range all {
		if lines := d.LogLines("released ", "com/"+name+" on"); len(lines) != 1 {
			t.Errorf("of the release of %s the log has %q", name, lines)
		}
	}
}

func TestDependentsThatShareObjectsKeepTheirOwnLevelsAndDelays(t *testing.T) {
	r := coreParallel(t)
	heldBy := r.pool(3)
	d := r.start(coreTarget + "  dependents:\n" + holdsAnnotating("a", "", "") + holdsAnnotating("lasting", "", "delay: 1h") +
		holdsAnnotating("last", "", "level: 1") + holdsAnnotating("slow", "delay: 1h", ""))
	r.blackOut(d)
	holdsWaitAll(d, "Held", "a", "lasting", "last")
	harness.Must(t, heldBy("a", "last", "lasting")())
	r.restore(d)
	d.WaitDependent("prod", "a", "Normal")
	harness.Consistently(t, coreQuiet, heldBy("last", "lasting"))
}

func TestADependentThatFailsOrHangsKeepsNoOtherOffTheirObjects(t *testing.T) {
	r := coreParallel(t)
	heldBy := r.pool(20)
	var hanging atomic.Bool
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if hanging.Load() && strings.Contains(request.URL.Query().Get("labelSelector"), "hangs") {
			coreHang(w, request)
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	d := r.start(coreTarget + "  dependents:\n" + holdsAnnotating("a", "", "") + holdsAnnotating("b", "", "") +
		strings.Replace(holdsAnnotating("unread", "", ""), "pool=$NS", `"pool=$NS,!hangs"`, 1) +
		"  - {name: refused, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}, field: {" + holdsPool + ", path: spec.suspend, value: true}}\n")
	hanging.Store(true)
	r.blackOut(d)
	d.WaitStatus(func(s harness.Status) error {
		return errors.Join(s.DependentIs("prod", "a", "Held"), s.DependentIs("prod", "b", "Held"), s.DependentIs("prod", "refused", "Failed"))
	})
	harness.Must(t, heldBy("a", "b")())
	if failures := d.LogLines("outcome=failed", "cannot hold annotation"); len(failures) > 0 {
		t.Errorf("another dependent's refusal is in the log as %q", failures)
	}
}

func TestASharedWriteThatHangsDelaysNoOtherObject(t *testing.T) {
	r := coreParallel(t)
	r.pool(3)
	for node, role := range map[string]string{"0": "shared", "1": "first", "2": "apart"} {
		r.patchNode(node, "admin", fmt.Sprintf(`{"metadata": {"labels": {"role": %q}}}`, role))
	}
	var givenUp atomic.Bool
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if coreIsWrite(request, "nodes") && strings.HasSuffix(request.URL.Path, r.nodeName("0")) {
			_, _ = io.Copy(io.Discard, request.Body) // or the server would not notice that the client has left
			coreHang(w, request)
			givenUp.Store(true)
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	on := func(name, roles string) string {
		return strings.Replace(holdsAnnotating(name, "", ""), "pool=$NS", `"pool=$NS,role in (`+roles+`)"`, 1)
	}
	d := r.start(coreTarget + "  dependents:\n" + on("a", "shared,first") + on("b", "shared") + on("c", "apart"))
	r.blackOut(d)
	d.WaitStatus(func(s harness.Status) error {
		if r.getNode("1").Annotations["example.com/a"] != "held" {
			return errors.New("the node that only a selects is not held")
		}
		return s.DependentIs("prod", "c", "Held")
	})
	if givenUp.Load() {
		t.Error("the other nodes were held only when the shared write had timed out")
	}
}
