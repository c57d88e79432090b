package webhook

import (
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

func hookOf(t *testing.T, text string) *Hook {
	t.Helper()
	var w registrationv1.ValidatingWebhook
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &w); err != nil {
		t.Fatal(err)
	}
	return New(Validating, "c", w)
}

func ruleOn(resources string) string {
	return `rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: [` + resources + `]}]`
}

func TestReachFollowsTheAPIServersMatching(t *testing.T) {
	pod := Attributes{Action: createPod, Namespace: Namespace{Name: "a", Labels: labels.Set{"team": "x"}}}
	status := Attributes{Action: Action{Update, namespaced("", "pods", "status")}, OldLabels: labels.Set{"k": "v"}}
	node := Attributes{Action: Action{Create, nodes}}
	newNamespace := Attributes{Action: Action{Create, clusterScoped("", "namespaces", "")}}
	unread := Attributes{Action: createPod, Namespace: GuessNamespace("a")}
	const otherTeam, oldVersion = `, namespaceSelector: {matchLabels: {team: z}}`, `rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v0], resources: [pods]}]`
	for _, tc := range []struct {
		hook    string
		request Attributes
		want    Reach
	}{
		{ruleOn(`"*"`), pod, Surely},
		{ruleOn(`"*"`), status, Never},
		{ruleOn(`"*/*"`), status, Surely},
		{ruleOn(`"pods/*"`), pod, Surely},
		{ruleOn(`"*/status"`), pod, Never},
		{ruleOn(`"*"`), Attributes{Action: Action{List, pods}}, Never},
		{`rules: [{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]`, pod, Never},
		{`rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: ["*"], scope: Namespaced}]`, node, Never},
		{oldVersion, pod, Perhaps},
		{oldVersion + ", matchPolicy: Exact", pod, Never},
		{ruleOn(`"*"`) + otherTeam, pod, Never},
		{ruleOn(`"*"`) + otherTeam, node, Surely},
		{ruleOn(`"*"`) + otherTeam, newNamespace, Never},
		{ruleOn(`"*"`) + otherTeam, unread, Perhaps},
		{ruleOn(`"*/*"`) + `, objectSelector: {matchLabels: {k: v}}`, status, Surely},
		{ruleOn(`"*/*"`) + `, objectSelector: {matchLabels: {k: v}}`, pod, Never},
		{ruleOn(`pods`) + `, matchConditions: [{name: x, expression: "true"}]`, pod, Perhaps},
		{ruleOn(`pods`) + `, matchConditions: [{name: blackwatch.dev/bypass, expression: "true"}]`, pod, Surely},
	} {
		if got := hookOf(t, tc.hook).reach(tc.request); got != tc.want {
			t.Errorf("%s\nreach of %s %s = %d, want %d", tc.hook, tc.request.Verb, tc.request.Resource, got, tc.want)
		}
	}
}
