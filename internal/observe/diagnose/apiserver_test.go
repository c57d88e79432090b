package diagnose

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/probe"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The apiserver listens on 127.0.0.1 alone, so the other loopback addresses refuse.
func TestEachAddressOfTheNameIsDialled(t *testing.T) {
	c := harness.Shared(t)
	config := c.Admin.RESTConfig()
	config.Host = strings.Replace(c.URL, "127.0.0.1", "localhost", 1)
	for addresses, want := range map[string]struct {
		state    probe.State
		culprits []string
	}{
		"127.0.0.1":                     {probe.Up, nil},
		"127.0.0.1 ::1":                 {probe.Up, nil},
		"127.0.0.1 127.0.0.2":           {probe.Degraded, []string{"127.0.0.2"}},
		"127.0.0.3 127.0.0.1 127.0.0.2": {probe.Degraded, []string{"127.0.0.2", "127.0.0.3"}},
		"127.0.0.1 127.0.0.2 ::1":       {probe.Degraded, []string{"127.0.0.2"}},
		"127.0.0.2 127.0.0.3":           {probe.Black, nil},
	} {
		conn := kube.ConnectTo(config)
		p := &apiServer{conn: conn, resolve: func(context.Context, string, string) (found []netip.Addr, _ error) {
			for address := range strings.FieldsSeq(addresses) {
				found = append(found, netip.MustParseAddr(address))
			}
			return found, nil
		}}
		if got := p.Probe(t.Context()); got.State != want.state || !slices.Equal(got.Culprits, want.culprits) {
			t.Errorf("%s: %s %v (%s), want %v", addresses, got.State, got.Culprits, got.Message, want)
		}
	}
}

func TestASlowAPIServerIsUpAndOneThatRefusesUsIsNot(t *testing.T) {
	const timeout = 10 * time.Second
	var requests atomic.Int32
	for want, answer := range map[probe.State]func(http.ResponseWriter, *http.Request){
		probe.Up: func(_ http.ResponseWriter, r *http.Request) { loop.Sleep(r.Context(), timeout*6/10) },
		probe.Degraded: func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1)%3 == 1 {
				w.WriteHeader(http.StatusUnauthorized)
			}
		},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer(w, r)
			_, _ = io.WriteString(w, "ok")
		}))
		conn := kube.ConnectTo(&rest.Config{Host: server.URL})
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		if got := (dialPlan{addresses: []netip.Addr{{}}, first: 3, again: 6}).run(ctx, conn).Judge(time.Now()); got.State != want {
			t.Errorf("%s (%s), want %s", got.State, got.Message, want)
		}
		cancel()
		server.Close()
	}
}

// queueingServer answers every other request after a delay, and the rest never.
type queueingServer struct {
	delay    time.Duration
	requests atomic.Int32
}

func (s *queueingServer) RoundTrip(r *http.Request) (*http.Response, error) {
	delay := s.delay
	if s.requests.Add(1)%2 == 1 {
		delay = time.Hour
	}
	if !loop.Sleep(r.Context(), delay) {
		return nil, r.Context().Err()
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("ok"))}, nil
}

func TestAnOverloadedAPIServerIsNeitherFloodedNorBlamed(t *testing.T) {
	for delay, want := range map[time.Duration]struct {
		state    probe.State
		requests int32
	}{
		10 * time.Millisecond: {probe.Degraded, 1 + 2*manyDials},
		2 * time.Second:       {probe.Up, 1 + manyDials},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &queueingServer{delay: delay}
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			got := APIServer(kube.ConnectTo(&rest.Config{Host: "https://127.0.0.1", Transport: server}), false).Probe(ctx)
			if got.State != want.state || server.requests.Load() != want.requests {
				t.Errorf("answers after %s: %s (%s) in %d requests, want %v", delay, got.State, got.Message, server.requests.Load(), want)
			}
		})
	}
}
