package inventory

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// unseenHold is a subject that is held, and whose process cannot be seen.
type unseenHold struct{ scaler.Subject }

func (unseenHold) Look(context.Context, scaler.Priority) ([]scaler.Object, error) {
	return []scaler.Object{scaler.WithFacts(nil, scaler.Facts{Marked: true, Down: true, Stopped: true, Unseen: "its process is unseen"})}, nil
}

func TestALeaseThatCannotBeReadProvesNothing(t *testing.T) {
	const unreadable = time.Duration(-1)
	var age atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if time.Duration(age.Load()) == unreadable {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		renewed := time.Now().Add(-time.Duration(age.Load())).Format(metav1.RFC3339Micro)
		fmt.Fprintf(w, `{"metadata": {"name": "kcm"}, "spec": {"holderIdentity": "one", "renewTime": %q}}`, renewed)
	}))
	defer server.Close()
	conn := kube.ConnectTo(&rest.Config{Host: server.URL})
	defer conn.Close()
	subject := &leaseChecked{Subject: unseenHold{}, conn: conn, lease: config.ControllerLeaseProbe{Namespace: "kube-system", Name: "kcm"}}

	for i, look := range []struct {
		age     time.Duration
		stopped bool
	}{{unreadable, false}, {0, false}, {unreadable, false}, {time.Hour, true}, {unreadable, true}, {0, false}} {
		age.Store(int64(look.age))
		objects, err := subject.Look(t.Context(), queue.Urgent)
		if err != nil {
			t.Fatal(err)
		}
		if f := objects[0].Facts(); f.Stopped != look.stopped {
			t.Errorf("look %d: stopped is %t (%s), want %t", i, f.Stopped, f.Running, look.stopped)
		}
	}
}
