// Package engine wires the daemon together: for each target it carries the probes' verdicts to the policy, and the
// policy's intents to the actors. It has no rules of its own. Probing and acting run apart, so a slow action never
// delays a probe.
package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/act/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/decide/installation"
	"github.com/blackwatch-dev/blackwatch/internal/engine/election"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/internal/show/history"
	"github.com/blackwatch-dev/blackwatch/internal/show/journal"
	"github.com/blackwatch-dev/blackwatch/internal/show/notify"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

// heartbeat is how often the main loop comes round with nothing to do, to show that it can.
const heartbeat = 10 * time.Second

// Options are what a Daemon keeps for its whole life.
type Options struct {
	Version string
	Host    *host.Host
	// Node is the name of this host's Node, if it is one.
	Node string
	// HostRoot is where this host's files are. If it is empty, its control plane is not looked at.
	HostRoot string
	// UniqueInstance is set if no other process can have Host's instance name, which may then hold the leader Lease.
	UniqueInstance bool
	DryRun         bool
	Log            *logrus.Logger
	// History keeps incidents. If it is nil, they are kept in memory.
	History *history.Log
	// Invocation is for the commands that the report offers.
	Invocation Invocation
	// Kubeconfigs, if set, is asked in place of the files that the config names.
	Kubeconfigs kube.Kubeconfigs
	// OnBacklog, if set, is called again and again while more is to be done than can be done in time.
	OnBacklog func()
}

// A Daemon watches the targets of a config.
type Daemon struct {
	opts      Options
	identity  string
	ledger    *election.Ledger
	queue     *queue.Shared
	events    *journal.Events
	receivers notify.Status
	election  atomic.Pointer[election.Election]
	beat      atomic.Pointer[time.Time]
	pulse     loop.Pulse
	// wake rouses the main loop.
	wake    loop.Signal
	sweeper *loop.Actor[sweepScope]

	// Owned by the main loop.
	electing, notifying *loop.Task
	// Owned by the sweeper: what its last search of the clusters found.
	orphansInClusters []report.Orphan

	// Written by the main loop under the mutex, except for next and loading, which reloads write.
	mu         sync.Mutex
	config     *config.Config
	next       *config.Config
	loading    report.Config
	management *kube.Connection
	entries    []*entry
	runners    map[*targets.Target]*runner
	// departed are runners that a reload stopped, whose holds may have to be released.
	departed []*runner
	orphans  []report.Orphan
}

// An entry is one of the config's targets, and the source of the targets that it stands for.
type entry struct {
	spec   config.Target
	source *targets.Source
	task   *loop.Task
	// logged is what has been logged of the source.
	logged targets.Snapshot
}

// New returns a Daemon that does nothing before Run.
func New(cfg *config.Config, opts Options) *Daemon {
	opts.History = cmp.Or(opts.History, &history.Log{})
	shared := queue.NewShared()
	shared.OnBacklog = opts.OnBacklog
	d := &Daemon{
		opts: opts, identity: opts.Host.Instance(), ledger: election.NewLedger(opts.Host.Ledger()), queue: shared, events: journal.NewEvents(shared),
		wake: loop.NewSignal(), sweeper: loop.NewActor[sweepScope](), config: &config.Config{}, next: cfg,
	}
	if !opts.UniqueInstance {
		d.identity += "_" + rand.Text()[:8]
	}
	return d
}

// Reload replaces the config. Targets whose entry has not changed keep their state.
func (d *Daemon) Reload(cfg *config.Config) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.next = cfg
	d.wake.Raise()
}

// ReloadFailed shows in the status why the config on disk is not the one in use.
func (d *Daemon) ReloadFailed(err error) {
	d.opts.Log.WithError(err).Error("the config was not reloaded; the old one stays in use")
	d.mu.Lock()
	defer d.mu.Unlock()
	d.loading.Error = err.Error()
	d.loading.FailedReloads++
}

