package nodelist

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

func TestOnlyTheKubeletsOwnAnswerProvesLife(t *testing.T) {
	status := func(message string) string {
		return fmt.Sprintf(`{"kind":"Status","status":"Failure","message":%q}`, message)
	}
	const proxy = "error trying to reach service: "
	for _, test := range []struct {
		code int
		body string
		err  error
		want policy.Answer
	}{
		{code: 404, body: "404 page not found", want: policy.Answered},
		{code: 401, body: "Unauthorized", want: policy.Answered},
		{code: 500, body: "Authorization error (user=kube-apiserver-kubelet-client)", want: policy.Answered},
		{code: 503, body: status(proxy + "tls: failed to verify certificate: x509: certificate has expired"), want: policy.Answered},
		{code: 503, body: status(proxy + "dial tcp: connect: connection refused"), want: policy.Refused},
		{code: 503, body: status(proxy + "dial tcp: connect: no route to host"), want: policy.Unanswered},
		{err: context.DeadlineExceeded, want: policy.Unanswered},
		{code: 503, body: status(proxy + "No agent available")},
		{code: 503, body: status(proxy + "dial unix /tunnel.socket: connect: connection refused")},
		{code: 403, body: status(`nodes "a" is forbidden`)},
		{code: 429, body: "Too many requests, please try again later."},
		{code: 502, body: "Bad Gateway"},
		{err: errors.New("connection refused")},
	} {
		if got := proxied(kube.Reply{Code: test.code, Body: []byte(test.body)}, test.err); got != test.want {
			t.Errorf("%+v gives %d", test, got)
		}
	}
}
