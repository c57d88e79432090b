package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
)

// Apply is kubectl apply --server-side --namespace for YAML or JSON documents.
// It waits for a kind that is not served yet, so a CRD may come just before its objects.
func (cp *ControlPlane) Apply(ctx context.Context, namespace, manifests string) error {
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifests), 4096)
	for {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("decode a manifest: %w", err)
		}
		if len(object.Object) == 0 {
			continue
		}
		client, err := cp.Resource(ctx, object.GroupVersionKind(), cmp.Or(object.GetNamespace(), namespace))
		if err == nil {
			_, err = client.Apply(ctx, object.GetName(), &object, metav1.ApplyOptions{FieldManager: "test", Force: true})
		}
		if err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

// Resource returns a client for a kind, once that is served. It ignores the
// namespace if the kind has none.
func (cp *ControlPlane) Resource(ctx context.Context, kind schema.GroupVersionKind, namespace string) (client dynamic.ResourceInterface, err error) {
	err = Poll(ctx, time.Minute, func(context.Context) error {
		served, err := cp.Client.Discovery().ServerResourcesForGroupVersion(kind.GroupVersion().String())
		if err != nil {
			return err
		}
		for _, resource := range served.APIResources {
			if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
				if !resource.Namespaced {
					namespace = ""
				}
				client = cp.Dynamic.Resource(kind.GroupVersion().WithResource(resource.Name)).Namespace(namespace)
				return nil
			}
		}
		return fmt.Errorf("%s is not served", kind)
	})
	return client, err
}

// A CRD describes a custom resource that accepts any fields.
type CRD struct {
	Group, Kind   string
	Version       string // default v1
	Plural        string // default: the kind in lower case, and an s
	ClusterScoped bool
	Status        bool   // has /status; without it, status is written with the object
	Scale         bool   // has /scale, on spec.replicas and status.replicas
	CountField    string // takes the place of replicas in the spec
}

const crdManifest = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  names: {kind: %[3]s, plural: %[1]s}
  scope: %[4]s
  versions:
  - name: %[5]s
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    subresources: {%[6]s}
`

// InstallCRD defines a custom resource and waits until it is served. Installing
// the same one again does no harm.
func (cp *ControlPlane) InstallCRD(ctx context.Context, crd CRD) (schema.GroupVersionResource, error) {
	resource := schema.GroupVersionResource{
		Group: crd.Group, Version: cmp.Or(crd.Version, "v1"), Resource: cmp.Or(crd.Plural, strings.ToLower(crd.Kind)+"s"),
	}
	scope, subresources := "Namespaced", ""
	if crd.ClusterScoped {
		scope = "Cluster"
	}
	if crd.Status {
		subresources += "status: {}, "
	}
	if crd.Scale {
		subresources += "scale: {specReplicasPath: .spec." + cmp.Or(crd.CountField, "replicas") + ", statusReplicasPath: .status.replicas}"
	}
	if err := cp.Apply(ctx, "", fmt.Sprintf(crdManifest, resource.Resource, crd.Group, crd.Kind, scope, resource.Version, subresources)); err != nil {
		return resource, err
	}
	client, err := cp.Resource(ctx, resource.GroupVersion().WithKind(crd.Kind), "")
	if err != nil {
		return resource, err
	}
	return resource, Poll(ctx, patience, func(ctx context.Context) error {
		_, err := client.List(ctx, metav1.ListOptions{Limit: 1})
		return err
	})
}
