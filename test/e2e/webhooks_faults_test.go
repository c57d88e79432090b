package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

func TestWebhookFaultsAreToldApart(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		mode   controlplane.WebhookMode
		edit   webhookEdit
		reason string
	}{
		"refused":      {mode: controlplane.WebhookRefuse, reason: "WebhookRefused"},
		"hanging":      {mode: controlplane.WebhookHang, reason: "WebhookTimeout"},
		"wrong CA":     {mode: controlplane.WebhookBadTLS, reason: "WebhookTLSError"},
		"expired":      {mode: controlplane.WebhookExpiredTLS, reason: "WebhookTLSError"},
		"garbage":      {mode: controlplane.WebhookBadReply, reason: "WebhookBadReply"},
		"500":          {mode: controlplane.WebhookError, reason: "WebhookBadReply"},
		"no Service":   {edit: webhookService("default", "nope", 443), reason: "WebhookServiceMissing"},
		"CA isn't PEM": {edit: func(w *registrationv1.ValidatingWebhook) { w.ClientConfig.CABundle = []byte("x") }, reason: "WebhookTLSError"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newWebhookRig(t, harness.Shared(t), webhookGrantsWithoutMetrics())
			if tc.edit == nil {
				r.validating("a", tc.mode)
			} else {
				r.validating("a", tc.mode, tc.edit)
			}
			r.expect(wantedProbe{state: "Black", reason: tc.reason, culprits: []string{"a"}})
		})
	}
}

func TestWebhookDenialIsALiveWebhookWhateverItClaims(t *testing.T) {
	t.Parallel()
	for _, code := range []int{401, 403, 429, 500, 504} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			t.Parallel()
			r := newWebhookRig(t, harness.Shared(t), webhookGrantsWithoutMetrics())
			liar := r.Server(webhookReplying(fmt.Sprintf(`"allowed":false,"status":{"code":%d,"reason":"InternalError","message":%q}`,
				code, `Internal error occurred: failed calling webhook "`+r.name("a")+`": connection refused`)))
			r.validating("a", controlplane.WebhookAllow, func(w *registrationv1.ValidatingWebhook) { w.ClientConfig.URL = &liar.URL })
			harness.Eventually(t, func() error {
				if r.expect(wantedProbe{state: "Up", reason: "WebhooksAnswer"}); liar.Accepted() == 0 {
					return errors.New("the webhook has not been called")
				}
				return nil
			})
		})
	}
}

