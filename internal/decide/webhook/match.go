package webhook

import (
	"path"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// Reach is whether the apiserver sends a request to a webhook.
type Reach int

// Only Surely lets a request that passed vouch for a webhook.
const (
	Never Reach = iota
	Perhaps
	Surely
)

// Attributes are what a webhook's rules and selectors see of a request.
type Attributes struct {
	Action
	Namespace Namespace
	// An objectSelector matches if either the new object or, on an update, the old one does.
	Labels, OldLabels labels.Set
}

// MayReach reports whether h perhaps or surely sees a request.
func (h *Hook) MayReach(a Attributes) bool { return h.reach(a) != Never }

// reach mirrors the apiserver's matching.
func (h *Hook) reach(a Attributes) Reach {
	byRule := h.Covers(a.Action)
	if byRule == Never {
		return Never
	}
	if selectsObject := h.Objects.Matches(a.Labels) || a.Verb == Update && h.Objects.Matches(a.OldLabels); !selectsObject {
		return Never
	}
	byNamespace := Surely
	switch {
	case a.Resource.IsNamespace():
		byNamespace = h.Selects(Namespace{Labels: a.Labels})
	case !a.Resource.ClusterScoped:
		byNamespace = h.Selects(a.Namespace)
	}
	if h.Conditional {
		byRule = Perhaps
	}
	return min(byRule, byNamespace)
}

// Covers applies the webhook's rules.
func (h *Hook) Covers(a Action) Reach {
	if a.Verb == List && h.Phase != Conversion {
		return Never
	}
	if h.matchRules(h.excluded, a) != Never {
		return Never
	}
	return h.matchRules(h.rules, a)
}

func (h *Hook) matchRules(rules []registrationv1.RuleWithOperations, a Action) Reach {
	best := Never
	for _, rule := range rules {
		switch {
		case !matchesInSomeVersion(rule, a):
		case listed(rule.APIVersions, a.Resource.Version):
			return Surely
		case h.anyVersion:
			best = Perhaps // if the version in the rule is served
		}
	}
	return best
}

func matchesInSomeVersion(rule registrationv1.RuleWithOperations, a Action) bool {
	scope := ptr.Deref(rule.Scope, registrationv1.AllScopes)
	inScope := scope == registrationv1.AllScopes || (scope == registrationv1.ClusterScope) == a.Resource.ClusterScoped
	hasOperation := a.Verb == List || listed(rule.Operations, a.Verb.operation())
	return inScope && hasOperation && listed(rule.APIGroups, a.Resource.Group) && slices.ContainsFunc(rule.Resources, a.Resource.fits)
}

// Names reports whether a rule spells the resource out, with no wildcard.
func (h *Hook) Names(r Resource) bool {
	return slices.ContainsFunc(h.rules, func(rule registrationv1.RuleWithOperations) bool {
		return slices.Contains(rule.Resources, path.Join(r.Name, r.Sub))
	})
}

func listed[T ~string](list []T, value T) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}

func (r Resource) fits(pattern string) bool {
	name, sub, _ := strings.Cut(pattern, "/")
	return (name == "*" || name == r.Name) && (sub == "*" || sub == r.Sub)
}

// Selects applies the webhook's namespaceSelector.
func (h *Hook) Selects(ns Namespace) Reach {
	requirements, selectable := h.Namespaces.Requirements()
	if !selectable {
		return Never
	}
	result := Surely
	for _, requirement := range requirements {
		switch {
		case ns.guessed && requirement.Key() != corev1.LabelMetadataName:
			result = Perhaps
		case !requirement.Matches(ns.Labels):
			return Never
		}
	}
	return result
}
