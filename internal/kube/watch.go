package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

const (
	listTimeout = time.Minute
	// A watch is renewed after one to two times watchLife, so that a dead one is noticed and renewals spread out.
	watchLife = 5 * time.Minute
	// echoPatience is how long a watch may stay silent after a write that it must show. Its connection may be dead, or
	// lead to an apiserver that has lost etcd, which answers pings and sends nothing.
	echoPatience = 2 * time.Second
	// longestSilence is a little over the minute after which an apiserver sends a bookmark.
	longestSilence = 70 * time.Second

	firstRetry   = 250 * time.Millisecond
	slowestRetry = 5 * time.Second
	// refusedRetry is for a missing grant or kind, which takes a person to mend.
	refusedRetry = 30 * time.Second
)

// The reasons to give up a watch.
var (
	errNoEcho = errors.New("the watch does not show our write")
	errSilent = errors.New("the watch brings no bookmarks")
)

// Run keeps the Mirror up to date until ctx ends.
func (m *Mirror[T]) Run(ctx context.Context) {
	tried := sync.OnceFunc(func() { close(m.tried) })
	defer tried()
	m.conn.watches.Add(1)
	defer m.conn.watches.Add(-1)
	backoff := wait.Backoff{Duration: firstRetry, Factor: 2, Jitter: 0.1}
	for ctx.Err() == nil {
		began := time.Now()
		err := loop.Guard(func() error {
			version, err := m.relist(ctx)
			for err == nil {
				tried()
				version, err = m.watch(ctx, version)
			}
			return err
		})
		m.setErr(fmt.Errorf("watch %s: %w", m.query.Resource, err))
		tried()

		// Reaching the cap zeroes Steps, and the next error may have a higher one.
		backoff.Steps, backoff.Cap = 1, slowestRetry
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			backoff.Cap = refusedRetry
		}
		if time.Since(began) > refusedRetry {
			backoff.Duration = firstRetry
		}
		loop.Sleep(ctx, backoff.Step())
	}
}

func (m *Mirror[T]) setErr(err error) {
	m.mu.Lock()
	lostTouch := m.err == nil || errors.Is(m.err, errNotSynced)
	m.err = err
	m.mu.Unlock()
	if lostTouch {
		m.notify()
	}
}

func (m *Mirror[T]) relist(ctx context.Context) (version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	fresh := NewMirror(m.conn, m.query, m.keep)
	listed, err := m.conn.list(ctx, m.query, "", func(raw []byte, _ bool) error {
		id, err := identify(raw)
		if err != nil {
			return err
		}
		value, keep := m.keep(raw)
		fresh.store(id, value, keep)
		return nil
	})
	if err != nil {
		return "", err
	}
	m.mu.Lock()
	changed := m.err != nil || !sameVersions(m.objects, fresh.objects)
	m.objects, m.count, m.err = fresh.objects, fresh.count, nil
	m.mu.Unlock()
	if changed {
		m.notify()
	}
	return listed.ResourceVersion, nil
}

func sameVersions[T any](a, b map[string]map[string]mirrored[T]) bool {
	return maps.EqualFunc(a, b, func(a, b map[string]mirrored[T]) bool {
		return maps.EqualFunc(a, b, func(a, b mirrored[T]) bool { return a.resourceVersion == b.resourceVersion })
	})
}

// watch applies events until the apiserver ends the watch or it is found to be deaf, and returns the version to go on from.
func (m *Mirror[T]) watch(ctx context.Context, from string) (string, error) {
	began, life := time.Now(), watchLife+rand.N(watchLife)
	stream, cancel := context.WithTimeout(ctx, life+refusedRetry)
	defer cancel()
	stream, giveUp := context.WithCancelCause(stream)
	defer giveUp(nil)
	m.mu.Lock()
	m.giveUpWatch, m.echoDue = func() { giveUp(errNoEcho) }, nil
	m.mu.Unlock()
	silence := time.AfterFunc(longestSilence, func() { giveUp(errSilent) })
	defer silence.Stop()

	socket := m.conn.replace(nil)
	version, err := m.follow(stream, from, life, func() { silence.Reset(longestSilence) })
	// An apiserver ends a watch that falls behind, as in a fleet's outage. Listing again would add to that load.
	canResume := older(from, version) || time.Since(began) > time.Second
	switch why := context.Cause(stream); {
	case errors.Is(why, errSilent):
		// Whatever has swallowed this watch may swallow the next. A list cannot fail unnoticed.
		m.conn.replace(socket)
		return m.relist(ctx)
	case errors.Is(why, errNoEcho), errors.Is(err, io.EOF) && canResume:
		// A server that ends each watch after one event must not make us spin.
		loop.Sleep(ctx, time.Until(began.Add(firstRetry)))
		return version, nil
	}
	return version, err
}

// follow returns the version of the last event, and why there are no more. It calls heard at each.
func (m *Mirror[T]) follow(ctx context.Context, version string, life time.Duration, heard func()) (string, error) {
	values := m.query.values()
	values.Set("watch", "true")
	values.Set("allowWatchBookmarks", "true")
	values.Set("resourceVersion", version)
	values.Set("timeoutSeconds", strconv.Itoa(int(life.Seconds())))
	stream, err := m.conn.Stream(ctx, Request{Path: m.query.Resource.Path(m.query.Namespace), Query: values})
	if err != nil {
		return version, err
	}
	defer func() { _ = stream.Close() }()

	events := newEventReader(stream)
	for {
		event, err := events.next()
		if err != nil {
			return version, err
		}
		heard()
		next, err := m.apply(event.kind, event.object)
		if err != nil {
			return version, err
		}
		version = next
	}
}

func (m *Mirror[T]) apply(event watch.EventType, raw []byte) (version string, err error) {
	if event == watch.Error {
		var status struct{ Code int }
		_ = json.Unmarshal(raw, &status)
		return "", statusError(max(status.Code, http.StatusBadRequest), nil, raw)
	}
	id, err := checkObject(raw, false)
	if err != nil {
		return "", err
	}
	if event != watch.Bookmark {
		value, keep := m.decode(id, raw)
		m.mu.Lock()
		m.store(id, value, keep && event != watch.Deleted)
		if m.echoDue != nil {
			m.echoDue.Stop()
			m.echoDue = nil
		}
		full := m.count > maxItems
		m.mu.Unlock()
		if m.notify("", id.Metadata.Namespace); full {
			return "", fmt.Errorf("%w: over %d objects", ErrReplyTooLarge, maxItems)
		}
	}
	return id.Metadata.ResourceVersion, nil
}
