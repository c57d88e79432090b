package kube

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func TestSameServer(t *testing.T) {
	name, _ := os.Hostname()
	pairs := map[[2]string]bool{
		{"https://api.example", "https://API.example:443/"}:       true,
		{"https://localhost:6443", "https://127.0.0.1:6443"}:      true,
		{"https://localhost:6443", "https://" + name + ":6443"}:   true,
		{"https://127.0.0.1:6443", "https://127.0.0.1:8443"}:      false,
		{"https://127.0.0.1:6443", "https://192.0.2.77:6443"}:     false,
		{"https://api.example:6443", "https://lb.example:6443"}:   false,
		{"https://not a host:6443", "https://nor is this:6443/?"}: false,
	}
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		host, _, _ := strings.Cut(address.String(), "/")
		pairs[[2]string{"https://127.0.0.1:6443", "https://" + net.JoinHostPort(host, "6443")}] = true
	}
	for pair, want := range pairs {
		if got := SameServer(ConnectTo(&rest.Config{Host: pair[0]}), ConnectTo(&rest.Config{Host: pair[1]})); got != want {
			t.Errorf("%s: %t, want %t", pair, got, want)
		}
	}
}

func TestOnlyWhatFailsBeforeADialIsOurFault(t *testing.T) {
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	noProxy := func(*http.Request) (*url.URL, error) { return nil, errors.New("bad proxy") }
	for name, c := range map[string]struct {
		config rest.Config
		ours   bool
	}{
		"a token with a line break":    {rest.Config{Host: closed.URL, BearerToken: "hunter2\n"}, true},
		"a user with a line break":     {rest.Config{Host: closed.URL, Impersonate: rest.ImpersonationConfig{UserName: "a\n"}}, true},
		"a proxy that cannot be named": {rest.Config{Host: closed.URL, Proxy: noProxy}, true},
		"a scheme that is not HTTP":    {rest.Config{Host: "tcp://127.0.0.1:1"}, true},
		"a port that cannot exist":     {rest.Config{Host: "https://127.0.0.1:64430000"}, true},
		"a refused connection":         {rest.Config{Host: closed.URL, BearerToken: "hunter2"}, false},
	} {
		_, err := ConnectTo(&c.config).Do(t.Context(), Request{Path: "/readyz"})
		if err == nil || errors.Is(err, ErrCredential) != c.ours || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v, want ours = %t, and no token", name, err, c.ours)
		}
	}
}
