package admission

import "sync"

// A memo does each piece of work once, however many ask for it.
type memo[K comparable, V any] struct {
	mu   sync.Mutex
	work map[K]func() (V, error)
}

func (m *memo[K, V]) get(key K, do func() (V, error)) (V, error) {
	m.mu.Lock()
	if m.work == nil {
		m.work = map[K]func() (V, error){}
	}
	if m.work[key] == nil {
		m.work[key] = sync.OnceValues(do)
	}
	once := m.work[key]
	m.mu.Unlock()
	return once()
}
