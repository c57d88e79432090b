package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// ErrNoSuchKind marks a kind that the cluster does not serve.
var ErrNoSuchKind = errors.New("the cluster has no such kind")

// Resource is a collection in the API.
type Resource = model.Resource

// The resources that several packages use.
var (
	Deployments    = Resource{Group: "apps", Version: "v1", Name: "deployments"}
	ReplicaSets    = Resource{Group: "apps", Version: "v1", Name: "replicasets"}
	StatefulSets   = Resource{Group: "apps", Version: "v1", Name: "statefulsets"}
	DaemonSets     = Resource{Group: "apps", Version: "v1", Name: "daemonsets"}
	Jobs           = Resource{Group: "batch", Version: "v1", Name: "jobs"}
	Pods           = Resource{Version: "v1", Name: "pods"}
	Secrets        = Resource{Version: "v1", Name: "secrets"}
	Services       = Resource{Version: "v1", Name: "services"}
	ConfigMaps     = Resource{Version: "v1", Name: "configmaps"}
	Events         = Resource{Version: "v1", Name: "events"}
	Namespaces     = Resource{Version: "v1", Name: "namespaces", ClusterScoped: true}
	Nodes          = Resource{Version: "v1", Name: "nodes", ClusterScoped: true}
	Leases         = Resource{Group: "coordination.k8s.io", Version: "v1", Name: "leases"}
	EndpointSlices = Resource{Group: "discovery.k8s.io", Version: "v1", Name: "endpointslices"}

	APIServices        = ClusterWide("apiregistration.k8s.io", "apiservices")
	CRDs               = ClusterWide("apiextensions.k8s.io", "customresourcedefinitions")
	MutatingWebhooks   = ClusterWide("admissionregistration.k8s.io", "mutatingwebhookconfigurations")
	ValidatingWebhooks = ClusterWide("admissionregistration.k8s.io", "validatingwebhookconfigurations")
	Policies           = ClusterWide("admissionregistration.k8s.io", "validatingadmissionpolicies")
	PolicyBindings     = ClusterWide("admissionregistration.k8s.io", "validatingadmissionpolicybindings")
)

// ClusterWide returns a cluster-scoped resource at v1.
func ClusterWide(group, name string) Resource {
	return Resource{Group: group, Version: "v1", Name: name, ClusterScoped: true}
}

// builtIn spares the commonest kinds a discovery request at the moment of a hold.
var builtIn = map[[2]string]Resource{
	{"apps/v1", "Deployment"}:  Deployments,
	{"apps/v1", "StatefulSet"}: StatefulSets,
	{"apps/v1", "DaemonSet"}:   DaemonSets,
}

// Resource finds the collection of a kind. It reads only that group's discovery, so a broken API elsewhere is harmless.
func (c *Connection) Resource(ctx context.Context, apiVersion, kind string) (Resource, error) {
	key := [2]string{apiVersion, kind}
	if r, ok := builtIn[key]; ok {
		return r, nil
	}
	c.mu.Lock()
	r, ok := c.resources[key]
	c.mu.Unlock()
	if ok {
		return r, nil
	}

	gv, err := schema.ParseGroupVersion(apiVersion)
	if err != nil {
		return Resource{}, err
	}
	list, err := Get[metav1.APIResourceList](ctx, c, model.GroupPath(gv.Group, gv.Version))
	if err != nil && !apierrors.IsNotFound(err) {
		return Resource{}, fmt.Errorf("discover %s: %w", apiVersion, err)
	}
	for _, found := range list.APIResources {
		if found.Kind != kind || strings.Contains(found.Name, "/") {
			continue
		}
		r = Resource{Group: gv.Group, Version: gv.Version, Name: found.Name, ClusterScoped: !found.Namespaced}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.resources == nil {
			c.resources = map[[2]string]Resource{}
		}
		c.resources[key] = r
		return r, nil
	}
	return Resource{}, fmt.Errorf("%w: %s in %s", ErrNoSuchKind, kind, apiVersion)
}
