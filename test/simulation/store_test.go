package simulation

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// A cluster stores objects by the name of their resource.
type cluster struct {
	name, server string
	objects      map[string][]*object
	// events has every version of every object, for watches.
	events  []*object
	version int

	counters counters
}

// An object is one version of a stored object. It is encoded once, when it is first read.
type object struct {
	metav1.Object
	resource string
	version  int
	deleted  bool

	json, protobuf []byte
}

// A customObject is an object of any of the custom kinds.
type customObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec,omitempty"`
	Status            json.RawMessage `json:"status,omitempty"`
}

func (c *cluster) index(resource, namespace, name string) int {
	return slices.IndexFunc(c.objects[resource], func(o *object) bool { return o.GetName() == name && o.GetNamespace() == namespace })
}

func (c *cluster) get(resource, namespace, name string) *object {
	if i := c.index(resource, namespace, name); i >= 0 {
		return c.objects[resource][i]
	}
	return nil
}

// put stores a new version. The value must not be changed afterwards.
func (c *cluster) put(resource string, value metav1.Object) *object {
	c.version++
	value.SetResourceVersion(strconv.Itoa(c.version))
	if value.GetUID() == "" {
		value.SetUID(types.UID(c.name + "-" + resource + "-" + value.GetName()))
	}
	o := &object{Object: value, resource: resource, version: c.version}
	if i := c.index(resource, value.GetNamespace(), value.GetName()); i >= 0 {
		c.objects[resource][i] = o
	} else {
		c.objects[resource] = append(c.objects[resource], o)
	}
	c.events = append(c.events, o)
	return o
}

func (c *cluster) remove(resource, namespace, name string) {
	if i := c.index(resource, namespace, name); i >= 0 {
		c.version++
		last := c.objects[resource][i]
		c.objects[resource] = slices.Delete(c.objects[resource], i, i+1)
		c.events = append(c.events, &object{Object: last.Object, resource: resource, version: c.version, deleted: true})
	}
}

func (o *object) asJSON() []byte {
	if o.json == nil {
		o.json = must(json.Marshal(o.Object))
	}
	return o.json
}

func (o *object) asProtobuf() []byte {
	if o.protobuf == nil {
		o.protobuf = must(o.Object.(interface{ Marshal() ([]byte, error) }).Marshal())
	}
	return o.protobuf
}

// must is for what can fail only through a mistake in the simulation.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// selector returns what a list or a watch asks for. Of the fields, it knows only the name.
func selector(resource, namespace string, query url.Values) func(*object) bool {
	byLabel := labels.Everything()
	if text := query.Get("labelSelector"); text != "" {
		byLabel = must(labels.Parse(text))
	}
	name, byName := must(fields.ParseSelector(query.Get("fieldSelector"))).RequiresExactMatch("metadata.name")
	return func(o *object) bool {
		return o.resource == resource && (namespace == "" || o.GetNamespace() == namespace) &&
			(!byName || o.GetName() == name) && byLabel.Matches(labels.Set(o.GetLabels()))
	}
}

func jsonList(version int, items []*object) []byte {
	list := fmt.Appendf(nil, `{"metadata":{"resourceVersion":"%d"},"items":[`, version)
	for i, item := range items {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, item.asJSON()...)
	}
	return append(list, "]}"...)
}

func protobufList(version int, items []*object) []byte {
	const metadataField, itemsField, rawField = 1, 2, 2
	field := func(message []byte, number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
	}
	list := field(nil, metadataField, must((&metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}).Marshal()))
	for _, item := range items {
		list = field(list, itemsField, item.asProtobuf())
	}
	return field([]byte("k8s\x00"), rawField, list)
}
