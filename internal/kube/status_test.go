package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestALongStatusKeepsTheBeginningOfItsMessage(t *testing.T) {
	for _, filler := range []string{"x", `\"`, `\u003c`, "é"} {
		c := connectTo(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"kind":"Status","metadata":{},"status":"Failure","message":"admission webhook \"gate\" denied the request: %s","code":400}`, strings.Repeat(filler, 1<<20))
		})
		reply, err := c.Do(t.Context(), Request{Path: "/"})
		if len(reply.Body) > maxErrorBody || !strings.HasPrefix(err.Error(), `admission webhook "gate" denied the request: `) {
			t.Errorf("filled with %s: read %d bytes, and the error is %.80q", filler, len(reply.Body), err)
		}
	}
}

func TestARequestThatIsBegunTooLateBlamesNoCredential(t *testing.T) {
	c := connectTo(t, Options{}, func(http.ResponseWriter, *http.Request) {})
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	if _, err := c.Do(ctx, Request{Path: "/"}); !errors.Is(err, ErrNoTimeLeft) || errors.Is(err, ErrCredential) {
		t.Errorf("%v, want %v", err, ErrNoTimeLeft)
	}
}
