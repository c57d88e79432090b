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

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

func hookOf(t *testing.T, text string) *Hook {
	t.Helper()
	var w registrationv1.ValidatingWebhook
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &w); err != nil {
		t.Fatal(err)
	}
	return newHook(Validating, "c", w)
}

func ruleOn(resources string) string {
	return `rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: [` + resources + `]}]`
}

func TestReachFollowsTheAPIServersMatching(t *testing.T) {
	pod := attributes{verb: create, resource: resource{Resource: kube.Pods}, namespace: namespace{name: "a", labels: labels.Set{"team": "x"}}}
	status := attributes{verb: update, resource: resource{Resource: kube.Pods, sub: "status"}, oldLabels: labels.Set{"k": "v"}}
	node := attributes{verb: create, resource: resource{Resource: kube.Nodes}}
	newNamespace := attributes{verb: create, resource: resource{Resource: kube.Namespaces}}
	unread := attributes{verb: create, resource: pod.resource, namespace: guessNamespace("a")}
	const otherTeam, oldVersion = `, namespaceSelector: {matchLabels: {team: z}}`, `rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v0], resources: [pods]}]`
	for _, tc := range []struct {
		hook    string
		request attributes
		want    reach
	}{
		{ruleOn(`"*"`), pod, surely},
		{ruleOn(`"*"`), status, never},
		{ruleOn(`"*/*"`), status, surely},
		{ruleOn(`"pods/*"`), pod, surely},
		{ruleOn(`"*/status"`), pod, never},
		{ruleOn(`"*"`), attributes{verb: list, resource: pod.resource}, never},
		{`rules: [{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]`, pod, never},
		{`rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: ["*"], scope: Namespaced}]`, node, never},
		{oldVersion, pod, perhaps},
		{oldVersion + ", matchPolicy: Exact", pod, never},
		{ruleOn(`"*"`) + otherTeam, pod, never},
		{ruleOn(`"*"`) + otherTeam, node, surely},
		{ruleOn(`"*"`) + otherTeam, newNamespace, never},
		{ruleOn(`"*"`) + otherTeam, unread, perhaps},
		{ruleOn(`"*/*"`) + `, objectSelector: {matchLabels: {k: v}}`, status, surely},
		{ruleOn(`"*/*"`) + `, objectSelector: {matchLabels: {k: v}}`, pod, never},
		{ruleOn(`pods`) + `, matchConditions: [{name: x, expression: "true"}]`, pod, perhaps},
		{ruleOn(`pods`) + `, matchConditions: [{name: blackwatch.dev/bypass, expression: "true"}]`, pod, surely},
	} {
		if got := hookOf(t, tc.hook).reach(tc.request); got != tc.want {
			t.Errorf("%s\nreach of %s %s = %d, want %d", tc.hook, tc.request.verb, tc.request.resource, got, tc.want)
		}
	}
}

func TestSatisfyFindsLabelsWheneverSomeExist(t *testing.T) {
	word := rapid.SampledFrom([]string{"a", "b", "c"})
	rapid.Check(t, func(t *rapid.T) {
		witness := labels.Set(rapid.MapOf(word, word).Draw(t, "witness"))
		var wanted metav1.LabelSelector
		for range 6 {
			r := metav1.LabelSelectorRequirement{Key: word.Draw(t, "key"),
				Operator: rapid.SampledFrom([]metav1.LabelSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist"}).Draw(t, "operator")}
			if strings.HasSuffix(string(r.Operator), "In") {
				r.Values = rapid.SliceOfN(word, 1, 2).Draw(t, "values")
			}
			if selector(&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{r}}).Matches(witness) {
				wanted.MatchExpressions = append(wanted.MatchExpressions, r)
			}
		}
		if got := satisfy(rapid.MapOf(word, word).Draw(t, "base"), selector(&wanted)); !selector(&wanted).Matches(got) {
			t.Errorf("%v does not match %s, though %v does", got, selector(&wanted), witness)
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
	h := hookOf(t, ruleOn(`"*/*"`))
	c := cluster{hooks: []*Hook{h}, namespaces: []namespace{{name: "a"}}, actions: slices.Concat(
		actionsOn("aggregated.example.com", "v1", discovered("things")),
		actionsOn("", "v1", discovered("secrets")),
		actionsOn("", "v1", discovered("serviceaccounts", "token")),
		actionsOn("", "v1", discovered("pods", "exec", "proxy", "eviction", "binding", "status")),
	)}
	c.rankActions()
	var got []string
	for _, route := range c.routes(h) {
		got = append(got, string(route.verb)+" "+route.resource.String())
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
	want := slices.Sorted(slices.Values(append([]string{"pods/status", "nodes/status"}, everyday...)))
	for name, got := range map[string][]string{"policy": confined, "role": granted} {
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
			t.Errorf("resources of the %s:\n%s", name, diff)
		}
	}
}
