package webhook

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

var (
	pods          = namespaced("", "pods", "")
	leases        = namespaced("coordination.k8s.io", "leases", "")
	nodes         = clusterScoped("", "nodes", "")
	accessReviews = clusterScoped("authorization.k8s.io", "subjectaccessreviews", "")

	createPod = Action{Create, pods}
)

func namespaced(group, name, sub string) Resource {
	return Resource{Resource: model.Resource{Group: group, Version: "v1", Name: name}, Sub: sub}
}

func clusterScoped(group, name, sub string) Resource {
	r := namespaced(group, name, sub)
	r.ClusterScoped = true
	return r
}

// Everything stands in Blocks for a rule on all resources of all groups.
const Everything = "every resource"

// A Scope is what is refused when a webhook or a policy refuses all that it sees.
type Scope struct {
	// Blocks are resources, as kubectl names them.
	Blocks []string
	Stops  evidence.Capability
}

// Add widens the scope, and puts first what matters most.
func (s *Scope) Add(other Scope) {
	s.Stops |= other.Stops
	s.Blocks = slices.Concat(s.Blocks, other.Blocks)
	rank := func(name string) int {
		first := []string{Everything, leases.String(), pods.Name, nodes.Name}
		if i := slices.Index(first, name); i >= 0 {
			return i
		}
		if slices.Contains(Everyday, name) {
			return len(first)
		}
		return len(first) + 1
	}
	slices.SortFunc(s.Blocks, func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	if s.Blocks = slices.Compact(s.Blocks); slices.Contains(s.Blocks, Everything) {
		s.Blocks = s.Blocks[:1]
	}
}

// mayCover reports whether h may see the creation or the update of an object with these labels.
func (c *Cluster) mayCover(h *Hook, namespace string, set labels.Set, resources ...Resource) bool {
	return slices.ContainsFunc(resources, func(res Resource) bool {
		creating := Attributes{Action: Action{Create, res}, Namespace: c.Namespace(namespace), Labels: set, OldLabels: set}
		updating := creating
		updating.Verb = Update
		return h.MayReach(creating) || h.MayReach(updating)
	})
}

func (c *Cluster) scopeOf(h *Hook) (scope Scope) {
	scope.Add(c.scopeOfRules(h))
	if c.mayCover(h, metav1.NamespaceSystem, nil, leases) {
		scope.Stops |= evidence.LeaderLeases
	}
	if c.mayCover(h, corev1.NamespaceNodeLease, nil, leases) {
		scope.Stops |= evidence.NodeLeases
	}
	if c.mayCover(h, "", nil, accessReviews) {
		scope.Stops |= evidence.AccessReviews
	}
	if c.selectsANamespace(h) && h.Covers(createPod) != Never {
		scope.Stops |= evidence.SomePods
		if c.takesPodsThatHaveNotOptedIn(h) {
			scope.Stops |= evidence.Pods
		}
	}
	return scope
}

func (c *Cluster) scopeOfRules(h *Hook) (scope Scope) {
	selected := c.selectsANamespace(h)
	for _, rule := range h.rules {
		for _, group := range rule.APIGroups {
			for _, pattern := range rule.Resources {
				name := nameOfPattern(group, pattern)
				if name == pods.Name && !selected {
					continue
				}
				scope.Blocks = append(scope.Blocks, name)
				if selected && (group == "*" || model.IsBuiltInGroup(group)) {
					scope.Stops |= evidence.BuiltInWrites
				}
			}
		}
	}
	return scope
}

func nameOfPattern(group, pattern string) string {
	switch {
	case group != "*":
		return schema.GroupResource{Group: group, Resource: pattern}.String()
	case pattern == "*", pattern == "*/*":
		return Everything
	}
	return pattern
}

func (c *Cluster) takesPodsThatHaveNotOptedIn(h *Hook) bool {
	// No selector can ask for this name.
	unlabelled := Namespace{Labels: labels.Set{corev1.LabelMetadataName: "any other"}}
	return h.MayReach(Attributes{Action: createPod, Namespace: unlabelled}) ||
		c.mayCover(h, metav1.NamespaceDefault, nil, pods) || c.mayCover(h, metav1.NamespaceSystem, nil, pods)
}

// inUse reports whether anything in the cluster is known to pass through h.
func (c *Cluster) inUse(h *Hook) bool {
	selected := c.selectsANamespace(h)
	return !h.Conditional && slices.ContainsFunc(c.Actions, func(a Action) bool {
		ignoresNamespaceSelector := a.Resource.ClusterScoped && !a.Resource.IsNamespace()
		return (selected || ignoresNamespaceSelector) && h.Covers(a) != Never
	})
}
