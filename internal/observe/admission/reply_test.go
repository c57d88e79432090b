package admission

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

func reply(code int32, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message}}
}

const (
	failedPrefix = `Internal error occurred: failed calling webhook "a.b.c": `
	posting      = `failed to call webhook: Post "https://a.b.svc:443/timeout/s3cret?timeout=3s": `
)

var failedCalls = map[string]webhook.Fault{
	posting + "dial tcp 10.0.0.1:443: connect: connection refused":                               webhook.Refused,
	posting + "context deadline exceeded":                                                        webhook.Hanging,
	posting + "dial tcp 10.0.0.1:443: i/o timeout":                                               webhook.Hanging,
	posting + "net/http: TLS handshake timeout":                                                  webhook.Hanging,
	posting + "tls: failed to verify certificate: x509: certificate signed by unknown authority": webhook.BadTLS,
	posting + "http: server gave HTTP response to HTTPS client":                                  webhook.BadTLS,
	posting + `service "nope" not found`:                                                         webhook.NoService,
	posting + `service "timeout-guard" not found`:                                                webhook.NoService,
	posting + `no endpoints available for service "timeout-guard"`:                               webhook.NoEndpoints,
	posting + "dial tcp: lookup timeout.example.com: no such host":                               webhook.Unreachable,
	posting + "EOF": webhook.Unreachable,
	"could not get REST client: unable to load root certificates: unable to parse bytes as PEM block":                 webhook.BadTLS,
	`failed to call webhook: an error on the server ("connection refused") has prevented the request from succeeding`: webhook.BadReply,
	"failed to call webhook: 0-length response with status code: 200 and content type: application/json":              webhook.BadReply,
	"received invalid webhook response: webhook response was absent":                                                  webhook.BadReply,
}

func TestFailedCallsAreNamedAndClassified(t *testing.T) {
	for suffix, want := range failedCalls {
		name, detail, ok := failure(fmt.Errorf("wrapped: %w", reply(500, failedPrefix+suffix)))
		fault, cause := classify(detail)
		if !ok || name != "a.b.c" || fault != want || strings.Contains(cause, "s3cret") {
			t.Errorf("%s\ngave name %q, fault %d, cause %q; want a.b.c, %d and no URL", suffix, name, fault, cause, want)
		}
	}
}

func TestOnlyTheAPIServersOwnWordsSayWhereItPosted(t *testing.T) {
	for detail, want := range map[string]string{
		`Post "https://localhost:8443/?timeout=3s": EOF`:      "https://localhost:8443/?timeout=3s",
		`it says Post "https://localhost:8443/": and no more`: "",
	} {
		if got := readReply(webhook.Action{}, reply(500, failedPrefix+"failed to call webhook: "+detail)); got.PostedTo != want {
			t.Errorf("%s: posted to %q, want %q", detail, got.PostedTo, want)
		}
	}
}

func TestOtherErrorsNameNoWebhook(t *testing.T) {
	for _, err := range []error{
		nil,
		errors.New(failedPrefix + "not from the apiserver"),
		reply(504, "Timeout: request did not complete within the allotted timeout"),
		reply(500, "Internal error occurred: error in remove for path: '/nope'"),
	} {
		if name, ok := FailedCall(err); ok {
			t.Errorf("FailedCall(%v) = %q, want none", err, name)
		}
	}
}

func TestNotGrantedIsTheAuthorizersRefusalOnly(t *testing.T) {
	for message, want := range map[string]bool{
		`pods is forbidden: User "u" cannot create resource "pods" in API group "" in the namespace "a"`: true,
		`deployments.apps "web" is forbidden: User "u" cannot patch resource "deployments"`:              true,
		`forbidden: User "u" cannot get path "/metrics"`:                                                 true,
		`pods "p" is forbidden: violates PodSecurity "restricted:latest"`:                                false,
		`admission webhook "a.b.c" denied the request: pods is forbidden: User "u" cannot`:               false,
	} {
		if got := NotGranted(reply(403, message)); got != want {
			t.Errorf("NotGranted(%s) = %t, want %t", message, got, want)
		}
	}
}

// FuzzReply checks that no text of a webhook's own can change who is named, or turn a denial into a failure.
func FuzzReply(f *testing.F) {
	for suffix := range failedCalls {
		f.Add(suffix)
		f.Add(failedPrefix + suffix)
	}
	f.Add("x\nconversion webhook for x.io/v1, Kind=Dead failed: y")
	f.Fuzz(func(t *testing.T, text string) {
		denied := reply(500, `admission webhook "live.b.c" denied the request: `+text)
		_, failed := FailedCall(denied)
		_, converting := conversionFailure(denied)
		if name, _ := Denial(denied); name != "live.b.c" || failed || converting {
			t.Errorf("a denial read as one by %q, as a failed call (%t) or as a conversion (%t)", name, failed, converting)
		}
		name, detail, _ := failure(reply(500, failedPrefix+text))
		if name != "a.b.c" {
			t.Errorf("a failed call named %q", name)
		}
		_, cause := classify(detail)
		if brief := evidence.Cut(cause, 300); utf8.RuneCountInString(brief) > 301 || utf8.ValidString(cause) && !utf8.ValidString(brief) {
			t.Errorf("the cause %q is not brief, valid text", brief)
		}
	})
}

func TestConversionFailureIsFoundInEachWording(t *testing.T) {
	for _, prefix := range []string{
		"",
		"Internal error occurred: Internal error occurred: ",
		"storage is (re)initializing: failed to list x.io/v2, Kind=Dead: ",
		"failed to read one or more deads.x.io from the storage: StorageError: corrupt object, Code: 7, AdditionalErrorMsg: object not decodable revision=224: ",
	} {
		err := &apierrors.StatusError{}
		err.ErrStatus.Message = prefix + "conversion webhook for x.io/v1, Kind=Dead failed: EOF"
		if detail, ok := conversionFailure(err); !ok || detail != "EOF" {
			t.Errorf("%q: detail %q, %t", err, detail, ok)
		}
	}
}
