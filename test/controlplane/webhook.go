package controlplane

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A WebhookMode is how a Webhook answers.
type WebhookMode int

// The modes of a Webhook.
const (
	WebhookAllow      WebhookMode = iota
	WebhookDeny                   // a well-formed denial
	WebhookRefuse                 // connection refused
	WebhookHang                   // no reply until the caller gives up
	WebhookBadTLS                 // a certificate from an unknown CA
	WebhookExpiredTLS             // an expired certificate
	WebhookBadReply               // 200, but no AdmissionReview
	WebhookError                  // 500
)

// A Webhook is the backend of a validating or mutating admission webhook.
type Webhook struct {
	URL  string
	Port int32 // for a Service reference

	server *Server
	ca     *CA
	hosts  []string

	mu    sync.Mutex
	mode  WebhookMode
	calls []admissionv1.AdmissionRequest
}

// NewWebhook starts a backend that allows everything. The hosts are as for NewServer.
func (cp *ControlPlane) NewWebhook(hosts ...string) (*Webhook, error) {
	w := &Webhook{ca: cp.CA, hosts: withLoopback(hosts)}
	server, err := cp.NewServer(http.HandlerFunc(w.serve), hosts...)
	if err != nil {
		return nil, err
	}
	w.server, w.URL, w.Port = server, server.URL, server.Port
	return w, nil
}

// Set changes how the webhook answers from now on.
func (w *Webhook) Set(mode WebhookMode) {
	w.mu.Lock()
	defer w.mu.Unlock()
	request := CertificateRequest{Hosts: w.hosts}
	switch {
	case mode == WebhookBadTLS:
		w.server.SetCertificate(NewCA(time.Time{}).Issue(request))
	case mode == WebhookExpiredTLS:
		request.NotAfter = time.Now().Add(-time.Hour)
		w.server.SetCertificate(w.ca.Issue(request))
	case w.mode == WebhookBadTLS || w.mode == WebhookExpiredTLS:
		w.server.SetCertificate(w.ca.Issue(request))
	}
	w.mode = mode
	if mode == WebhookRefuse {
		w.server.Set(Refuse)
	} else {
		w.server.Set(Pass)
	}
}

// Calls returns the requests that have reached the webhook.
func (w *Webhook) Calls() []admissionv1.AdmissionRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.calls)
}

// Close ends the backend.
func (w *Webhook) Close() { w.server.Close() }

func (w *Webhook) serve(reply http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(reply, "not an AdmissionReview", http.StatusBadRequest)
		return
	}
	w.mu.Lock()
	mode := w.mode
	w.calls = append(w.calls, *review.Request)
	w.mu.Unlock()

	reply.Header().Set("Content-Type", "application/json")
	switch mode {
	case WebhookHang:
		<-r.Context().Done()
		panic(http.ErrAbortHandler) // returning would send an empty 200
	case WebhookBadReply:
		_, _ = io.WriteString(reply, "<html>It works!</html>")
	case WebhookError:
		reply.WriteHeader(http.StatusInternalServerError)
	default:
		response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: mode != WebhookDeny}
		if !response.Allowed {
			response.Result = &metav1.Status{Message: "against policy"}
		}
		_ = json.NewEncoder(reply).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
	}
}

// Validating returns a fail-closed entry that calls the webhook by URL, with a
// timeout of 3 s. Its name needs three parts, such as policy.example.com.
func (w *Webhook) Validating(name string, rules ...registrationv1.RuleWithOperations) registrationv1.ValidatingWebhook {
	return registrationv1.ValidatingWebhook{
		Name:                    name,
		Rules:                   rules,
		ClientConfig:            registrationv1.WebhookClientConfig{URL: new(w.URL), CABundle: w.ca.PEM},
		FailurePolicy:           new(registrationv1.Fail),
		SideEffects:             new(registrationv1.SideEffectClassNone),
		TimeoutSeconds:          new(int32(3)),
		AdmissionReviewVersions: []string{"v1"},
	}
}

// Mutating is Validating for a MutatingWebhookConfiguration.
func (w *Webhook) Mutating(name string, rules ...registrationv1.RuleWithOperations) registrationv1.MutatingWebhook {
	v := w.Validating(name, rules...)
	return registrationv1.MutatingWebhook{
		Name: v.Name, Rules: v.Rules, ClientConfig: v.ClientConfig, FailurePolicy: v.FailurePolicy,
		SideEffects: v.SideEffects, TimeoutSeconds: v.TimeoutSeconds, AdmissionReviewVersions: v.AdmissionReviewVersions,
	}
}

// WebhookRule builds a rule from space-separated lists: WebhookRule("CREATE UPDATE", "apps", "deployments").
func WebhookRule(operations, group, resources string) registrationv1.RuleWithOperations {
	rule := registrationv1.RuleWithOperations{
		Rule: registrationv1.Rule{APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: strings.Fields(resources)},
	}
	for operation := range strings.FieldsSeq(operations) {
		rule.Operations = append(rule.Operations, registrationv1.OperationType(operation))
	}
	return rule
}

// RegisterWebhook creates a ValidatingWebhookConfiguration with this one entry,
// and of its name. The apiserver starts to call it a moment later.
func (cp *ControlPlane) RegisterWebhook(ctx context.Context, entry registrationv1.ValidatingWebhook) error {
	configuration := &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: entry.Name},
		Webhooks:   []registrationv1.ValidatingWebhook{entry},
	}
	if _, err := cp.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(ctx, configuration, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("register webhook %s: %w", entry.Name, err)
	}
	return nil
}
