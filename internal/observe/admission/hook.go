package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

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
	Name     string
	Phase    Phase
	FailOpen bool
	// Bypassed is set while a bypass of ours lets the control plane past it.
	Bypassed bool

	owner    string // the name of the object that configures it
	position int    // among all hooks, in the order of calling
	client   registrationv1.WebhookClientConfig
	timeout  time.Duration

	rules, excluded     []registrationv1.RuleWithOperations
	namespaces, objects labels.Selector
	anyVersion          bool // matchPolicy is Equivalent
	conditional         bool // it has matchConditions, which only the apiserver can evaluate
	sideEffects         bool
	skippable           bool // its bypass lets a dry run past that asks for it
}

// Owner names the object that configures the webhook, as kubectl takes it.
func (h *Hook) Owner() string {
	kinds := [...]string{Mutating: "mutatingwebhookconfiguration", Validating: "validatingwebhookconfiguration", Conversion: "customresourcedefinition"}
	return kinds[h.Phase] + "/" + h.owner
}

// Backend names the Service or the host that the apiserver calls.
func (h *Hook) Backend() evidence.Subject {
	if service := h.client.Service; service != nil {
		return evidence.Subject{Kind: evidence.Service, Namespace: service.Namespace, Name: service.Name}
	}
	if address, err := url.Parse(ptr.Deref(h.client.URL, "")); err == nil {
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

// sameListener reports whether the apiserver dials the same port for both.
func (h *Hook) sameListener(other *Hook) bool {
	port := func(h *Hook) int32 {
		return ptr.Deref(ptr.Deref(h.client.Service, registrationv1.ServiceReference{}).Port, 443)
	}
	return h.Backend() == other.Backend() && port(h) == port(other)
}

func (h *Hook) String() string {
	if h.Phase == Conversion {
		return "conversion webhook of " + h.Name
	}
	return "webhook " + h.Name
}

// hides reports whether a refusal by h can keep us from learning how other fares.
func (h *Hook) hides(other *Hook) bool {
	return h != other && (h.position < other.position || h.Phase == Validating && other.Phase == Validating)
}

// A ReadError is a request that failed, with the permission that it needs.
type ReadError struct {
	Need string
	Err  error
}

func (e *ReadError) Error() string {
	if NotGranted(e.Err) && !errors.Is(e.Err, kube.ErrStarting) {
		return "not permitted: grant " + e.Need
	}
	return fmt.Sprintf("cannot %s: %s", e.Need, kube.Describe(e.Err))
}

func (e *ReadError) Unwrap() error { return e.Err }

func listFailed(resource kube.Resource, err error) *ReadError {
	return &ReadError{Need: "list " + resource.String(), Err: err}
}

// readAdmissionHooks returns the admission webhooks in the order in which the apiserver calls them.
func readAdmissionHooks(ctx context.Context, conn *kube.Connection) ([]*Hook, *ReadError) {
	var hooks []*Hook
	_, err := kube.ListBuiltIn(ctx, conn, kube.Query{Resource: kube.MutatingWebhooks}, func(c *registrationv1.MutatingWebhookConfiguration) {
		for _, w := range c.Webhooks {
			hooks = append(hooks, newHook(Mutating, c.Name, registrationv1.ValidatingWebhook{
				Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy, MatchPolicy: w.MatchPolicy,
				NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, SideEffects: w.SideEffects,
				TimeoutSeconds: w.TimeoutSeconds, MatchConditions: w.MatchConditions,
			}))
		}
	})
	if err != nil {
		failed := listFailed(kube.MutatingWebhooks, err)
		failed.Need += " and " + kube.ValidatingWebhooks.String()
		return nil, failed
	}
	_, err = kube.ListBuiltIn(ctx, conn, kube.Query{Resource: kube.ValidatingWebhooks}, func(c *registrationv1.ValidatingWebhookConfiguration) {
		for _, w := range c.Webhooks {
			hooks = append(hooks, newHook(Validating, c.Name, w))
		}
	})
	if err != nil {
		return nil, listFailed(kube.ValidatingWebhooks, err)
	}
	slices.SortStableFunc(hooks, func(a, b *Hook) int { return cmp.Or(cmp.Compare(a.Phase, b.Phase), cmp.Compare(a.owner, b.owner)) })
	return hooks, nil
}

func newHook(phase Phase, owner string, w registrationv1.ValidatingWebhook) *Hook {
	effects := ptr.Deref(w.SideEffects, registrationv1.SideEffectClassUnknown)
	return &Hook{
		Name: w.Name, Phase: phase, owner: owner, client: w.ClientConfig, rules: w.Rules,
		FailOpen:    ptr.Deref(w.FailurePolicy, registrationv1.Fail) == registrationv1.Ignore,
		Bypassed:    slices.ContainsFunc(w.MatchConditions, func(c registrationv1.MatchCondition) bool { return c.Name == marks.Bypass }),
		skippable:   letsDryRunsPast(w.MatchConditions),
		timeout:     time.Duration(ptr.Deref(w.TimeoutSeconds, 10)) * time.Second,
		namespaces:  selector(w.NamespaceSelector),
		objects:     selector(w.ObjectSelector),
		anyVersion:  ptr.Deref(w.MatchPolicy, registrationv1.Equivalent) == registrationv1.Equivalent,
		conditional: slices.ContainsFunc(w.MatchConditions, func(c registrationv1.MatchCondition) bool { return c.Name != marks.Bypass }),
		sideEffects: effects != registrationv1.SideEffectClassNone && effects != registrationv1.SideEffectClassNoneOnDryRun,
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