// Run watches until ctx ends. It leaves holds in place, for the next start to pick up.
func (d *Daemon) Run(ctx context.Context) {
	d.opts.History.Note(time.Now(), "started")
	saving := loop.Start(context.WithoutCancel(ctx), d.opts.History.Run)
	background := loop.StartWith(ctx, func(ctx context.Context, running *sync.WaitGroup) {
		running.Go(func() { d.events.Run(ctx) })
		loop.Repeat(ctx, running, d.pulse.Beat)
		d.sweeper.Start(ctx, running, d.sweep)
	})
	loaded, manifests := d.config, gracePeriods{}
	var corrections []string
	for ctx.Err() == nil {
		d.mu.Lock()
		next := d.next
		d.next = nil
		d.mu.Unlock()
		// A manifest can change under a config that does not.
		loaded = cmp.Or(next, loaded)
		if fitted, changes := manifests.fit(loaded); next != nil || !slices.Equal(changes, corrections) {
			corrections = changes
			for _, change := range changes {
				d.opts.Log.Info(change)
			}
			d.apply(ctx, fitted, next != nil)
		}
		d.syncRunners(ctx)
		d.beat.Store(new(time.Now()))
		d.wake.Wait(ctx, heartbeat)
	}

	tasks := []*loop.Task{background, d.notifying}
	for _, r := range d.runners {
		tasks = append(tasks, r.task)
	}
	for _, e := range d.entries {
		tasks = append(tasks, e.task)
	}
	loop.Stop(tasks...)
	d.opts.History.Note(time.Now(), "stopped")
	// The Lease is given up only now that nothing writes.
	loop.Stop(d.electing, saving)
}

// apply makes cfg the config in use. Unless it was just loaded, it is the old one with a correction.
func (d *Daemon) apply(ctx context.Context, cfg *config.Config, justLoaded bool) {
	// The sweep that is under way goes by the old config.
	d.sweeper.Update(func(scope *sweepScope) bool { *scope = sweepScope{}; return true })
	old, management := d.config, d.management
	sameManagement := reflect.DeepEqual(old.Management, cfg.Management)
	if !sameManagement {
		management = connectManagement(cfg, d.opts.Kubeconfigs, d.opts.DryRun)
	}
	var entries []*entry
	gone := map[string]*entry{}
	for _, e := range d.entries {
		gone[e.spec.Name] = e
	}
	for _, spec := range cfg.Targets {
		if e := gone[spec.Name]; e != nil && reflect.DeepEqual(e.spec, spec) && sameManagement && installation.LeaseName(old) == installation.LeaseName(cfg) {
			entries = append(entries, e)
			delete(gone, spec.Name)
			continue
		}
		e := &entry{spec: spec, source: targets.New(spec, management, d.opts.Kubeconfigs, d.opts.DryRun)}
		e.task = loop.Start(ctx, func(ctx context.Context) { e.source.Run(ctx, d.wake.Raise) })
		entries = append(entries, e)
	}
	departed := d.stopEntries(gone)
	if !sameManagement && d.management != nil {
		d.management.Close()
	}

	d.mu.Lock()
	d.config, d.management, d.entries = cfg, management, entries
	d.departed = append(d.departed, departed...)
	if justLoaded {
		if !d.loading.LoadedAt.IsZero() {
			d.loading.Reloads++
			d.opts.Log.Info("reloaded the config")
		}
		d.loading.LoadedAt, d.loading.Error = time.Now(), ""
	}
	d.mu.Unlock()
	for _, warning := range cfg.Warnings {
		d.opts.Log.Warn(warning)
	}

	if !reflect.DeepEqual(old.LeaderElection, cfg.LeaderElection) || cfg.LeaderElection != nil && !reflect.DeepEqual(leaseCluster(old), leaseCluster(cfg)) {
		d.elect(ctx, cfg)
	}
	if !reflect.DeepEqual(old.Notify, cfg.Notify) {
		loop.Stop(d.notifying)
		d.notifying = loop.Start(ctx, func(ctx context.Context) { notify.Run(ctx, cfg.Notify, d, &d.receivers, d.opts.Log) })
	}
}

