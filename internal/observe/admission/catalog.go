package admission

import (
	"cmp"
	"context"
	"path"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// verb is one of the three things that we ever ask. There is no way to spell a delete: one that has a body
// ignores ?dryRun.
type verb string

const (
	create verb = "create"
	update verb = "patch"
	list   verb = "list"
)

func (v verb) operation() registrationv1.OperationType {
	if v == create {
		return registrationv1.Create
	}
	return registrationv1.Update
}

// resource is a resource or subresource at one version.
type resource struct {
	kube.Resource
	sub  string
	kind string
}

func (r resource) ruleName() string  { return path.Join(r.Name, r.sub) }
func (r resource) String() string    { return path.Join(r.Resource.String(), r.sub) }
func (r resource) isNamespace() bool { return r.Group == "" && r.Name == kube.Namespaces.Name }

// An action is a verb on a resource that is safe as a dry run.
type action struct {
	verb     verb
	resource resource
}

// readActions returns every write that the cluster offers and that could be sent as a dry run.
func readActions(ctx context.Context, conn *kube.Connection) ([]action, *ReadError) {
	var actions []action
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

func actionsOn(group, version string, found apidiscoveryv2.APIResourceDiscovery) (actions []action) {
	// What cannot be listed is not stored, such as a TokenReview, and has no dry run to speak of.
	if found.ResponseKind == nil || !slices.Contains(found.Verbs, string(list)) {
		return nil
	}
	r := resource{kind: found.ResponseKind.Kind, Resource: kube.Resource{
		Group: group, Version: version, Name: found.Resource, ClusterScoped: found.Scope == apidiscoveryv2.ScopeCluster,
	}}
	for _, v := range []verb{create, update, list} {
		if slices.Contains(found.Verbs, string(v)) {
			actions = append(actions, action{v, r})
		}
	}
	for _, sub := range found.Subresources {
		r.sub = sub.Subresource
		if _, ok := samples[r.String()]; ok {
			actions = append(actions, action{create, r})
		}
		// Only these are known to honour dryRun. A patch of pods/proxy, say, goes straight to the pod.
		if slices.Contains([]string{"status", "scale", "ephemeralcontainers", "resize", "approval"}, r.sub) {
			actions = append(actions, action{update, r})
		}
	}
	return actions
}

type namespace struct {
	name   string
	labels labels.Set
	// guessed is set if we could not read the namespace, and know only the label with its name.
	guessed bool
}

func guessNamespace(name string) namespace {
	return namespace{name: name, labels: labels.Set{corev1.LabelMetadataName: name}, guessed: true}
}

// readNamespaces returns the namespaces that accept new objects, "default" first.
func readNamespaces(ctx context.Context, conn *kube.Connection) ([]namespace, *ReadError) {
	var found []namespace
	_, err := kube.ListMetadata(ctx, conn, kube.Query{Resource: kube.Namespaces}, func(m *metav1.PartialObjectMetadata) {
		if m.DeletionTimestamp == nil {
			found = append(found, namespace{name: m.Name, labels: m.Labels})
		}
	})
	if err != nil {
		return nil, listFailed(kube.Namespaces, err)
	}
	rank := func(ns namespace) int { return -slices.Index([]string{metav1.NamespaceDefault}, ns.name) }
	slices.SortStableFunc(found, func(a, b namespace) int { return cmp.Compare(rank(a), rank(b)) })
	return found, nil
}

// guessNamespaces returns those that every cluster has, and those that the webhooks select by name.
func guessNamespaces(hooks []*Hook) (guessed []namespace) {
	names := []string{metav1.NamespaceDefault, metav1.NamespaceSystem}
	for _, h := range hooks {
		if name := satisfy(nil, h.namespaces)[corev1.LabelMetadataName]; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		guessed = append(guessed, guessNamespace(name))
	}
	return guessed
}
