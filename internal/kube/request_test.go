package kube

import (
	"net/http"
	"net/http/httptest"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

// Priority and fairness answers in plain text, so the header is all that there is.
func TestRetryAfterOfAThrottledRequestReachesTheCaller(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "8")
		http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
	}))
	defer server.Close()
	conn := ConnectTo(&rest.Config{Host: server.URL})
	defer conn.Close()
	_, err := conn.Do(t.Context(), Request{Method: http.MethodPatch, Path: "/"})
	if seconds, _ := apierrors.SuggestsClientDelay(err); seconds != 8 {
		t.Errorf("%v asks for %d s, want 8", err, seconds)
	}
}
