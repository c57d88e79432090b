package config

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// matchNothing stands in for a selector that has no text: an empty string would match everything.
const matchNothing = "blackwatch.dev/nothing,!blackwatch.dev/nothing"

// String returns the selector as the text that kubectl's --selector takes. An empty or invalid one matches nothing.
func (s Selector) String() string {
	spec := metav1.LabelSelector{MatchLabels: s.MatchLabels}
	for _, r := range s.MatchExpressions {
		spec.MatchExpressions = append(spec.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: r.Key, Operator: metav1.LabelSelectorOperator(r.Operator), Values: r.Values})
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec)
	if err != nil || selector.Empty() {
		return matchNothing
	}
	return selector.String()
}

func (c *checker) selector(at key, s Selector) {
	exact, expressions := at.field("matchLabels"), at.field("matchExpressions")
	if len(s.MatchLabels)+len(s.MatchExpressions) == 0 && !c.excused(exact) && !c.excused(expressions) {
		c.fail(at, "an empty selector would match every pod; add matchLabels or matchExpressions")
	}
	for _, name := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		c.labelKey(exact.field(clip(name)), name)
		c.labelValue(exact.field(clip(name)), s.MatchLabels[name])
	}
	for i, r := range s.MatchExpressions {
		at := expressions.index(i)
		c.labelKey(at.field("key"), r.Key)
		oneOf(c, at.field("operator"), r.Operator, "In", "NotIn", "Exists", "DoesNotExist")
		switch {
		case (r.Operator == "In" || r.Operator == "NotIn") && len(r.Values) == 0:
			c.fail(at.field("values"), "%s needs values; list at least one", r.Operator)
		case (r.Operator == "Exists" || r.Operator == "DoesNotExist") && len(r.Values) > 0:
			c.fail(at.field("values"), "%s takes no values; remove them", r.Operator)
		}
		for j, value := range r.Values {
			c.labelValue(at.field("values").index(j), value)
		}
	}
}

func (c *checker) labelKey(at key, name string) {
	if c.required(at, name, "a label's key") && len(validation.IsQualifiedName(name)) > 0 {
		c.fail(at, "%q is not a label's key; write one such as app or app.kubernetes.io/name", clip(name))
	}
}

func (c *checker) labelValue(at key, value string) {
	if len(validation.IsValidLabelValue(c.sample(at, value))) > 0 {
		c.fail(at, "%q is not a label's value; use at most 63 letters, digits, hyphens, underscores and dots", clip(value))
	}
}
