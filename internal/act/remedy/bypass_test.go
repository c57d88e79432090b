package remedy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// damaged is a cluster in memory with a dead webhook, whose bypass has no readable record.
type damaged struct {
	forbidden bool
	removed   atomic.Bool
	lists     atomic.Int32
}

func (d *damaged) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	fail := func(code int, message string) {
		reply.WriteHeader(code)
		fmt.Fprintf(reply, `{"status": "Failure", "code": %d, "message": %q}`, code, message)
	}
	switch resource := path.Base(r.URL.Path); {
	case resource == "readyz":
	case r.Method == http.MethodPost:
		fail(http.StatusInternalServerError, `Internal error occurred: failed calling webhook "a.b.c": connection refused`)
	case d.forbidden:
		d.lists.Add(1)
		fail(http.StatusForbidden, resource+` is forbidden: User "me" cannot list it`)
	case r.Method == http.MethodPatch:
		d.removed.Store(true)
		fmt.Fprint(reply, `{"metadata": {"name": "gate", "resourceVersion": "2"}}`)
	case resource == kube.ValidatingWebhooks.Name && !d.removed.Load():
		fmt.Fprint(reply, `{"items": [{"metadata": {"name": "gate", "annotations": {"blackwatch.dev/bypass": "{oops"}},
			"webhooks": [{"name": "a.b.c", "matchConditions": [{"name": "blackwatch.dev/bypass"}]}]}]}`)
	default:
		d.lists.Add(1)
		fmt.Fprint(reply, `{"items": []}`)
	}
	return reply.Result(), nil
}

func (d *damaged) start(t *testing.T, spec config.Target) *Remedies {
	r := New(Options{Spec: spec, Instance: "me", Cluster: kube.ConnectTo(&rest.Config{Host: "http://memory", Transport: d})})
	run(t, r)
	return r
}

func TestAnEntryWithNoReadableRecordEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &damaged{}
		r := cluster.start(t, config.Target{})
		time.Sleep(55 * time.Second)
		if shown := r.Status().Bypasses; cluster.removed.Load() || len(shown) != 1 || !shown[0].Active || shown[0].Expired {
			t.Fatalf("removed = %t and status = %+v, want it shown and left to its maker", cluster.removed.Load(), shown)
		}
		time.Sleep(15 * time.Second)
		if shown := r.Status().Bypasses; !cluster.removed.Load() || len(shown) > 0 {
			t.Errorf("removed = %t and status = %+v, want it gone", cluster.removed.Load(), shown)
		}
	})
}

func TestAFleetsTargetIsPolledOnlyWhileItHasABypass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &damaged{}
		r := cluster.start(t, config.Target{Discover: &config.Discover{}})
		r.Observe([]verdict.Verdict{{Result: probe.Result{State: probe.Up, Evidence: evidence.Evidence{BypassSeen: true}}}}, model.Intent{})
		time.Sleep(2 * time.Minute)
		r.Observe([]verdict.Verdict{{Result: probe.Result{State: probe.Up}}}, model.Intent{})
		lists := cluster.lists.Load()
		time.Sleep(time.Hour)
		if later := cluster.lists.Load() - lists; !cluster.removed.Load() || later > 0 {
			t.Errorf("removed = %t, and %d lists afterwards", cluster.removed.Load(), later)
		}
	})
}

func TestARefusalIsRareEvenWithoutAccessReviews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &damaged{forbidden: true}
		cluster.start(t, config.Target{})
		time.Sleep(refusalPause - time.Second)
		if refused := cluster.lists.Load(); refused != 1 {
			t.Errorf("%d refused requests, want 1", refused)
		}
	})
}
