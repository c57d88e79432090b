package notify

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/config"
)

func withHeaders(t *testing.T, path, headers string) *receiver {
	t.Helper()
	if err := os.WriteFile(path, []byte(headers), 0o600); err != nil {
		t.Fatal(err)
	}
	return &receiver{spec: config.Notify{HeadersFile: path}, transport: &http.Transport{DisableKeepAlives: true}}
}

func TestCredentialsAreSentAndFollowTheFile(t *testing.T) {
	seen := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		seen <- r.URL.Path + " " + r.Header.Get("Authorization")
	}))
	defer server.Close()
	path := filepath.Join(t.TempDir(), "headers")
	r := withHeaders(t, path, "")
	for _, tc := range []struct{ suffix, headers, want string }{
		{"", "", "/api/v2/alerts Basic dTpw"},
		{"/under/", "# rotated daily\r\n\r\nauthorization:  Bearer a:b \r\n", "/under/api/v2/alerts Bearer a:b"},
		{"/api/v2/alerts", "Authorization: Bearer c", "/api/v2/alerts Bearer c"},
	} {
		withHeaders(t, path, tc.headers)
		r.spec.Alertmanager = strings.Replace(server.URL, "//", "//u:p@", 1) + tc.suffix
		if err := r.send(t.Context(), alerts{"": {}}); err != nil {
			t.Fatal(err)
		}
		if got := <-seen; got != tc.want {
			t.Errorf("the receiver saw %q, want %q", got, tc.want)
		}
	}
}

func TestErrorsExplainWithoutCredentials(t *testing.T) {
	const secret = "s3cret"
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("do") {
		case "redirect":
			http.Redirect(w, r, "/"+secret, http.StatusFound)
		case "refuse":
			http.Error(w, "no such channel at "+url.QueryEscape(r.URL.String())+r.Header.Get("Key"), http.StatusUnauthorized)
		case "echo":
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = fmt.Fprintln(conn, r.URL)
				_ = conn.Close()
			}
		}
	})
	server, untrusted, closed := httptest.NewServer(handler), httptest.NewUnstartedServer(handler), httptest.NewServer(handler)
	defer server.Close()
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	closed.Close()

	for _, tc := range []struct{ base, do, headers, want string }{
		{server.URL, "redirect", "", "redirects are not followed"},
		{server.URL, "refuse", "Key: other." + secret + "2", "401 Unauthorized: no such channel"},
		{server.URL, "echo", "", "does not speak the protocol"},
		{server.URL + "/%zz", "", "", "cannot be parsed"},
		{server.URL, "", "\nBearer " + secret + ":x", `headers:2: write each header as "Name: value"`},
		{server.URL, "", "Key: " + secret + "\x00", "headers:1"},
		{untrusted.URL, "", "", "certificate"},
		{closed.URL, "", "", "connection refused"},
	} {
		r := withHeaders(t, filepath.Join(t.TempDir(), "headers"), tc.headers)
		address := strings.Replace(tc.base, "//", "//"+secret+":"+secret+"@", 1) + "/" + secret + "?do=" + tc.do
		err := r.call(t.Context(), http.MethodGet, address, nil)
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%+v: error = %v", tc, err)
		}
	}
}