// webhookReplying answers each AdmissionReview with these fields.
func webhookReplying(fields string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		_ = json.NewDecoder(r.Body).Decode(&review)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%q,%s}}`, review.Request.UID, fields)
	}
}

func TestWebhooksBrokenTogetherAreAllNamed(t *testing.T) {
	t.Parallel()
	t.Run("by a request of its own", func(t *testing.T) {
		t.Parallel()
		r := newWebhookRig(t, harness.Shared(t), webhookGrantsWithoutMetrics())
		r.mutating("a", controlplane.WebhookRefuse)
		r.validating("b", controlplane.WebhookBadTLS, webhookOn("CREATE", "", "configmaps services"))
		r.expect(wantedProbe{state: "Black", culprits: []string{"a", "b"}, says: []string{"refuses connections", "TLS"}})
	})
	t.Run("by asking again", func(t *testing.T) {
		t.Parallel()
		r := newWebhookRig(t, harness.Shared(t), webhookGrantsWithoutMetrics())
		r.validating("a", controlplane.WebhookRefuse)
		r.validating("b", controlplane.WebhookRefuse)
		r.expect(wantedProbe{state: "Black", culprits: []string{"a", "b"}})
	})
	t.Run("by its Service", func(t *testing.T) {
		t.Parallel()
		r := newWebhookRig(t, harness.Shared(t), webhookGrantsWithoutMetrics())
		r.mutating("a", controlplane.WebhookRefuse)
		r.validating("b", controlplane.WebhookAllow, webhookService(r.Namespace, "nope", 443))
		r.expect(wantedProbe{state: "Black", culprits: []string{"a", "b"}})
	})
}

func TestWebhookThatFailsOpenIsFoundDead(t *testing.T) {
	t.Parallel()
	t.Run("by latency", func(t *testing.T) {
		t.Parallel()
		r := newWebhookRig(t, harness.Shared(t), webhookGrantsWithoutMetrics())
		r.validating("a", controlplane.WebhookHang, webhookFailsOpen)
		r.validating("b-healthy", controlplane.WebhookAllow)
		r.expect(wantedProbe{state: "Degraded", reason: "WebhookTimeout", culprits: []string{"a"}})
	})
	t.Run("by its endpoints", func(t *testing.T) {
		t.Parallel()
		r := newWebhookRig(t, harness.Shared(t), webhookGrantsWithoutMetrics())
		r.Endpoints("backend", 0, 1)
		// It covers nothing that anyone sends, so the apiserver never dials the Service.
		r.validating("a", controlplane.WebhookAllow, webhookFailsOpen, webhookOn("CONNECT", "", "pods/attach"), webhookService(r.Namespace, "backend", 443))
		r.expect(wantedProbe{state: "Degraded", reason: "WebhookNoEndpoints", culprits: []string{"a"}})
	})
}

func TestWebhookOutOfReachIsNeverHealthy(t *testing.T) {
	t.Parallel()
	for why, edit := range map[string]webhookEdit{
		"such as DELETE":     webhookOn("DELETE", "", "configmaps"),
		"matchConditions":    webhookCondition("others", `request.userInfo.username == "someone"`),
		"no object":          webhookOn("UPDATE", "batch", "cronjobs"),
		"grant get /metrics": webhookFailsOpen,
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			r := newWebhookRig(t, harness.Shared(t), webhookGrantsWithoutMetrics())
			r.validating("a", controlplane.WebhookRefuse, edit)
			r.expect(wantedProbe{state: "Unknown", reason: "WebhooksNotExercised", says: []string{r.name("a") + " could not be tried", why}})
		})
	}
	t.Run("the only one of a cluster", func(t *testing.T) {
		t.Parallel()
		r := newWebhookRig(t, harness.Private(t))
		r.validating("a", controlplane.WebhookRefuse, webhookOn("DELETE", "", "configmaps"))
		r.names = nil // so the probe covers all webhooks
		r.expect(wantedProbe{state: "Unknown", reason: "NothingMatched", says: []string{"0 of 1 webhooks answered"}})
		byDefault := harness.Run(t, "check", "--verbose", "--kubeconfig", r.Kubeconfig(r.user, r.URL))
		if byDefault.Code != 0 || strings.Contains(byDefault.Stdout, "webhooks answered") {
			t.Errorf("exit code %d; want 0, and the default probe left out:\n%s", byDefault.Code, byDefault.Output())
		}

		r.validating("b", controlplane.WebhookAllow)
		r.names = nil
		r.expect(wantedProbe{state: "Up", reason: "WebhooksNotExercised"})
	})
	t.Run("hidden", func(t *testing.T) {
		t.Parallel()
		r := newWebhookRig(t, harness.Shared(t))
		r.mutating("a", controlplane.WebhookRefuse)
		r.validating("b", controlplane.WebhookRefuse)
		hidden := r.name("b") + " could not be tried: it is hidden behind webhook " + r.name("a")
		r.expect(wantedProbe{state: "Black", culprits: []string{"a"}, says: []string{hidden}})
		r.names = r.names[1:]
		r.expect(wantedProbe{state: "Unknown", says: []string{hidden}})
	})
}

func TestWebhookThatWeMayNotTryIsUnknown(t *testing.T) {
	t.Parallel()
	for need, grant := range map[string]controlplane.Grant{
		"list mutatingwebhookconfigurations": controlplane.Allow("", controlplane.Rule("get list", "", "*")),
		"create configmaps":                  controlplane.Allow("", controlplane.Rule("get list", "*", "*")),
	} {
		t.Run(need, func(t *testing.T) {
			t.Parallel()
			r := newWebhookRig(t, harness.Shared(t), grant)
			r.validating("a", controlplane.WebhookRefuse)
			r.expect(wantedProbe{state: "Unknown", reason: "NotPermitted", says: []string{"not permitted: grant " + need}})
		})
	}
}

func TestWebhookRisksWarnWithoutChangingTheState(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, harness.Shared(t))
	backend := r.Webhook("backend." + r.Namespace + ".svc")
	harness.Must(t, r.CreateLocalService(t.Context(), r.Namespace, "backend"))
	r.validating("own", controlplane.WebhookAllow, webhookOn("CREATE", "", "pods"), webhookService(r.Namespace, "backend", backend.Port))
	r.expect(wantedProbe{state: "Up", says: []string{"could black-hole the cluster: it fails closed and covers its own backend's pods"}})

	r.validating("expiring", controlplane.WebhookAllow, webhookOn("DELETE", "", "secrets"), func(w *registrationv1.ValidatingWebhook) {
		w.ClientConfig.CABundle = controlplane.NewCA(time.Now().Add(72 * time.Hour)).PEM
	})
	r.expect(wantedProbe{state: "Unknown", says: []string{"the CA bundle of webhook " + r.name("expiring") + " expires on"}})
}

func TestWebhooksThatHangDoNotStarveTheDaemon(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, harness.Shared(t))
	var inFlight, most atomic.Int32
	hanging := r.Server(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		for n := inFlight.Add(1); n > most.Load(); {
			most.Store(n)
		}
		_, _ = io.Copy(io.Discard, req.Body)
		select {
		case <-req.Context().Done():
		case <-t.Context().Done():
		}
		inFlight.Add(-1)
	}))
	for _, resource := range strings.Fields("configmaps secrets replicationcontrollers serviceaccounts endpoints pods limitranges resourcequotas podtemplates") {
		r.validating(resource, controlplane.WebhookAllow, webhookOn("CREATE", "", resource), func(w *registrationv1.ValidatingWebhook) {
			w.ClientConfig.URL, w.TimeoutSeconds = &hanging.URL, new(int32(30))
		})
	}
	r.Endpoints("db", 1, 0)
	d := harness.Start(t, r.config(fmt.Sprintf("  - {name: db, endpoints: {namespace: %s, service: db}}", r.Namespace)))
	harness.Eventually(t, func() error {
		if inFlight.Load() < 4 {
			return errors.New("the dry runs are not hanging yet")
		}
		return nil
	})
	d.WaitProbe("c", "db", "Up")
	r.Endpoints("db", 0, 1)
	d.WaitProbe("c", "db", "Black")
	if n := most.Load(); n > 4 {
		t.Errorf("%d dry runs hung at once, want at most 4", n)
	}
}
