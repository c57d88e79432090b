package kube

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

// A throttlingServer answers 429 on the paths that begin with /busy, until it has recovered.
type throttlingServer struct {
	retryAfter, body string
	recovered        atomic.Bool
	refused          atomic.Int32
}

func (s *throttlingServer) connect() *Connection {
	return ConnectTo(&rest.Config{Host: "https://localhost", Transport: transportFunc(func(req *http.Request) (*http.Response, error) {
		reply := httptest.NewRecorder()
		if strings.HasPrefix(req.URL.Path, "/busy") && !s.recovered.Load() {
			s.refused.Add(1)
			reply.Header().Set("Retry-After", s.retryAfter)
			http.Error(reply, s.body, http.StatusTooManyRequests)
		}
		return reply.Result(), nil
	})})
}

func TestARequestThatKeepsGetting429IsSentLessOften(t *testing.T) {
	const calls = 60
	denial := `{"status":"Failure","message":"admission webhook \"gate\" denied the request"}`
	for name, test := range map[string]struct {
		every       time.Duration
		racing      bool
		body        string
		least, most int32
	}{
		"every second":       {every: time.Second, least: calls / 3, most: calls/3 + 3},
		"racing":             {every: time.Second, racing: true, least: calls / 3, most: calls / 2},
		"every minute":       {every: time.Minute, least: calls / 3, most: calls / 2},
		"a webhook's denial": {every: time.Second, body: denial, least: calls, most: calls},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &throttlingServer{retryAfter: "1", body: test.body}
			conn := server.connect()
			for range calls {
				view := conn.Fresh()
				if test.racing {
					view = view.Racing()
				}
				if reply, err := view.Do(t.Context(), Request{Path: "/busy"}); !apierrors.IsTooManyRequests(err) || reply.Code != http.StatusTooManyRequests {
					t.Fatalf("%s: %d, %v; want a 429", name, reply.Code, err)
				}
				if _, err := view.Do(t.Context(), Request{Path: "/exempt"}); err != nil {
					t.Fatalf("%s: another request failed: %v", name, err)
				}
				time.Sleep(test.every)
			}
			if sent := server.refused.Load(); sent < test.least || sent > test.most {
				t.Errorf("%s: %d requests for %d calls, want %d to %d", name, sent, calls, test.least, test.most)
			}
		})
	}
}

func TestRetryAfterIsObeyedWithinBounds(t *testing.T) {
	for _, test := range []struct {
		retryAfter   string
		lasted, want time.Duration
	}{
		{"1", time.Minute, time.Second}, {"10", time.Minute, 10 * time.Second}, {"86400", time.Minute, longestRetryAfter},
		{"16", 4 * time.Second, 2 * time.Second},
	} {
		retryAfter, want := test.retryAfter, test.want
		synctest.Test(t, func(t *testing.T) {
			server := &throttlingServer{retryAfter: retryAfter}
			conn := server.connect()
			fails := func() bool { _, err := conn.Do(t.Context(), Request{Path: "/busy"}); return err != nil }
			fails()
			time.Sleep(test.lasted)
			fails()
			server.recovered.Store(true)
			began := time.Now()
			for fails() {
				time.Sleep(100 * time.Millisecond)
			}
			if took := time.Since(began); took < want || took > want+time.Second {
				t.Errorf("with Retry-After %s the next request came after %s, want %s", retryAfter, took, want)
			}
		})
	}
}

func TestOneRequestThatGetsThroughEndsThePauseOfAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &throttlingServer{retryAfter: "20"}
		conn := server.connect()
		for range 3 {
			_, _ = conn.Do(t.Context(), Request{Path: "/busy/leases"})
			time.Sleep(time.Second)
		}
		_, _ = conn.Do(t.Context(), Request{Path: "/busy/nodes"})
		server.recovered.Store(true)
		for _, path := range []string{"/busy/nodes", "/busy/leases"} {
			if _, err := conn.Do(t.Context(), Request{Path: path}); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	})
}
