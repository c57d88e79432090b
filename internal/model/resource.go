package model

import (
	"path"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is a collection in the API.
type Resource struct {
	Group, Version, Name string
	ClusterScoped        bool
}

// Path returns the URL path of the collection or, given a name and perhaps a subresource, of one object.
// An empty namespace means all.
func (r Resource) Path(namespace string, name ...string) string {
	prefix := GroupPath(r.Group, r.Version)
	if namespace != "" && !r.ClusterScoped {
		prefix = path.Join(prefix, "namespaces", namespace)
	}
	return path.Join(prefix, r.Name, path.Join(name...))
}

// String returns the name that kubectl and RBAC know the resource by.
func (r Resource) String() string {
	return schema.GroupResource{Group: r.Group, Resource: r.Name}.String()
}

// GroupPath returns the URL path of one version of an API group.
func GroupPath(group, version string) string {
	if group == "" {
		return path.Join("/api", version)
	}
	return path.Join("/apis", group, version)
}
