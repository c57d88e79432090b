package admission

import (
	"cmp"
	"context"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// readAdmissionHooks returns the admission webhooks in the order in which the apiserver calls them.
func readAdmissionHooks(ctx context.Context, conn *kube.Connection) ([]*webhook.Hook, *ReadError) {
	var hooks []*webhook.Hook
	_, err := kube.ListBuiltIn(ctx, conn, kube.Query{Resource: kube.MutatingWebhooks}, func(c *registrationv1.MutatingWebhookConfiguration) {
		for _, w := range c.Webhooks {
			hooks = append(hooks, webhook.New(webhook.Mutating, c.Name, registrationv1.ValidatingWebhook{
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
			hooks = append(hooks, webhook.New(webhook.Validating, c.Name, w))
		}
	})
	if err != nil {
		return nil, listFailed(kube.ValidatingWebhooks, err)
	}
	slices.SortStableFunc(hooks, func(a, b *webhook.Hook) int {
		return cmp.Or(cmp.Compare(a.Phase, b.Phase), cmp.Compare(a.Configuration, b.Configuration))
	})
	return hooks, nil
}
