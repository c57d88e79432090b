package admission

import (
	"errors"
	"slices"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestAFailedCallIsToldByItsURL(t *testing.T) {
	r := &round{}
	for owner, client := range map[string]registrationv1.WebhookClientConfig{
		"url":     {URL: new("https://localhost:8443")},
		"service": {Service: &registrationv1.ServiceReference{Namespace: "ns", Name: "gate"}},
		"path":    {Service: &registrationv1.ServiceReference{Namespace: "ns", Name: "gate", Path: new("/v2/"), Port: new(int32(443))}},
	} {
		r.hooks = append(r.hooks, newHook(Validating, owner, registrationv1.ValidatingWebhook{Name: "a.b.c", ClientConfig: client}))
	}
	for detail, want := range map[string][]string{
		`Post "https://localhost:8443/?timeout=3s": EOF`:      {"url"},
		`Post "https://gate.ns.svc:443/?timeout=3s": EOF`:     {"service"},
		`Post "https://gate.ns.svc:443/v2/?timeout=3s": EOF`:  {"path"},
		`Post "https://moved.ns.svc:443/?timeout=3s": EOF`:    {"path", "service", "url"},
		`it says Post "https://localhost:8443/": and no more`: {"path", "service", "url"},
	} {
		reply := exchange{err: apierrors.NewInternalError(errors.New(`failed calling webhook "a.b.c": failed to call webhook: ` + detail))}
		var got []string
		for _, h := range r.candidates(reply, "a.b.c") {
			got = append(got, h.owner)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s: candidates = %v, want %v", detail, got, want)
		}
	}
}
