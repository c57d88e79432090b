package inventory

import (
	"cmp"
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/installation"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// A carrier is an object that has some of the annotations or labels that record a hold.
type carrier struct {
	kind            kind
	namespace, name string
	labels          labels.Set
	uid, controller types.UID
	records         map[string]string
}

var recordKeys = append([]string{marks.AnnotationHolds, marks.FieldHolds}, marks.OfAWorkload...)

func carrierOf(k kind, object *metav1.PartialObjectMetadata) (c carrier, ok bool) {
	c = carrier{kind: k, namespace: object.Namespace, name: object.Name, labels: object.Labels, uid: object.UID, records: map[string]string{}}
	for _, key := range recordKeys {
		if value, has := object.Annotations[key]; has {
			c.records[key] = value
		} else if value, has := object.Labels[key]; has {
			c.records[key] = value
		}
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		// A Deployment copies its annotations to its ReplicaSets, and the old ones are at zero for good.
		if c.controller = owner.UID; k.String() == "replicasets.apps" {
			return c, false
		}
	}
	return c, len(c.records) > 0
}

func (c carrier) object() config.Objects {
	return config.Objects{APIVersion: c.kind.apiVersion(), Kind: c.kind.name, Namespace: c.namespace, Name: c.name}
}

// describe returns one of the carrier's records, as the rules take it.
func (c carrier) describe(found scaler.Found) installation.Found {
	id := installation.SubjectID{Kind: c.kind.name, Namespace: c.namespace, Name: c.name, Key: found.Annotation}
	if found.Field != "" {
		id.Key = installation.FieldKey(found.Field)
	}
	_, hasCountLabel := c.records[marks.HeldReplicas]
	return installation.Found{
		SubjectID: id, ClusterScoped: c.kind.ClusterScoped, Labels: c.labels, Says: found.Says,
		HasCountLabel: hasCountLabel, Unsealed: found.LacksSeal(c.labels, c.records),
	}
}

// listCarriers lists the metadata of a kind. It returns what it found even if some list failed.
func listCarriers(ctx context.Context, conn *kube.Connection, k kind, namespaces []string) (found []carrier, err error) {
	for _, namespace := range namespaces {
		query := kube.Query{Resource: k.Resource, Namespace: namespace, PageSize: 200}
		_, listErr := kube.ListMetadata(ctx, conn, query, func(object *metav1.PartialObjectMetadata) {
			if c, ok := carrierOf(k, object); ok {
				found = append(found, c)
			}
		})
		if !apierrors.IsNotFound(listErr) { // its definition has just gone
			err = cmp.Or(err, listErr)
		}
	}
	return found, err
}

// withoutCopies leaves out what an operator has passed its object's annotations down to. The hold is the owner's, and
// so is putting back what it owns. The rest are returned by namespace, kind and name.
func withoutCopies(carriers []carrier) []carrier {
	byUID := map[types.UID]map[string]string{}
	for _, c := range carriers {
		byUID[c.uid] = c.records
	}
	carriers = slices.DeleteFunc(carriers, func(c carrier) bool { return c.controller != "" && maps.Equal(c.records, byUID[c.controller]) })
	slices.SortFunc(carriers, func(a, b carrier) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.kind.name, b.kind.name), cmp.Compare(a.name, b.name))
	})
	return carriers
}
