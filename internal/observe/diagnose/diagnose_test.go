package diagnose

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// reviewer answers access reviews and /readyz in virtual time.
type reviewer struct {
	allows, hangs, starting atomic.Bool
}

func (r *reviewer) RoundTrip(req *http.Request) (*http.Response, error) {
	body := fmt.Sprintf(`{"status": {"allowed": %t}}`, r.allows.Load())
	switch {
	case r.hangs.Load():
		<-req.Context().Done()
		return nil, req.Context().Err()
	case req.URL.Path == "/readyz" && r.starting.Load():
		body = "[-]poststarthook/rbac/bootstrap-roles failed"
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func (r *reviewer) connect() *kube.Connection {
	return kube.ConnectTo(&rest.Config{Host: "https://localhost", Transport: r})
}

func TestAReviewThatFailsDoesNotRenewTheOldAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server reviewer
		conn := server.connect()
		want := func(when string, allowed bool) {
			t.Helper()
			if got := may(t.Context(), conn, readMetrics); got != allowed {
				t.Errorf("%s: may = %t", when, got)
			}
		}
		want("without the grant", false)
		server.allows.Store(true)
		want("while that answer serves", false)
		time.Sleep(answerLife)
		server.hangs.Store(true)
		want("while reviews hang", false)
		server.hangs.Store(false)
		want("as soon as they work again", true)
	})
}

func TestAnAnswerThatServesWaitsForNobodysReview(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server reviewer
		conn := server.connect()
		may(t.Context(), conn, readMetrics)
		time.Sleep(2 * time.Minute)
		server.hangs.Store(true)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _, _ = conn.Permitted(ctx, readMetrics) }()
		synctest.Wait()

		began := time.Now()
		if allowed := may(t.Context(), conn, readMetrics); allowed || time.Since(began) > 0 {
			t.Errorf("may = %t after %s, want false at once", allowed, time.Since(began))
		}
	})
}

func TestAPathThatIsNotGrantedIsNotAskedOfAStartingApiserver(t *testing.T) {
	var server reviewer
	server.starting.Store(true)
	conn, check := server.connect(), kube.Access{Verb: "get", URL: "/readyz/etcd"}
	if may(t.Context(), conn, check) {
		t.Error("may = true without the grant")
	}
	if server.allows.Store(true); !may(t.Context(), conn, check) {
		t.Error("may = false with the grant")
	}
}
