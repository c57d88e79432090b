package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/blackwatch-dev/blackwatch/config"
)

// These tests are about replies that no real apiserver gives.
func connectTo(t *testing.T, opts Options, handler http.HandlerFunc) *Connection {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	cfg := &rest.Config{Host: server.URL}
	c := Connect(func() (*rest.Config, error) { return cfg, nil }, opts)
	t.Cleanup(c.Close)
	return c
}

func TestListRefusesWhatIsNoListOrNeverEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		body string
		want error
	}{
		"empty":             {"", errBadList},
		"an empty object":   {"{}", errBadList},
		"a page of HTML":    {"<html>", errBadList},
		"cut-off protobuf":  {"k8s\x00\x12\x7f", errBadList},
		"endless pages":     {`{"metadata":{"continue":"more"},"items":[]}`, ErrReplyTooLarge},
		"too many objects":  {`{"items":[` + strings.Repeat("{},", maxItems) + `{}]}`, ErrReplyTooLarge},
		"too large a reply": {strings.Repeat(" ", maxReply+1), ErrReplyTooLarge},
	} {
		c := connectTo(t, Options{}, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, tc.body) })
		if _, err := ListMetadata(t.Context(), c, Query{Resource: Nodes}, func(*metav1.PartialObjectMetadata) {}); !errors.Is(err, tc.want) {
			t.Errorf("%s: %v, want %v", name, err, tc.want)
		}
	}
}

func TestThrottlingIsReportedAndNotRetried(t *testing.T) {
	var requests atomic.Int32
	c := connectTo(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many requests", http.StatusTooManyRequests)
	})
	_, err := c.Do(t.Context(), Request{Path: Nodes.Path("")})
	if !apierrors.IsTooManyRequests(err) || requests.Load() != 1 {
		t.Errorf("%v after %d requests, want a 429 after one", err, requests.Load())
	}
}

func TestDryRunLetsNoWriteThrough(t *testing.T) {
	c := connectTo(t, Options{DryRun: true}, func(http.ResponseWriter, *http.Request) {})
	dry := map[string][]string{"dryRun": {"All"}}
	for _, tc := range []struct {
		request Request
		passes  bool
	}{
		{Request{Method: http.MethodGet}, true},
		{Request{Method: http.MethodPatch, Query: dry}, true},
		{Request{Method: http.MethodPatch}, false},
		{Request{Method: http.MethodDelete, Query: dry}, false},
	} {
		if _, err := c.Do(t.Context(), tc.request); (err == nil) != tc.passes {
			t.Errorf("%s %v: %v", tc.request.Method, tc.request.Query, err)
		}
	}
}

func TestAPluginThatFailsOrHangsIsOurFault(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	for _, script := range []string{"exit 1", "sleep 1"} {
		c := ConnectTo(&rest.Config{Host: server.URL, ExecProvider: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			Command: "sh", Args: []string{"-c", script},
		}})
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if _, err := c.Do(ctx, Request{Path: "/readyz"}); !errors.Is(err, ErrCredential) {
			t.Errorf("%s: %v, want %v", script, err, ErrCredential)
		}
		cancel()
	}
}

func TestABrokenKubeconfigIsNotQuoted(t *testing.T) {
	for content, want := range map[string]string{
		"users: hunter2": "not a valid kubeconfig",
		`{current-context: c, contexts: [{name: c, context: {cluster: c}}],
		  clusters: [{name: c, cluster: {server: "https://127.0.0.1:1", proxy-url: "socks5h://me:hunter2@127.0.0.1:1"}}]}`: "proxy-url",
	} {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(content, "\t", "")), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := FileSource(config.Connection{Kubeconfig: path})()
		if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), want) {
			t.Errorf("error %q, want one with %q and no password", err, want)
		}
	}
}

func TestAWebhooksPathIsNotQuoted(t *testing.T) {
	err := statusError(500, nil, []byte(`{"status":"Failure","message":"failed to call webhook: Post \"https://gate:443/hunter2?timeout=3s\": EOF"}`))
	if got, want := err.Error(), `failed to call webhook: Post "https://gate:443": EOF`; got != want {
		t.Errorf("error %q, want %q", got, want)
	}
}
