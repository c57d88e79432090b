// Package webhook says whether admission and conversion webhooks can be called, and what stops if they cannot. It
// goes by the dry runs that observe/admission has sent, and by the apiserver's counters. A ValidatingAdmissionPolicy
// matches requests as a webhook does, so it is judged here too.
//
// A webhook is Alive only on evidence; with none it is NotExercised. replies.go has what one reply proves, and
// infer.go what follows for the webhooks that no reply named.
package webhook

import (
	"bytes"
	"fmt"
	"net/url"
	"path"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// conversionTimeout is fixed in the apiserver.
const conversionTimeout = 30 * time.Second

// A Phase is when the apiserver calls a webhook. The values are in the order of a write.
type Phase int

// The phases.
const (
	Mutating Phase = iota
	Validating
	Conversion
)

// A Hook is one webhook.
type Hook struct {
	// Name is an admission webhook's own, or for a conversion webhook its CustomResourceDefinition's.
	Name string
	// Configuration is the name of the object that configures it.
	Configuration string
	Phase         Phase
	Client        registrationv1.WebhookClientConfig
	Timeout       time.Duration
	FailOpen      bool
	// SideEffects is set if it declares some, so that the apiserver keeps dry runs from it.
	SideEffects bool
	// Bypassed is set while a bypass of ours lets the control plane past it.
	Bypassed bool

	Namespaces, Objects labels.Selector
	// Conditional is set if it has matchConditions, which only the apiserver can evaluate.
	Conditional bool

	rules, excluded []registrationv1.RuleWithOperations
	anyVersion      bool // matchPolicy is Equivalent
	skippable       bool // its bypass lets a dry run past that asks for it
}

// New returns an admission webhook. A mutating one has the same fields, as far as they matter here.
func New(phase Phase, configuration string, w registrationv1.ValidatingWebhook) *Hook {
	effects := ptr.Deref(w.SideEffects, registrationv1.SideEffectClassUnknown)
	return &Hook{
		Name: w.Name, Configuration: configuration, Phase: phase, Client: w.ClientConfig,
		Timeout:     time.Duration(ptr.Deref(w.TimeoutSeconds, 10)) * time.Second,
		FailOpen:    ptr.Deref(w.FailurePolicy, registrationv1.Fail) == registrationv1.Ignore,
		SideEffects: effects != registrationv1.SideEffectClassNone && effects != registrationv1.SideEffectClassNoneOnDryRun,
		Bypassed:    slices.ContainsFunc(w.MatchConditions, func(c registrationv1.MatchCondition) bool { return c.Name == marks.Bypass }),
		Namespaces:  selector(w.NamespaceSelector),
		Objects:     selector(w.ObjectSelector),
		Conditional: slices.ContainsFunc(w.MatchConditions, func(c registrationv1.MatchCondition) bool { return c.Name != marks.Bypass }),
		rules:       w.Rules,
		anyVersion:  ptr.Deref(w.MatchPolicy, registrationv1.Equivalent) == registrationv1.Equivalent,
		skippable:   letsDryRunsPast(w.MatchConditions),
	}
}

// NewConversion returns the webhook of a CustomResourceDefinition. The apiserver calls it for any request in a version
// other than the stored one, which a rule can express.
func NewConversion(definition string, client registrationv1.WebhookClientConfig, converted registrationv1.Rule) *Hook {
	return &Hook{
		Name: definition, Configuration: definition, Phase: Conversion, Client: client, Timeout: conversionTimeout,
		Namespaces: labels.Everything(), Objects: labels.Everything(),
		rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update}, Rule: converted,
		}},
	}
}

func selector(s *metav1.LabelSelector) labels.Selector {
	if s == nil {
		return labels.Everything()
	}
	parsed, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// Owner names the object that configures the webhook, as kubectl takes it.
func (h *Hook) Owner() string {
	kinds := [...]string{Mutating: "mutatingwebhookconfiguration", Validating: "validatingwebhookconfiguration", Conversion: "customresourcedefinition"}
	return kinds[h.Phase] + "/" + h.Configuration
}

// Backend names the Service or the host that the apiserver calls.
func (h *Hook) Backend() evidence.Subject {
	if service := h.Client.Service; service != nil {
		return evidence.Subject{Kind: evidence.Service, Namespace: service.Namespace, Name: service.Name}
	}
	if address, err := url.Parse(ptr.Deref(h.Client.URL, "")); err == nil {
		return evidence.Subject{Kind: evidence.Host, Name: address.Host}
	}
	return evidence.Subject{Kind: evidence.Host}
}

// Subject identifies the webhook itself.
func (h *Hook) Subject() evidence.Subject {
	if h.Phase == Conversion {
		return evidence.Subject{Kind: evidence.Conversion, Name: h.Name}
	}
	return evidence.Subject{Kind: evidence.Webhook, Name: h.Name}
}

func (h *Hook) String() string {
	if h.Phase == Conversion {
		return "conversion webhook of " + h.Name
	}
	return "webhook " + h.Name
}

// sameListener reports whether the apiserver dials the same port for both.
func (h *Hook) sameListener(other *Hook) bool {
	port := func(h *Hook) int32 {
		return ptr.Deref(ptr.Deref(h.Client.Service, registrationv1.ServiceReference{}).Port, 443)
	}
	return h.Backend() == other.Backend() && port(h) == port(other)
}

func (h *Hook) sameCABundle(other *Hook) bool {
	return bytes.Equal(h.Client.CABundle, other.Client.CABundle)
}

// endpoint is the host and path that the apiserver posts to. The path may hold a token, so it is never shown.
func (h *Hook) endpoint() string {
	if s := h.Client.Service; s != nil {
		return path.Join(fmt.Sprintf("%s.%s.svc:%d", s.Name, s.Namespace, ptr.Deref(s.Port, 443)), ptr.Deref(s.Path, ""))
	}
	return endpointOf(ptr.Deref(h.Client.URL, ""))
}

func endpointOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return address
	}
	return path.Join(parsed.Host, parsed.Path)
}
