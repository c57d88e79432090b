package admission

import (
	"cmp"
	"context"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// readActions returns every write that the cluster offers and that could be sent as a dry run.
func readActions(ctx context.Context, conn *kube.Connection) ([]webhook.Action, *ReadError) {
	var actions []webhook.Action
	for _, root := range kube.DiscoveryRoots {
		groups, err := conn.Groups(ctx, root)
		if err != nil {
			return nil, &ReadError{Need: "get " + root, Err: err}
		}
		for _, group := range groups {
			if group.Name == registrationv1.GroupName {
				continue // the apiserver shows these to no webhook
			}
			for _, version := range group.Versions {
				for _, found := range version.Resources {
					actions = append(actions, actionsOn(group.Name, version.Version, found)...)
				}
			}
		}
	}
	return actions, nil
}

func actionsOn(group, version string, found apidiscoveryv2.APIResourceDiscovery) (actions []webhook.Action) {
	// What cannot be listed is not stored, such as a TokenReview, and has no dry run to speak of.
	if found.ResponseKind == nil || !slices.Contains(found.Verbs, string(webhook.List)) {
		return nil
	}
	r := webhook.Resource{Kind: found.ResponseKind.Kind, Resource: kube.Resource{
		Group: group, Version: version, Name: found.Resource, ClusterScoped: found.Scope == apidiscoveryv2.ScopeCluster,
	}}
	for _, v := range []webhook.Verb{webhook.Create, webhook.Update, webhook.List} {
		if slices.Contains(found.Verbs, string(v)) {
			actions = append(actions, webhook.Action{Verb: v, Resource: r})
		}
	}
	for _, sub := range found.Subresources {
		r.Sub = sub.Subresource
		if _, ok := samples[r.String()]; ok {
			actions = append(actions, webhook.Action{Verb: webhook.Create, Resource: r})
		}
		// Only these are known to honour dryRun. A patch of pods/proxy, say, goes straight to the pod.
		if slices.Contains([]string{"status", "scale", "ephemeralcontainers", "resize", "approval"}, r.Sub) {
			actions = append(actions, webhook.Action{Verb: webhook.Update, Resource: r})
		}
	}
	return actions
}

// readNamespaces returns the namespaces that accept new objects, "default" first.
func readNamespaces(ctx context.Context, conn *kube.Connection) ([]webhook.Namespace, *ReadError) {
	var found []webhook.Namespace
	_, err := kube.ListMetadata(ctx, conn, kube.Query{Resource: kube.Namespaces}, func(m *metav1.PartialObjectMetadata) {
		if m.DeletionTimestamp == nil {
			found = append(found, webhook.Namespace{Name: m.Name, Labels: m.Labels})
		}
	})
	if err != nil {
		return nil, listFailed(kube.Namespaces, err)
	}
	rank := func(ns webhook.Namespace) int { return -slices.Index([]string{metav1.NamespaceDefault}, ns.Name) }
	slices.SortStableFunc(found, func(a, b webhook.Namespace) int { return cmp.Compare(rank(a), rank(b)) })
	return found, nil
}

// guessNamespaces returns those that every cluster has, and those that the webhooks select by name.
func guessNamespaces(hooks []*webhook.Hook) (guessed []webhook.Namespace) {
	names := []string{metav1.NamespaceDefault, metav1.NamespaceSystem}
	for _, h := range hooks {
		if name := satisfy(nil, h.Namespaces)[corev1.LabelMetadataName]; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		guessed = append(guessed, webhook.GuessNamespace(name))
	}
	return guessed
}
