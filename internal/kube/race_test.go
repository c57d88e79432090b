package kube

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// CloseIdleConnections keeps client-go from warning of a transport that it does not know.
func (transportFunc) CloseIdleConnections() {}

// A hold has 2 s to spare, and follows lists that may well take a second.
func TestASlowListDoesNotPutOffTheHedgeOfAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writes atomic.Int32
		conn := ConnectTo(&rest.Config{Host: "https://localhost", Transport: transportFunc(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodGet {
				time.Sleep(time.Second)
			} else if writes.Add(1) <= 2 {
				<-req.Context().Done()
				return nil, req.Context().Err()
			}
			return httptest.NewRecorder().Result(), nil
		})}).Racing()
		if _, err := conn.Do(t.Context(), Request{Path: "/"}); err != nil {
			t.Fatal(err)
		}

		began := time.Now()
		_, err := conn.Do(t.Context(), Request{Method: http.MethodPatch, Path: "/"})
		if took := time.Since(began); err != nil || took != time.Second {
			t.Errorf("past two dead connections the write took %s (%v), want 1s", took, err)
		}
	})
}

// A read that ended as a timeout would pass for an apiserver that is away.
func TestAReadWhoseTimeEndsBetweenTwoAttemptsEndsThenAndWithTheLastAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := ConnectTo(&rest.Config{Host: "https://localhost", Transport: transportFunc(func(*http.Request) (*http.Response, error) {
			reply := httptest.NewRecorder()
			reply.WriteHeader(http.StatusTooManyRequests)
			return reply.Result(), nil
		})}).Racing()
		const timeout = throttledPause * 3 / 2
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()

		began := time.Now()
		_, err := conn.Do(ctx, Request{Path: "/"})
		if took := time.Since(began); took != timeout || !apierrors.IsTooManyRequests(err) {
			t.Errorf("it ended after %s with %v, want a 429 after %s", took, err, timeout)
		}
	})
}

func TestInEitherProtocolReadsShareASocketUntilItGoesDeaf(t *testing.T) {
	for protocol, opts := range map[string]Options{"HTTP/1.1": {HTTP1: true}, "HTTP/2.0": {}} {
		t.Run(protocol, func(t *testing.T) {
			var deafSocket atomic.Value
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.RemoteAddr == deafSocket.Load() {
					<-r.Context().Done()
					return
				}
				w.Header().Set("Protocol", r.Proto)
				w.Header().Set("Socket", r.RemoteAddr)
			}))
			server.EnableHTTP2, server.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
			server.StartTLS()
			defer server.Close()
			config := &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
			conn := Connect(func() (*rest.Config, error) { return config, nil }, opts)
			defer conn.Close()
			socketOfRead := func(view *Connection) string {
				reply, err := view.Do(t.Context(), Request{Path: "/"})
				if err != nil || reply.Header.Get("Protocol") != protocol {
					t.Fatalf("a read spoke %q: %v", reply.Header.Get("Protocol"), err)
				}
				return reply.Header.Get("Socket")
			}

			first := socketOfRead(conn)
			if second := socketOfRead(conn); second != first {
				t.Errorf("two reads in a row took the sockets %s and %s", first, second)
			}
			deafSocket.Store(first)
			socketOfRead(conn.Racing())
			socketOfRead(conn) // would hang, if the deaf socket were still in use
		})
	}
}