func connectManagement(cfg *config.Config, kubeconfigs kube.Kubeconfigs, dryRun bool) *kube.Connection {
	if cfg.Management == nil {
		return nil
	}
	return kubeconfigs.Connect(*cfg.Management, kube.Options{QPS: cfg.Management.QPS, Burst: cfg.Management.Burst, DryRun: dryRun})
}

// stopEntries stops entries and their runners, and returns the runners.
func (d *Daemon) stopEntries(entries map[string]*entry) (stopped []*runner) {
	var tasks []*loop.Task
	for _, e := range entries {
		tasks = append(tasks, e.task)
		for _, t := range e.source.Snapshot().Targets {
			if r := d.runners[t]; r != nil {
				tasks, stopped = append(tasks, r.task), append(stopped, r)
			}
		}
	}
	loop.Stop(tasks...)
	return stopped
}

func (d *Daemon) elect(ctx context.Context, cfg *config.Config) {
	var (
		next    *election.Election
		running *loop.Task
	)
	if cfg.LeaderElection != nil && !d.opts.DryRun {
		conn := d.opts.Kubeconfigs.Connect(*leaseCluster(cfg), kube.Options{}).Racing()
		next = election.New(*cfg.LeaderElection, d.identity, conn, d.ledger, d.opts.Log, d.decideAll)
	}
	d.election.Store(next)
	d.decideAll()
	loop.Stop(d.electing)
	if next != nil {
		running = loop.Start(context.WithoutCancel(ctx), next.Run)
	}
	d.electing = running
}

// leaseCluster returns the connection to the cluster that holds a config's leader Lease.
func leaseCluster(cfg *config.Config) *config.Connection {
	if cfg.Management != nil || len(cfg.Targets) == 0 {
		return cfg.Management
	}
	return cfg.Targets[0].Internal
}

func (d *Daemon) decideAll() {
	for _, r := range d.currentRunners() {
		r.decide()
	}
}

func (d *Daemon) currentConfig() *config.Config {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.config
}

func (d *Daemon) currentRunners() []*runner {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.runners))
}

// syncRunners gives each target a runner for its present phase, and stops all others.
func (d *Daemon) syncRunners(ctx context.Context) {
	var snapshots []targets.Snapshot
	for _, e := range d.entries {
		snapshot := e.source.Snapshot()
		snapshots = append(snapshots, snapshot)
		e.logNews(snapshot, d.opts.Log.WithField("target", e.spec.Name))
	}
	found := targets.Merge(snapshots)
	runners := make(map[*targets.Target]*runner, len(found.Targets))
	var fresh []*runner
	for _, t := range found.Targets {
		r, phase := d.runners[t], t.Lifecycle().Phase
		if r == nil || r.phase != phase {
			r = d.newRunner(t, phase, d.runnerMode())
			fresh = append(fresh, r)
		}
		runners[t] = r
	}
	var stale []*loop.Task
	for t, r := range d.runners {
		if runners[t] != r {
			stale = append(stale, r.task)
		}
	}
	loop.Stop(stale...)

	d.mu.Lock()
	d.runners = runners
	d.mu.Unlock()
	for _, r := range fresh {
		r.task = loop.StartWith(ctx, r.start)
	}
	d.sweeper.Update(func(scope *sweepScope) bool {
		if !found.Searched {
			return false
		}
		changed := scope.config == nil || len(stale) > 0 || found.Complete != scope.found.Complete
		if scope.found = found; scope.config == nil {
			scope.config, scope.orphans, scope.began = d.config, inventory.NewOrphanSearch(d.config, d.management), time.Now()
		}
		return changed
	})
}

// logNews logs what is new of an entry's search.
func (e *entry) logNews(snapshot targets.Snapshot, log logrus.FieldLogger) {
	for _, warning := range snapshot.Warnings {
		if !slices.Contains(e.logged.Warnings, warning) {
			log.Warn(warning)
		}
	}
	if snapshot.Err != nil && e.logged.Err == nil {
		log.WithError(snapshot.Err).Warn("cannot search for targets; those already known stay")
	} else if snapshot.Err == nil && e.logged.Err != nil {
		log.Info("the search for targets works again")
	}
	e.logged = snapshot
}
