package webhook

import (
	"path"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// A Cluster is what is known before any dry run is sent.
type Cluster struct {
	// Hooks are in the order of calling.
	Hooks      []*Hook
	Actions    []Action
	Namespaces []Namespace
}

// A Verb is one of the three things that we ever ask. There is no way to spell a delete: one that has a body
// ignores ?dryRun.
type Verb string

// The verbs, as RBAC names them.
const (
	Create Verb = "create"
	Update Verb = "patch"
	List   Verb = "list"
)

func (v Verb) operation() registrationv1.OperationType {
	if v == Create {
		return registrationv1.Create
	}
	return registrationv1.Update
}

// A Resource is a resource or subresource at one version.
type Resource struct {
	model.Resource
	Sub  string
	Kind string
}

func (r Resource) String() string { return path.Join(r.Resource.String(), r.Sub) }

// IsNamespace reports whether a namespaceSelector sees the object's own labels.
func (r Resource) IsNamespace() bool { return r.Group == "" && r.Name == "namespaces" }

// Everyday are the resources that matter most, in the order in which we try them. deploy/rbac grants dry runs of exactly these.
var Everyday = []string{
	"configmaps", "pods", "leases.coordination.k8s.io", "services", "deployments.apps", "statefulsets.apps", "daemonsets.apps",
	"replicasets.apps", "jobs.batch", "cronjobs.batch", "ingresses.networking.k8s.io", "persistentvolumeclaims", "namespaces", "nodes",
}

// An Action is a verb on a resource that is safe as a dry run.
type Action struct {
	Verb     Verb
	Resource Resource
}

// CreatesPod is false of a pod's subresources.
func (a Action) CreatesPod() bool { return a.Verb == Create && a.Resource.String() == pods.Name }

// A Namespace is what a namespaceSelector sees.
type Namespace struct {
	Name   string
	Labels labels.Set
	// guessed is set if we could not read the namespace, and know only the label with its name.
	guessed bool
}

// GuessNamespace stands in for one that cannot be read.
func GuessNamespace(name string) Namespace {
	return Namespace{Name: name, Labels: labels.Set{corev1.LabelMetadataName: name}, guessed: true}
}

// Namespace returns the one of a name, or else a guess.
func (c *Cluster) Namespace(name string) Namespace {
	if i := slices.IndexFunc(c.Namespaces, func(ns Namespace) bool { return ns.Name == name }); i >= 0 {
		return c.Namespaces[i]
	}
	return GuessNamespace(name)
}

// InTheWayOf returns the webhooks that a request may reach.
func (c *Cluster) InTheWayOf(a Attributes) (hooks []*Hook) {
	for _, h := range c.Hooks {
		if h.MayReach(a) {
			hooks = append(hooks, h)
		}
	}
	return hooks
}

func (c *Cluster) selectsANamespace(h *Hook) bool {
	return slices.ContainsFunc(c.Namespaces, func(ns Namespace) bool { return h.Selects(ns) != Never })
}
