package admission

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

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
