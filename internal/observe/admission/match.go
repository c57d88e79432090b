package admission

import (
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"
)

// reach is whether the apiserver sends a request to a webhook.
type reach int

const (
	never reach = iota
	perhaps
	surely
)

// attributes are what a webhook's rules and selectors see of a request.
type attributes struct {
	verb      verb
	resource  resource
	namespace namespace
	// An objectSelector matches if either the new object or, on an update, the old one does.
	labels, oldLabels labels.Set
}

// reach mirrors the apiserver's matching. Only "surely" lets a request that passed vouch for a webhook.
func (h *Hook) reach(a attributes) reach {
	byRule := h.covers(a.verb, a.resource)
	if byRule == never {
		return never
	}
	if !h.objects.Matches(a.labels) && (a.verb != update || !h.objects.Matches(a.oldLabels)) {
		return never
	}
	byNamespace := surely
	switch {
	case a.resource.isNamespace():
		byNamespace = h.selects(namespace{labels: a.labels})
	case !a.resource.ClusterScoped:
		byNamespace = h.selects(a.namespace)
	}
	if h.conditional {
		byRule = perhaps
	}
	return min(byRule, byNamespace)
}

// covers applies the webhook's rules.
func (h *Hook) covers(v verb, r resource) reach {
	if v == list && h.Phase != Conversion {
		return never
	}
	if h.matchRules(h.excluded, v, r) != never {
		return never
	}
	return h.matchRules(h.rules, v, r)
}

func (h *Hook) matchRules(rules []registrationv1.RuleWithOperations, v verb, r resource) reach {
	best := never
	for _, rule := range rules {
		scope := ptr.Deref(rule.Scope, registrationv1.AllScopes)
		switch {
		case !listed(rule.APIGroups, r.Group),
			v != list && !listed(rule.Operations, v.operation()),
			scope != registrationv1.AllScopes && (scope == registrationv1.ClusterScope) != r.ClusterScoped,
			!slices.ContainsFunc(rule.Resources, r.fits):
		case listed(rule.APIVersions, r.Version):
			return surely
		case h.anyVersion:
			best = perhaps // if the version in the rule is served
		}
	}
	return best
}

// names reports whether a rule spells the resource out, with no wildcard.
func (h *Hook) names(r resource) bool {
	return slices.ContainsFunc(h.rules, func(rule registrationv1.RuleWithOperations) bool {
		return slices.Contains(rule.Resources, r.ruleName())
	})
}

func listed[T ~string](list []T, value T) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}

func (r resource) fits(pattern string) bool {
	name, sub, _ := strings.Cut(pattern, "/")
	return (name == "*" || name == r.Name) && (sub == "*" || sub == r.sub)
}

// selects applies the webhook's namespaceSelector.
func (h *Hook) selects(ns namespace) reach {
	requirements, selectable := h.namespaces.Requirements()
	if !selectable {
		return never
	}
	result := surely
	for _, requirement := range requirements {
		switch {
		case ns.guessed && requirement.Key() != corev1.LabelMetadataName:
			result = perhaps
		case !requirement.Matches(ns.labels):
			return never
		}
	}
	return result
}

// satisfy returns base, changed as little as will make the selectors match. If they contradict, it will not match.
func satisfy(base labels.Set, selectors ...labels.Selector) labels.Set {
	byKey := map[string][]labels.Requirement{}
	for _, s := range selectors {
		requirements, _ := s.Requirements()
		for _, r := range requirements {
			byKey[r.Key()] = append(byKey[r.Key()], r)
		}
	}
	result := labels.Set{}
	maps.Copy(result, base)
	for key, requirements := range byKey {
		met := func() bool {
			return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return !r.Matches(result) })
		}
		var values []string
		for _, r := range requirements {
			if r.Operator() == selection.In || r.Operator() == selection.Equals {
				values = append(values, r.Values().List()...)
			}
		}
		for _, value := range append(values, sampleName) {
			if !met() {
				result[key] = value
			}
		}
		if !met() {
			delete(result, key)
		}
	}
	return result
}
