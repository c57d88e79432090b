package kube

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

const firstListPatience = 3 * time.Second

var errNotSynced = errors.New("not listed yet")

// A Mirror keeps a few fields of some objects up to date through one watch.
//
// Unlike an informer it says when it is out of touch, never holds a whole object, and takes the result of our
// own writes at once.
type Mirror[T any] struct {
	conn  *Connection
	query Query
	keep  func(raw []byte) (T, bool)
	made  time.Time
	tried loop.Signal

	mu          sync.Mutex
	objects     map[string]map[string]mirrored[T] // by namespace and name
	count       int
	err         error
	subscribers map[string]map[*func()]struct{} // by namespace
	// echoDue calls giveUpWatch, unless an event comes first. It is nil while the watch owes us none.
	echoDue     *time.Timer
	giveUpWatch func()
}

type mirrored[T any] struct {
	resourceVersion string
	value           T
}

// identity is the part of an object that a Mirror reads for itself.
type identity struct {
	Metadata struct{ Namespace, Name, ResourceVersion string }
}

func identify(raw []byte) (id identity, err error) {
	err = json.Unmarshal(raw, &id)
	return id, err
}

// NewMirror returns a Mirror that is empty until [Mirror.Run]. The function keep cuts an object's JSON down to a T,
// or returns false to leave it out.
func NewMirror[T any](c *Connection, q Query, keep func(raw []byte) (T, bool)) *Mirror[T] {
	return &Mirror[T]{
		conn: c, query: q, keep: keep, made: time.Now(), tried: make(loop.Signal), err: errNotSynced,
		objects:     map[string]map[string]mirrored[T]{},
		subscribers: map[string]map[*func()]struct{}{},
	}
}

// Tried is closed once the first list has ended, well or not.
func (m *Mirror[T]) Tried() <-chan struct{} { return m.tried }

// Usable reports whether the Mirror is up to date. It gives a new one a moment for its first list, but no more:
// that list may have gone into a black hole, and the caller can read for itself.
func (m *Mirror[T]) Usable(ctx context.Context) bool {
	if wait := time.Until(m.made.Add(firstListPatience)); wait > 0 {
		m.tried.Wait(ctx, wait)
	}
	return m.Err() == nil
}

// Err says why the Mirror may be out of date. It keeps what it last saw meanwhile.
func (m *Mirror[T]) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// Get returns one object.
func (m *Mirror[T]) Get(namespace, name string) (T, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	object, ok := m.objects[namespace][name]
	return object.value, ok
}

// List returns the objects in a namespace, or in all if it is empty, ordered by namespace and name.
func (m *Mirror[T]) List(namespace string) []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	namespaces := []string{namespace}
	if namespace == "" {
		namespaces = slices.Sorted(maps.Keys(m.objects))
	}
	var values []T
	for _, namespace := range namespaces {
		for _, name := range slices.Sorted(maps.Keys(m.objects[namespace])) {
			values = append(values, m.objects[namespace][name].value)
		}
	}
	return values
}

// Subscribe calls changed, which must not block, after each change in a namespace (any, if it is empty) and
// whenever the Mirror loses or regains touch.
func (m *Mirror[T]) Subscribe(namespace string, changed func()) (cancel func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.subscribers[namespace] == nil {
		m.subscribers[namespace] = map[*func()]struct{}{}
	}
	m.subscribers[namespace][&changed] = struct{}{}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.subscribers[namespace], &changed)
		if len(m.subscribers[namespace]) == 0 {
			delete(m.subscribers, namespace)
		}
	}
}

// Put takes a newer version of an object that the Mirror has, such as the reply to a write, ahead of the watch.
// If that then stays silent, it is opened again on the socket that now takes requests.
func (m *Mirror[T]) Put(raw []byte) {
	id, err := identify(raw)
	if err != nil {
		return
	}
	value, keep := m.decode(id, raw)
	m.mu.Lock()
	defer m.mu.Unlock()
	// An object that has gone stays gone: no later event would remove it again.
	old, known := m.objects[id.Metadata.Namespace][id.Metadata.Name]
	if !known {
		return
	}
	m.store(id, value, keep)
	if m.giveUpWatch != nil && m.echoDue == nil && older(old.resourceVersion, id.Metadata.ResourceVersion) {
		m.echoDue = time.AfterFunc(echoPatience, m.giveUpWatch)
	}
}

// decode spares the work for a version that it has: each of our writes comes back twice, in its reply and in the watch.
func (m *Mirror[T]) decode(id identity, raw []byte) (value T, keep bool) {
	m.mu.Lock()
	old, known := m.objects[id.Metadata.Namespace][id.Metadata.Name]
	m.mu.Unlock()
	if known && old.resourceVersion != "" && old.resourceVersion == id.Metadata.ResourceVersion {
		return old.value, true
	}
	return m.keep(raw)
}

// store records or removes an object, unless the Mirror has a later version.
func (m *Mirror[T]) store(id identity, value T, keep bool) {
	namespace, name, version := id.Metadata.Namespace, id.Metadata.Name, id.Metadata.ResourceVersion
	if old, ok := m.objects[namespace][name]; ok && older(version, old.resourceVersion) {
		return
	}
	m.count -= len(m.objects[namespace])
	defer func() { m.count += len(m.objects[namespace]) }()
	if !keep {
		delete(m.objects[namespace], name)
		if len(m.objects[namespace]) == 0 {
			delete(m.objects, namespace)
		}
		return
	}
	if m.objects[namespace] == nil {
		m.objects[namespace] = map[string]mirrored[T]{}
	}
	m.objects[namespace][name] = mirrored[T]{version, value}
}

// older is false for resource versions that have no order, as an aggregated API's may not: the later arrival then wins.
func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// notify calls the subscribers to the given namespaces, or every subscriber if none is given.
func (m *Mirror[T]) notify(namespaces ...string) {
	m.mu.Lock()
	if namespaces == nil {
		namespaces = slices.Collect(maps.Keys(m.subscribers))
	}
	var calls []*func()
	for _, namespace := range slices.Compact(namespaces) {
		calls = slices.AppendSeq(calls, maps.Keys(m.subscribers[namespace]))
	}
	m.mu.Unlock()
	for _, call := range calls {
		(*call)()
	}
}
