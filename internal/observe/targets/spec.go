package targets

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/blackwatch-dev/blackwatch/config"
)

const (
	clusterPlaceholder = "{cluster}"
	// OwnNamespace stands for the namespace of each discovered target.
	OwnNamespace = "{namespace}"
)

// Varies reports whether a name has a placeholder, and so differs from target to target.
func Varies(text string) bool {
	return strings.Contains(text, clusterPlaceholder) || strings.Contains(text, OwnNamespace)
}

// clusterIn returns what {cluster} stands for in a name that fits a pattern: the namespace, if the pattern has none.
func clusterIn(pattern, namespace, name string) (cluster string, fits bool) {
	pattern = strings.ReplaceAll(pattern, OwnNamespace, namespace)
	times := strings.Count(pattern, clusterPlaceholder)
	if times == 0 {
		return namespace, name == pattern
	}
	length := (len(name) - len(pattern) + times*len(clusterPlaceholder)) / times
	if length < 1 {
		return "", false
	}
	cluster = name[strings.Index(pattern, clusterPlaceholder):][:length]
	return cluster, name == strings.ReplaceAll(pattern, clusterPlaceholder, cluster)
}

// specFor returns one discovered target's own copy of its entry.
func specFor(entry config.Target, name string, f find) config.Target {
	spec := entry
	spec.Discover = nil
	fill(reflect.ValueOf(&spec).Elem(), strings.NewReplacer(clusterPlaceholder, f.cluster, OwnNamespace, f.namespace))
	spec.Name, spec.Discover = name, entry.Discover

	own := func(namespace *string) { *namespace = cmp.Or(*namespace, f.namespace) }
	for _, key := range secretKeys(&spec) {
		own(&key.Namespace)
	}
	for _, p := range spec.Probes {
		switch {
		case p.NodeLeases != nil:
			p.NodeLeases.GracePeriod = cmp.Or(f.gracePeriod, p.NodeLeases.GracePeriod)
		case p.In != config.InManagement:
		case p.Endpoints != nil:
			own(&p.Endpoints.Namespace)
		case p.Workloads != nil:
			own(&p.Workloads.Namespace)
		case p.Resources != nil:
			own(&p.Resources.Namespace)
		}
	}
	for _, d := range spec.Dependents {
		switch {
		case d.In != config.InManagement:
		case d.Workload != nil:
			own(&d.Workload.Namespace)
		case d.Pods != nil:
			own(&d.Pods.Namespace)
		case d.Annotation != nil:
			own(&d.Annotation.Object.Namespace)
		case d.Field != nil:
			own(&d.Field.Object.Namespace)
		}
	}
	return spec
}

// fill replaces the placeholders in every string under v, and copies whatever v shares with the entry on the way.
// It works by reflection so that no key of the config, present or future, can be forgotten.
func fill(v reflect.Value, placeholders *strings.Replacer) {
	if !v.CanSet() || v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.String:
		if Varies(v.String()) {
			v.SetString(placeholders.Replace(v.String()))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), placeholders)
		}
	case reflect.Pointer:
		v.Set(filled(v.Elem(), placeholders).Addr())
	case reflect.Slice:
		own := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		for i := range reflect.Copy(own, v) {
			fill(own.Index(i), placeholders)
		}
		v.Set(own)
	case reflect.Map:
		own := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			own.SetMapIndex(filled(key, placeholders), filled(value, placeholders))
		}
		v.Set(own)
	}
}

func filled(v reflect.Value, placeholders *strings.Replacer) reflect.Value {
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	fill(own, placeholders)
	return own
}

// Pattern returns the spec that all of an entry's targets have in common. What differs between them is a placeholder.
func Pattern(entry config.Target) config.Target {
	if entry.Discover == nil {
		return entry
	}
	return specFor(entry, entry.Name, find{cluster: clusterPlaceholder, namespace: OwnNamespace})
}
