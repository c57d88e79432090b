package admission

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

func TestSatisfyFindsLabelsWheneverSomeExist(t *testing.T) {
	word := rapid.SampledFrom([]string{"a", "b", "c"})
	rapid.Check(t, func(t *rapid.T) {
		selector := func(s metav1.LabelSelector) labels.Selector {
			parsed, err := metav1.LabelSelectorAsSelector(&s)
			if err != nil {
				t.Fatal(err)
			}
			return parsed
		}
		witness := labels.Set(rapid.MapOf(word, word).Draw(t, "witness"))
		var wanted metav1.LabelSelector
		for range 6 {
			r := metav1.LabelSelectorRequirement{Key: word.Draw(t, "key"),
				Operator: rapid.SampledFrom([]metav1.LabelSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist"}).Draw(t, "operator")}
			if strings.HasSuffix(string(r.Operator), "In") {
				r.Values = rapid.SliceOfN(word, 1, 2).Draw(t, "values")
			}
			if selector(metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{r}}).Matches(witness) {
				wanted.MatchExpressions = append(wanted.MatchExpressions, r)
			}
		}
		if got := satisfy(rapid.MapOf(word, word).Draw(t, "base"), selector(wanted)); !selector(wanted).Matches(got) {
			t.Errorf("%v does not match %s, though %v does", got, selector(wanted), witness)
		}
	})
}

func TestAWildcardGetsOnlyHarmlessRequests(t *testing.T) {
	discovered := func(name string, subresources ...string) apidiscoveryv2.APIResourceDiscovery {
		r := apidiscoveryv2.APIResourceDiscovery{Resource: name, ResponseKind: &metav1.GroupVersionKind{}, Verbs: []string{"create", "delete", "list", "patch"}}
		for _, sub := range subresources {
			r.Subresources = append(r.Subresources, apidiscoveryv2.APISubresourceDiscovery{Subresource: sub, Verbs: r.Verbs})
		}
		return r
	}
	all := []string{"*"}
	h := webhook.New(webhook.Validating, "c", registrationv1.ValidatingWebhook{Rules: []registrationv1.RuleWithOperations{{
		Operations: []registrationv1.OperationType{"*"}, Rule: registrationv1.Rule{APIGroups: all, APIVersions: all, Resources: []string{"*/*"}},
	}}})
	var c cluster
	c.Hooks, c.Namespaces = []*webhook.Hook{h}, []webhook.Namespace{{Name: "a"}}
	c.Actions = slices.Concat(
		actionsOn("aggregated.example.com", "v1", discovered("things")),
		actionsOn("", "v1", discovered("secrets")),
		actionsOn("", "v1", discovered("serviceaccounts", "token")),
		actionsOn("", "v1", discovered("pods", "exec", "proxy", "eviction", "binding", "status")),
	)
	c.rankActions()
	var got []string
	for _, route := range c.routes(h) {
		got = append(got, string(route.Verb)+" "+route.Resource.String())
	}
	want := []string{"create pods", "patch pods", "patch pods/status", "create secrets", "create serviceaccounts", "patch serviceaccounts"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestShippedPolicyConfinesEveryWriteOfItsRole(t *testing.T) {
	manifests, err := os.ReadFile("../../../deploy/rbac/dry-run.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var (
		documents         = strings.Split(string(manifests), "\n---\n")
		policy            registrationv1.ValidatingAdmissionPolicy
		role              rbacv1.ClusterRole
		confined, granted []string
	)
	if err := errors.Join(yaml.UnmarshalStrict([]byte(documents[0]), &policy), yaml.UnmarshalStrict([]byte(documents[2]), &role)); err != nil {
		t.Fatal(err)
	}
	qualify := func(groups, names []string) (all []string) {
		for _, group := range groups {
			for _, name := range names {
				all = append(all, kube.Resource{Group: group, Name: name}.String())
			}
		}
		return all
	}
	for _, rule := range policy.Spec.MatchConstraints.ResourceRules {
		confined = append(confined, qualify(rule.APIGroups, rule.Resources)...)
		if !slices.Equal(rule.Operations, []registrationv1.OperationType{"CREATE", "UPDATE"}) {
			t.Errorf("the policy covers %v of %v, want CREATE and UPDATE", rule.Operations, rule.Resources)
		}
	}
	for _, rule := range role.Rules {
		granted = append(granted, qualify(rule.APIGroups, rule.Resources)...)
		if slices.ContainsFunc(rule.Verbs, func(v string) bool { return !slices.Contains([]string{"create", "patch", "update", "list"}, v) }) {
			t.Errorf("the role grants %v, which the policy cannot all confine", rule.Verbs)
		}
	}
	want := slices.Sorted(slices.Values(append([]string{"pods/status", "nodes/status"}, webhook.Everyday...)))
	for name, got := range map[string][]string{"policy": confined, "role": granted} {
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
			t.Errorf("resources of the %s:\n%s", name, diff)
		}
	}
}
