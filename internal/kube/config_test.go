package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

func TestAnOrdinaryConfigCounts(t *testing.T) {
	const timeout = 200 * time.Millisecond
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/hangs":
			<-r.Context().Done()
		case "/slow":
			time.Sleep(2 * timeout)
		}
		fmt.Fprint(w, r.UserAgent())
	}))
	defer server.Close()

	for given, want := range map[string]string{"": "blackwatch", "mine/1.0": "mine/1.0"} {
		if reply, err := ConnectTo(&rest.Config{Host: server.URL, UserAgent: given}).Do(t.Context(), Request{}); string(reply.Body) != want {
			t.Errorf("the user agent is %q (%v), want %q", reply.Body, err, want)
		}
	}

	impatient := ConnectTo(&rest.Config{Host: server.URL, Timeout: timeout})
	if _, err := impatient.Do(t.Context(), Request{Path: "/hangs"}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a request that hangs: %v, want a timeout", err)
	}
	stream, err := impatient.Stream(t.Context(), Request{Path: "/slow"})
	if err == nil {
		_, err = io.ReadAll(stream)
		err = errors.Join(err, stream.Close())
	}
	if err != nil {
		t.Errorf("a stream that outlasts the timeout: %v", err)
	}

	// The third request would have to wait an hour, which is no fault of the cluster's.
	limited := ConnectTo(&rest.Config{Host: server.URL, QPS: 1.0 / 3600, Burst: 2})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for i, want := range []error{nil, nil, ErrCredential} {
		if _, err := limited.Fresh().Do(ctx, Request{}); !errors.Is(err, want) {
			t.Errorf("request %d: %v, want %v", i+1, err, want)
		}
	}
}
