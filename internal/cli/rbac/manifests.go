package rbac

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// dryRunSuffix ends the name of the role for dry runs, and of the policy, which must replace those of earlier releases.
const dryRunSuffix = ".dry-run"

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

// objectName names the roles after whom they are for.
func objectName(subject rbacv1.Subject, target string) string {
	name := "blackwatch"
	for _, part := range []string{subject.Kind, subject.Namespace, subject.Name, target} {
		const longest = 50
		if part = strings.Trim(notInAName.ReplaceAllString(strings.ToLower(part[max(len(part)-longest, 0):]), "-"), "-"); part != "" {
			name += "." + part
		}
	}
	return name
}

// Manifests returns the plan as YAML documents. The policy comes first, so that the roles which it confines are never
// in force without it.
func (p *Plan) Manifests() (string, error) {
	var objects []runtime.Object
	confined := p.confined()
	if len(confined) > 0 {
		objects = policy(p.name+dryRunSuffix, p.subject, confined)
	}
	// Even an empty one goes with the policy: an earlier role under a narrower policy would allow real writes.
	if len(confined) > 0 || p.hadDryRuns {
		objects = append(objects, role(p.name+dryRunSuffix, "", p.subject, p.dryRuns)...)
	}
	byNamespace := map[string][]grant{}
	for _, namespace := range p.earlier {
		byNamespace[namespace] = nil // emptied, unless it is still needed
	}
	for _, g := range slices.Concat(p.grants, p.policyGrants()) {
		byNamespace[g.namespace] = append(byNamespace[g.namespace], g)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		objects = append(objects, role(p.name, namespace, p.subject, byNamespace[namespace])...)
	}

	var text strings.Builder
	for _, object := range objects {
		document, err := yaml.Marshal(object)
		if err != nil {
			return "", err
		}
		text.WriteString("---\n" + strings.TrimSuffix(string(document), "status: {}\n"))
	}
	return text.String(), nil
}

func objectMeta(name, namespace string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: namespace, Labels: map[string]string{"app.kubernetes.io/name": "blackwatch"}}
}

// role returns a role and its binding. A ClusterRole has the fields of a Role.
func role(name, namespace string, subject rbacv1.Subject, grants []grant) []runtime.Object {
	kind, version := "Role", rbacv1.SchemeGroupVersion.String()
	if namespace == "" {
		kind = "ClusterRole"
	}
	return []runtime.Object{
		&rbacv1.Role{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind}, ObjectMeta: objectMeta(name, namespace), Rules: rules(grants)},
		&rbacv1.RoleBinding{
			TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind + "Binding"}, ObjectMeta: objectMeta(name, namespace),
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}, Subjects: []rbacv1.Subject{subject},
		},
	}
}

// rules merges the verbs on one object, and then the resources or the names that have the same verbs.
func rules(grants []grant) []rbacv1.PolicyRule {
	rules, verbs := []rbacv1.PolicyRule{}, map[grant][]string{}
	for _, g := range grants {
		object, unnamed := g, g
		if object.verb, unnamed.name = "", ""; g.name == "" || !slices.Contains(grants, unnamed) {
			verbs[object] = append(verbs[object], g.verb)
		}
	}
	for _, g := range slices.SortedFunc(maps.Keys(verbs), func(a, b grant) int {
		return slices.Compare([]string{a.url, a.group, a.resource, a.name}, []string{b.url, b.group, b.resource, b.name})
	}) {
		rule := rbacv1.PolicyRule{Verbs: slices.Compact(slices.Sorted(slices.Values(verbs[g])))}
		i := slices.IndexFunc(rules, func(r rbacv1.PolicyRule) bool {
			sameKind := (len(r.ResourceNames) == 0) == (g.name == "") && (g.name == "" || r.Resources[0] == g.resource)
			return g.url == "" && slices.Equal(r.APIGroups, []string{g.group}) && slices.Equal(r.Verbs, rule.Verbs) && sameKind
		})
		switch {
		case i >= 0 && g.name != "":
			rules[i].ResourceNames = append(rules[i].ResourceNames, g.name)
		case i >= 0:
			rules[i].Resources = append(rules[i].Resources, g.resource)
		case g.url != "":
			rule.NonResourceURLs = []string{g.url}
			rules = append(rules, rule)
		default:
			if rule.APIGroups, rule.Resources = []string{g.group}, []string{g.resource}; g.name != "" {
				rule.ResourceNames = []string{g.name}
			}
			rules = append(rules, rule)
		}
	}
	return rules
}
