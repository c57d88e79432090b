package targets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

// linger keeps a target and its state while the Secret or EndpointSlice that it was found by is replaced.
const linger = 5 * time.Second

// idle is the pause while nothing changes. A watch ends it.
const idle = time.Hour

var errNoManagement = errors.New("the config has no management cluster to look in")

// A find is all that a discovered target is made from. While it stays equal, the target stays the same.
type find struct {
	// id is the target's name within its entry.
	id                 string
	cluster, namespace string
	gracePeriod        time.Duration
}

type member struct {
	*Target
	find         find
	missingSince time.Time
}

// A Source keeps the targets of one config entry.
type Source struct {
	entry       *config.Target
	management  *kube.Connection
	kubeconfigs kube.Kubeconfigs
	dryRun      bool

	// search is nil for a static entry.
	search func() (finds []find, passedOver []string)
	// setOwner is nil unless targets are found by their Cluster objects.
	setOwner func(*Target, find)
	secrets  map[secretName]mirrors[secret]
	watches  []watch

	members map[string]*member // owned by Run

	snapshot atomic.Pointer[Snapshot]
}

// New returns the Source for a complete config entry. It makes no request before Run.
// The management connection may be nil if the entry has no use for it.
func New(entry config.Target, management *kube.Connection, kubeconfigs kube.Kubeconfigs, dryRun bool) *Source {
	s := &Source{
		entry: &entry, management: management, kubeconfigs: kubeconfigs, dryRun: dryRun,
		secrets: map[secretName]mirrors[secret]{}, members: map[string]*member{},
	}
	var first Snapshot
	switch {
	case entry.Discover == nil:
		first.Targets = []*Target{s.connect(&Target{Name: entry.Name, Spec: entry})}
	case management != nil:
		s.discover(*entry.Discover)
	default:
		first.Err = errNoManagement
	}
	first.Searched = len(s.watches) == 0
	first.Complete = first.Searched && first.Err == nil
	s.snapshot.Store(&first)
	return s
}

// Run follows the management cluster until ctx ends, and then closes the targets' own connections.
// It calls changed, which does not block, whenever the Snapshot or a Lifecycle may have changed.
func (s *Source) Run(ctx context.Context, changed func()) {
	defer func() {
		for _, target := range s.Snapshot().Targets {
			target.close()
		}
	}()
	wake := loop.NewSignal()
	var running sync.WaitGroup
	defer running.Wait()
	for _, w := range s.watches {
		w.Subscribe("", wake.Raise)
		running.Go(func() { w.Run(ctx) })
	}
	// A target that came before its Secret would begin with a needless Unknown.
	for _, w := range s.watches {
		<-w.Tried()
	}
	for ctx.Err() == nil {
		pause := idle
		if lingering := s.refresh(time.Now()); lingering {
			pause = time.Second
		}
		changed()
		wake.Wait(ctx, pause)
	}
}

// refresh makes the targets agree with the search, and reports whether any is about to go.
func (s *Source) refresh(now time.Time) (lingering bool) {
	// This comes before the search: a watch that recovers in between would vouch for a list that it had no part in.
	next := Snapshot{Targets: s.Snapshot().Targets, Searched: true, Err: s.watchError()}
	next.Complete = next.Err == nil
	if s.search != nil {
		var finds []find
		finds, next.Warnings = s.search()
		lingering = s.admit(finds, now)
		next.Targets = make([]*Target, 0, len(s.members))
		for _, id := range slices.Sorted(maps.Keys(s.members)) {
			next.Targets = append(next.Targets, s.members[id].Target)
		}
	}
	s.snapshot.Store(&next)
	return lingering
}

func (s *Source) admit(finds []find, now time.Time) (lingering bool) {
	found := make(map[string]bool, len(finds))
	for _, f := range finds {
		found[f.id] = true
		old := s.members[f.id]
		if old != nil && old.find == f {
			old.missingSince = time.Time{}
			continue
		}
		if old != nil {
			old.close()
		}
		s.members[f.id] = &member{Target: s.build(f), find: f}
	}
	for id, m := range s.members {
		if found[id] {
			continue
		}
		if m.missingSince.IsZero() {
			m.missingSince = now
		}
		if m.Owner == nil && now.Sub(m.missingSince) < linger {
			lingering = true
			continue
		}
		m.close()
		delete(s.members, id)
	}
	return lingering
}

func (s *Source) build(f find) *Target {
	name := s.entry.Name + "/" + f.id
	target := s.connect(&Target{Name: name, Namespace: f.namespace, Spec: specFor(*s.entry, name, f)})
	if s.setOwner != nil {
		s.setOwner(target, f)
	}
	return target
}

func (s *Source) connect(t *Target) *Target {
	t.Template, t.Management = s.entry, s.management
	t.Internal = s.connection(s.entry.Internal, t.Spec.Internal)
	t.External = s.connection(s.entry.External, t.Spec.External)
	return t
}

func (s *Source) connection(template, spec *config.Connection) *kube.Connection {
	if spec == nil {
		return nil
	}
	options := kube.Options{QPS: spec.QPS, Burst: spec.Burst, DryRun: s.dryRun, HTTP1: onlyListsLeases(s.entry)}
	if spec.Secret == nil {
		return s.kubeconfigs.Connect(*spec, options)
	}
	return kube.Connect(secretSource(s.followSecrets(nameOf(template.Secret), ""), *spec), options)
}

// onlyListsLeases reports whether an entry's targets are shoots that are asked one thing at a time, as Gardener's prober
// asks them. A seed has hundreds, so their sockets are much of its memory.
func onlyListsLeases(entry *config.Target) bool {
	isSeed := entry.Discover != nil && entry.Discover.Gardener != nil
	if !isSeed || entry.NodeKeepAlive != nil || len(entry.Probes) != 1 {
		return false
	}
	nodes := entry.Probes[0].NodeLeases
	return nodes != nil && nodes.AskNodes != config.AskByProxy
}

func (t *Target) close() {
	for _, conn := range []*kube.Connection{t.Internal, t.External} {
		if conn != nil {
			conn.Close()
		}
	}
}

// Snapshot returns the outcome of the latest search.
func (s *Source) Snapshot() Snapshot { return *s.snapshot.Load() }

func (s *Source) watchError() error {
	if s.entry.Discover != nil && s.management == nil {
		return errNoManagement
	}
	var failures []error
	for _, w := range s.watches {
		if err := w.Err(); err != nil {
			failures = append(failures, err)
		}
	}
	switch len(failures) {
	case 0:
		return nil
	case 1:
		return failures[0]
	}
	return fmt.Errorf("%w (%d of %d watches fail)", failures[0], len(failures), len(s.watches))
}
