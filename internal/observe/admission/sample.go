package admission

import (
	"crypto/rand"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
)

// sampleName is random, so that no real object has it.
var sampleName = "blackwatch-probe-" + strings.ToLower(rand.Text()[:8])

// sampleMark tells a webhook's owner whose object this is. It also gives a mutating webhook maps to add to.
const sampleMark = "blackwatch.dev/probe"

// The pod meets the "restricted" Pod Security Standard, which is enforced before validating webhooks are called.
const (
	podFields = `"automountServiceAccountToken":false,
		"securityContext":{"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}},
		"containers":[{"name":"probe","image":"blackwatch.invalid/probe:1",
			"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]}}}]`
	podLabels   = `{"app":"blackwatch-probe"}`
	podSelector = `"selector":{"matchLabels":` + podLabels + `}`
	podTemplate = `"template":{"metadata":{"labels":` + podLabels + `},"spec":{` + podFields + `}}`
	workload    = `{"spec":{` + podSelector + `,` + podTemplate + `}}`
	jobSpec     = `{"template":{"spec":{"restartPolicy":"Never",` + podFields + `}}}`
	storage     = `{"storage":"1Gi"}`
	binding     = `{"roleRef":{"apiGroup":"rbac.authorization.k8s.io","kind":"ClusterRole","name":"system:basic-user"}}`

	// A mirror pod needs no ServiceAccount, which a namespace lacks if the controller-manager died before making it.
	mirrorPod = `{"metadata":{"annotations":{"` + corev1.MirrorPodAnnotationKey + `":"probe"}},"spec":{"nodeName":"blackwatch.invalid",` + podFields + `}}`
)

// samples are valid objects of the built-in kinds for which a name alone is not enough.
// A validating webhook never sees an invalid object.
var samples = map[string]string{
	"pods":                   `{"spec":{` + podFields + `}}`,
	"podtemplates":           `{` + podTemplate + `}`,
	"replicationcontrollers": `{"spec":{` + podTemplate + `}}`,
	"services":               `{"spec":{"clusterIP":"None","ports":[{"port":443}]}}`,
	"persistentvolumeclaims": `{"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":` + storage + `}}}`,
	"persistentvolumes": `{"spec":{"accessModes":["ReadWriteOnce"],"capacity":` + storage + `,
		"csi":{"driver":"blackwatch.invalid","volumeHandle":"probe"}}}`,
	"deployments.apps":  workload,
	"statefulsets.apps": workload,
	"daemonsets.apps":   workload,
	"replicasets.apps":  workload,
	"jobs.batch":        `{"spec":` + jobSpec + `}`,
	"cronjobs.batch":    `{"spec":{"schedule":"0 0 1 1 *","jobTemplate":{"spec":` + jobSpec + `}}}`,
	"horizontalpodautoscalers.autoscaling": `{"spec":{"maxReplicas":1,
		"scaleTargetRef":{"apiVersion":"apps/v1","kind":"Deployment","name":"blackwatch-probe"}}}`,
	"ingresses.networking.k8s.io":                   `{"spec":{"rules":[{"host":"blackwatch.invalid"}]}}`,
	"ingressclasses.networking.k8s.io":              `{"spec":{"controller":"blackwatch.invalid/probe"}}`,
	"endpointslices.discovery.k8s.io":               `{"addressType":"IPv4"}`,
	"storageclasses.storage.k8s.io":                 `{"provisioner":"blackwatch.invalid/probe"}`,
	"runtimeclasses.node.k8s.io":                    `{"handler":"probe"}`,
	"rolebindings.rbac.authorization.k8s.io":        binding,
	"clusterrolebindings.rbac.authorization.k8s.io": binding,
	"customresourcedefinitions.apiextensions.k8s.io": `{"metadata":{"name":"probes.blackwatch.invalid"},"spec":{"group":"blackwatch.invalid",
		"scope":"Namespaced","names":{"plural":"probes","kind":"Probe"},
		"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`,

	// These two are aimed at a pod that does not exist. Webhooks are called before the apiserver finds that out.
	"pods/eviction": `{"apiVersion":"policy/v1","kind":"Eviction"}`,
	"pods/binding":  `{"apiVersion":"v1","kind":"Binding","target":{"name":"blackwatch.invalid"}}`,
}

// newObject returns content as an object to create, with fresh metadata. Only a name and annotations are kept of the old.
func newObject(content []byte, a webhook.Attributes) []byte {
	fields := map[string]json.RawMessage{}
	if json.Unmarshal(content, &fields) != nil || fields == nil {
		fields = map[string]json.RawMessage{}
	}
	var old metav1.ObjectMeta
	_ = json.Unmarshal(fields["metadata"], &old) // most samples have none
	meta := metav1.ObjectMeta{Name: old.Name, Labels: a.Labels, Annotations: old.Annotations}
	switch {
	case a.Resource.IsNamespace():
		meta.Name = a.Labels[corev1.LabelMetadataName]
	case meta.Name == "":
		meta.Name = sampleName
	}
	metav1.SetMetaDataAnnotation(&meta, sampleMark, "true")
	fields["metadata"] = encode(meta)
	if a.Resource.Sub == "" {
		fields["apiVersion"] = encode(schema.GroupVersion{Group: a.Resource.Group, Version: a.Resource.Version}.String())
		fields["kind"] = encode(a.Resource.Kind)
	}
	return encode(fields)
}
