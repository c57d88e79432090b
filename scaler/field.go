package scaler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// Annotation returns the Subject that holds objects by setting an annotation which their controller obeys.
// It needs patch, and get for a name or else list.
func Annotation(cluster *kube.Connection, spec config.Annotation) Subject {
	value, _ := json.Marshal(spec.Value) // a string always encodes
	return newAnnotation(cluster, spec.Object, spec.Key, value)
}

func newAnnotation(conn *kube.Connection, objects config.Objects, key string, value json.RawMessage) *fieldSubject {
	return &fieldSubject{
		cluster: conn, objects: objects, what: "annotation " + key,
		field: annotationField(key), value: value, ledger: marks.AnnotationHolds, key: key,
	}
}

// Field returns the Subject that holds objects by setting one field, such as spec.suspend. It needs what [Annotation] does.
func Field(cluster *kube.Connection, spec config.Field) Subject { return newField(cluster, spec) }

func newField(conn *kube.Connection, spec config.Field) *fieldSubject {
	return &fieldSubject{
		cluster: conn, objects: spec.Object, what: "field " + spec.Path,
		field: spec.Keys(), value: json.RawMessage(spec.Value), ledger: marks.FieldHolds, key: spec.Path,
	}
}

// objectsPerPage is low since whole objects are read, and a Node takes tens of kilobytes.
const objectsPerPage = 100

// A fieldSubject is some objects, each of which is held by giving one field a value. An annotation is such a field.
type fieldSubject struct {
	cluster *kube.Connection
	objects config.Objects
	what    string
	field   fieldPath
	// value is empty for a subject that was found with no config.
	value json.RawMessage
	// The record is under key, in the JSON of the annotation that ledger names. Several dependents may share an object.
	ledger, key string

	// marked has the paths of the objects that are held, so that one that leaves the selector is still released.
	marked map[string]bool

	// notKeptAt says, by an object's path, when it last dropped or changed our value. Objects are held side by side.
	mu        sync.Mutex
	notKeptAt map[string]time.Time
}

func (s *fieldSubject) noteNotKept(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.notKeptAt == nil {
		s.notKeptAt = map[string]time.Time{}
	}
	s.notKeptAt[path] = time.Now()
}

func (s *fieldSubject) latelyNotKept(path string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.notKeptAt[path]) < notKeptPause
}

func (s *fieldSubject) String() string {
	o := s.objects
	if o.Name != "" {
		return fmt.Sprintf("%s on %s %s", s.what, o.Kind, path.Join(o.Namespace, o.Name))
	}
	text := fmt.Sprintf("%s on each %s", s.what, o.Kind)
	if o.Selector != "" {
		text += " with " + o.Selector
	}
	if o.Namespace != "" {
		text += " in " + o.Namespace
	}
	return text
}

func (s *fieldSubject) Look(ctx context.Context, priority Priority) ([]Object, error) {
	o := s.objects
	if o.Name == "" && o.Selector == "" && !o.All {
		return nil, errors.New("refusing to change every object of a kind: give a name or a selector, or say all")
	}
	conn := s.cluster.Racing().UrgentAt(priority)
	resource, err := conn.Resource(ctx, o.APIVersion, o.Kind)
	if errors.Is(err, kube.ErrNoSuchKind) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	var objects []Object
	unseen, marked := maps.Clone(s.marked), map[string]bool{}
	add := func(meta *metav1.ObjectMeta, raw json.RawMessage) {
		object := s.read(conn, resource, meta, raw)
		objects = append(objects, object)
		delete(unseen, object.path)
		if object.facts.Marked {
			marked[object.path] = true
		}
	}
	if o.Name != "" {
		unseen = map[string]bool{resource.Path(o.Namespace, o.Name): true}
	} else if err := s.list(ctx, conn, resource, add); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read %s: %w", resource, err)
	}
	for _, at := range slices.Sorted(maps.Keys(unseen)) {
		switch found, err := kube.Get[wholeObject](ctx, conn, at); {
		case err == nil:
			add(&found.meta, found.raw)
		case !apierrors.IsNotFound(err) && (o.Name != "" || !apierrors.IsForbidden(err)):
			return nil, fmt.Errorf("read %s: %w", resource, err)
		}
	}
	s.marked = marked
	return objects, nil
}

func (s *fieldSubject) list(ctx context.Context, conn *kube.Connection, resource kube.Resource, each func(*metav1.ObjectMeta, json.RawMessage)) (err error) {
	query := kube.Query{Resource: resource, Namespace: s.objects.Namespace, Labels: s.objects.Selector}
	if s.field.inMetadata() {
		_, err = kube.ListMetadata(ctx, conn, query, func(o *metav1.PartialObjectMetadata) { each(&o.ObjectMeta, nil) })
		return err
	}
	query.PageSize = objectsPerPage
	_, err = kube.List(ctx, conn, query, func(o *wholeObject) { each(&o.meta, o.raw) })
	return err
}

// A wholeObject is the JSON of an object of any kind, with its metadata decoded.
type wholeObject struct {
	meta metav1.ObjectMeta
	raw  json.RawMessage
}

func (o *wholeObject) UnmarshalJSON(raw []byte) error {
	var object metav1.PartialObjectMetadata
	// Without a version a write would have no precondition.
	if err := json.Unmarshal(raw, &object); err != nil || object.ResourceVersion == "" {
		return errors.Join(errNoObject, err)
	}
	o.meta, o.raw = object.ObjectMeta, slices.Clone(raw)
	return nil
}
