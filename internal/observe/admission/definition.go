package admission

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

type customResourceDefinition struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Group    string
		Names    struct{ Plural string }
		Versions []struct {
			Name            string
			Served, Storage bool
			Schema          struct{ OpenAPIV3Schema json.RawMessage }
		}
		Conversion struct {
			Strategy string
			Webhook  struct {
				ClientConfig registrationv1.WebhookClientConfig
			}
		}
	}
}

// definition is the little that we keep of a CustomResourceDefinition.
type definition struct {
	uid        types.UID
	generation int64
	storage    string
	samples    map[string]json.RawMessage // by version
	conversion *webhook.Hook
}

// readDefinitions returns the definitions by name. Their schemas run to many megabytes, so it returns known instead
// if that is still current.
func readDefinitions(ctx context.Context, conn *kube.Connection, known map[string]definition) (map[string]definition, *ReadError) {
	query := kube.Query{Resource: kube.CRDs, PageSize: 20}
	if len(known) > 0 {
		count, current := 0, true
		_, err := kube.ListMetadata(ctx, conn, kube.Query{Resource: kube.CRDs, PageSize: 50}, func(m *metav1.PartialObjectMetadata) {
			count++
			current = current && known[m.Name].uid == m.UID && known[m.Name].generation == m.Generation
		})
		if err == nil && current && count == len(known) {
			return known, nil
		}
	}
	found := map[string]definition{}
	_, err := kube.List(ctx, conn, query, func(crd *customResourceDefinition) { found[crd.Metadata.Name] = digest(crd) })
	if err != nil {
		return nil, listFailed(kube.CRDs, err)
	}
	return found, nil
}

func digest(crd *customResourceDefinition) definition {
	d := definition{uid: crd.Metadata.UID, generation: crd.Metadata.Generation, samples: map[string]json.RawMessage{}}
	var converted []string
	for _, version := range crd.Spec.Versions {
		d.samples[version.Name] = sampleObject(version.Schema.OpenAPIV3Schema)
		switch {
		case version.Storage:
			d.storage = version.Name
		case version.Served:
			converted = append(converted, version.Name)
		}
	}
	if crd.Spec.Conversion.Strategy != "Webhook" {
		return d
	}
	rule := registrationv1.Rule{APIGroups: []string{crd.Spec.Group}, APIVersions: converted, Resources: []string{crd.Spec.Names.Plural}}
	d.conversion = webhook.NewConversion(crd.Metadata.Name, crd.Spec.Conversion.Webhook.ClientConfig, rule)
	return d
}

func conversionHooks(known map[string]definition) (hooks []*webhook.Hook) {
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if h := known[name].conversion; h != nil {
			hooks = append(hooks, h)
		}
	}
	return hooks
}
