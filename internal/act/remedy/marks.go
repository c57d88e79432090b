package remedy

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

// A condition has no field to spare, so our records are the ends of its message.
const (
	markType    = "ZombieMode"
	markReason  = "ControllerSilent"
	ownerPrefix = " Marked by Blackwatch instance "

	// keepOffType takes a mark's place after `release`.
	keepOffType   = "BlackwatchReleased"
	keepOffPrefix = "`blackwatch release` keeps zombie marks off until "
)

// Markable are the resources that get marks.
var Markable = []kube.Resource{
	kube.Deployments, kube.DaemonSets, kube.StatefulSets, {Version: "v1", Name: "persistentvolumeclaims"},
}

// Scope returns the namespaces to list, where the empty one stands for all.
func Scope(spec *config.Zombies) []string {
	if len(spec.Namespaces) == 0 {
		return []string{metav1.NamespaceAll}
	}
	return spec.Namespaces
}

// condition has the fields that the conditions of all markable kinds share.
type condition struct {
	Type               string      `json:"type"`
	Status             string      `json:"status,omitempty"`
	Reason             string      `json:"reason,omitempty"`
	Message            string      `json:"message,omitempty"`
	LastTransitionTime metav1.Time `json:"lastTransitionTime,omitzero"`
	Directive          string      `json:"$patch,omitempty"`
}

// conditionsOf returns the conditions to patch for a step.
func conditionsOf(step policy.MarkStep, instance string, now time.Time) (conditions []condition) {
	add := func(edit policy.Edit, conditionType, reason, message string) {
		switch edit {
		case policy.Write:
			conditions = append(conditions, condition{Type: conditionType, Status: "True", Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(now)})
		case policy.Remove:
			conditions = append(conditions, condition{Type: conditionType, Directive: "delete"})
		case policy.NoEdit:
		}
	}
	add(step.Mark, markType, markReason, step.Message+ownerPrefix+instance)
	add(step.KeepOff, keepOffType, "Released", keepOffPrefix+rfc3339(step.OffUntil))
	return conditions
}

// object is what we need to know of something that can be marked.
type object struct {
	resource                 kube.Resource
	namespace, name, version string
	policy.Markable
}

func (o object) String() string { return fmt.Sprintf("%s %s/%s", o.resource.Name, o.namespace, o.name) }

func (o *object) read(conditions []condition) {
	for _, c := range conditions {
		switch c.Type {
		case markType:
			o.Marked, o.HasCause = true, strings.Contains(c.Message, policy.MarkCausePrefix)
			// The last one, since the cause quotes the cluster.
			if i := strings.LastIndex(c.Message, ownerPrefix); i >= 0 {
				o.Owner = c.Message[i+len(ownerPrefix):]
			}
		case keepOffType:
			var err error
			if o.OffUntil, err = time.Parse(time.RFC3339, strings.TrimPrefix(c.Message, keepOffPrefix)); err != nil {
				o.OffUntil = time.Unix(0, 0) // an unreadable record counts as lapsed
			}
		}
	}
}

// listObjects returns what it could list, together with the first error.
func listObjects(ctx context.Context, cluster *kube.Connection, resources []kube.Resource, namespaces []string) (objects []object, first error) {
	type item struct {
		Metadata struct{ Namespace, Name, ResourceVersion string }
		Status   struct{ Conditions []condition }
	}
	for _, namespace := range namespaces {
		for _, resource := range resources {
			listCtx, cancel := context.WithTimeout(ctx, requestTimeout)
			_, err := kube.List(listCtx, cluster, kube.Query{Resource: resource, Namespace: namespace, PageSize: 200}, func(i *item) {
				o := object{resource: resource, namespace: i.Metadata.Namespace, name: i.Metadata.Name, version: i.Metadata.ResourceVersion}
				o.read(i.Status.Conditions)
				objects = append(objects, o)
			})
			cancel()
			if err != nil && first == nil {
				first = &admission.ReadError{Need: kube.Access{Verb: "list", Resource: resource, Namespace: namespace}.String(), Err: err}
			}
		}
	}
	return objects, first
}

// patchConditions changes only the given conditions, since a strategic merge goes by their type.
func patchConditions(ctx context.Context, cluster *kube.Connection, o object, conditions []condition) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Conditions []condition `json:"conditions"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Status.Conditions = o.version, conditions
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := kube.Write(ctx, cluster, kube.Patch(o.resource.Path(o.namespace, o.name, "status"), types.StrategicMergePatchType), patch)
	return err
}
