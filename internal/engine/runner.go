package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/act/leasesweep"
	"github.com/blackwatch-dev/blackwatch/internal/act/preflight"
	"github.com/blackwatch-dev/blackwatch/internal/act/remedy"
	"github.com/blackwatch-dev/blackwatch/internal/act/roster"
	"github.com/blackwatch-dev/blackwatch/internal/decide/conditions"
	"github.com/blackwatch-dev/blackwatch/internal/decide/installation"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/schedule"
	"github.com/blackwatch-dev/blackwatch/internal/engine/election"
	"github.com/blackwatch-dev/blackwatch/internal/engine/probing"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/internal/show/journal"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/restarter"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// A runner watches one target in one phase of its life: it carries verdicts to the policy, and intents to the actors.
type runner struct {
	daemon *Daemon
	target *targets.Target
	phase  policy.Phase
	mode   runnerMode
	task   *loop.Task
	// installation names those who write as one: the instances that share a leader Lease, or else this one alone.
	// With no state directory either it is new at each start, so the first release must challenge its predecessor.
	installation string

	probes      *probing.Set
	maintenance schedule.Windows
	dependents  []inventory.Dependent
	preflight   *preflight.Preflight
	scaler      *scaler.Scaler
	restarters  map[string]*restarter.Restarter
	remedies    *remedy.Remedies
	journal     *journal.Journal
	zones       nodelist.Zones
	roster      *roster.Roster

	mu         sync.Mutex
	conditions *conditions.Tracker
	// held is the subjects that the scaler has down or is bringing back.
	held map[installation.SubjectID]bool
}

// A runnerMode is what differs between the daemon's runners and that of a [Foreground].
type runnerMode struct {
	probes probing.Mode
	// remediesOwner and listedOnly are the Instance and ListedOnly of [remedy.Options].
	remediesOwner string
	listedOnly    bool
	// These may be nil; see [ForegroundOptions].
	onVerdicts func([]verdict.Verdict)
	onRemedy   func(model.Action)
}

func (d *Daemon) runnerMode() runnerMode {
	instance := d.opts.Host.Instance()
	return runnerMode{probes: probing.Mode{Instance: instance, DryRun: d.opts.DryRun, Queue: d.queue, HostRoot: d.opts.HostRoot}, remediesOwner: instance}
}

func (d *Daemon) newRunner(t *targets.Target, phase policy.Phase, mode runnerMode) *runner {
	r := &runner{
		daemon: d, target: t, phase: phase, mode: mode, dependents: inventory.Dependents(t, d.opts.Host),
		restarters: map[string]*restarter.Restarter{}, held: map[installation.SubjectID]bool{},
		conditions: conditions.New(t.Spec),
	}
	if !d.opts.DryRun { // a dry run cannot challenge other holders, so it says what it would do alone
		r.installation = cmp.Or(installation.LeaseName(d.config), d.identity)
	}
	instance := d.opts.Host.Instance()
	r.journal = &journal.Journal{Log: d.opts.Log.WithField("target", t.Name), History: d.opts.History, Target: t.Name, Probes: func() []report.Probe { return r.probes.Report() }}
	r.journal.Controllers = map[string]string{}
	for _, dependent := range r.dependents {
		r.journal.Controllers[dependent.Name] = dependent.Controller
	}
	r.probes = probing.NewSet(t, mode.probes, r.decide)
	r.preflight = preflight.New(t, r.dependents, d.opts.Host, r.journal.Log)
	r.remedies = remedy.New(remedy.Options{
		Spec: t.Spec, Cluster: t.Internal, Instance: mode.remediesOwner, RenewalLease: leasesweep.LeaseName(mode.probes.Instance),
		UniqueInstance: d.opts.UniqueInstance, DryRun: d.opts.DryRun, ListedOnly: mode.listedOnly, OnLapse: r.decide, Notify: r.remedied,
	})
	r.maintenance = maintenanceOf(t.Spec)
	r.roster = roster.New(t, roster.Options{
		Election: installation.LeaseName(d.config), Instance: instance, Node: d.opts.Node, DryRun: d.opts.DryRun,
		Status: r.peerStatus, HasTarget: d.hasTarget, Release: r.releaseForPeer, OnView: r.journal.Installation, Log: r.journal.Log,
	})

	var holdable []scaler.Dependent
	for _, dep := range r.dependents {
		if dep.Holdable != nil {
			held := dep.ForScaler(r.installation)
			held.WasCalled = func(holder string) bool {
				return installation.IsEarlierName(d.currentConfig(), holder, held.Holder, t.Template.Name)
			}
			holdable = append(holdable, held)
			continue
		}
		ledger, outages := restartStores(d.config, dep, d.opts.Host, d.ledger)
		r.restarters[dep.Name] = restarter.New(dep.Restartable, *dep.Restart, restarter.Options{
			Ledger: ledger, Outages: outages, Name: outageName(dep),
			DryRun: d.opts.DryRun, Startup: policy.StartupTime(dep.Dependent, t.Spec.Probes),
			OnLapse: r.decide, OnEvent: func(e restarter.Event) { r.restarted(dep, e) },
		})
	}
	r.scaler = scaler.New(holdable, scaler.Options{
		Signature:     model.Hold{Owner: instance, Group: installation.Group(d.config, t.Spec), Target: t.Name},
		Onset:         r.journal.Onset,
		DryRun:        d.opts.DryRun,
		OnLapse:       r.decide,
		Queue:         d.queue,
		BeforeRelease: t.MayWake,
		OnEvent:       r.scaled,
		OnStatus:      r.holdChanged,
	})
	return r
}

func maintenanceOf(t config.Target) (windows schedule.Windows) {
	for _, spec := range t.Maintenance {
		window, _ := schedule.NewWindow(spec.Schedule, spec.Duration, spec.TimeZone) // checked with the config
		windows = append(windows, window)
	}
	return windows
}

// start is startWatching, with the chores of a daemon.
func (r *runner) start(ctx context.Context, running *sync.WaitGroup) {
	r.startWatching(ctx, running)
	if r.phase == policy.Stopped {
		return
	}
	loop.Repeat(ctx, running, r.preflight.Check)
	r.startCountingZones(ctx, running)
	if r.roster != nil {
		running.Go(func() { r.roster.Run(ctx) })
	}
	for _, p := range r.target.Spec.Probes {
		if p.LeaseRenewal != nil && !r.daemon.opts.DryRun {
			loop.Repeat(ctx, running, leasesweep.New(r.target.Internal, p, r.daemon.opts.Host.Instance(), r.journal.Log).Sweep)
		}
	}
}

// startWatching starts the probes and the actors.
func (r *runner) startWatching(ctx context.Context, running *sync.WaitGroup) {
	if r.target.Owner != nil {
		// The main loop replaces this runner then, but a write may be due before it comes round.
		context.AfterFunc(ctx, r.target.OnLifecycleChange(r.decide))
	}
	r.decide()
	r.scaler.Start(ctx, running)
	if r.phase == policy.Stopped {
		return
	}
	r.probes.Start(ctx, running)
	r.remedies.Start(ctx, running)
	for _, restarts := range r.restarters {
		running.Go(func() { restarts.Run(ctx) })
	}
	if len(r.maintenance) > 0 {
		loop.Repeat(ctx, running, func(context.Context) time.Duration {
			// Timers do not follow a wall clock that is stepped.
			_, next := r.maintenance.At(time.Now(), time.Minute)
			r.decide()
			return time.Until(next)
		})
	}
}

// inputs gathers what the policy decides by, as of this moment.
func (r *runner) inputs() ([]verdict.Verdict, policy.Inputs) {
	// The clock is read first, so that a pause anywhere below leaves the inputs lapsed.
	now := time.Now()
	r.probes.VoidBefore(r.daemon.pulse.Resumed())
	verdicts, in := gatherInputs(r.target, r.probes, r.maintenance, r.daemon.election.Load().State(), now)
	if in.Lifecycle.Phase != r.phase {
		// The runner is about to be replaced.
		in.Lifecycle.Phase, in.Lifecycle.Reason = policy.Waiting, cmp.Or(in.Lifecycle.Reason, "the target is starting")
	}
	return verdicts, in
}

// gatherInputs is shared with `explain`, which so decides by all that the daemon does.
func gatherInputs(t *targets.Target, probes *probing.Set, maintenance schedule.Windows, lead election.State, now time.Time) ([]verdict.Verdict, policy.Inputs) {
	verdicts, in := probes.Snapshot()
	inMaintenance, maintenanceChanges := maintenance.At(now, time.Minute)
	in.Leading, in.Maintenance = lead.Leading, inMaintenance
	in.ValidUntil = policy.ValidUntil(now, in.ValidUntil, lead.TermEnds, maintenanceChanges)
	in.Lifecycle, in.Gardener = t.Lifecycle(), t.Shoot != nil
	if keep := t.Spec.NodeKeepAlive; keep != nil {
		in.KeptAlive = keep.Probe
	}
	return verdicts, in
}

// decide gives every actor its intent. It is called after each change of an input, and does no I/O. It also renews an
// intent that has lapsed, but only once an actor has a write to make: a target that is idle costs nothing.
func (r *runner) decide() {
	r.mu.Lock()
	defer r.mu.Unlock()
	verdicts, in := r.inputs()
	r.journal.Inputs(verdicts, in)
	if r.mode.onVerdicts != nil {
		r.mode.onVerdicts(verdicts)
	}
	r.conditions.Update(time.Now(), verdicts, in.Lifecycle)

	r.remedies.Observe(verdicts, policy.Decide(in, policy.Dependent{}))
	if r.remedies.RenewingFails() {
		in.KeptAlive = ""
	}
	ofHolds := map[string]model.Intent{}
	for _, d := range r.dependents {
		intent := policy.Decide(in, policy.Dependent{Dependent: d.Dependent, Held: r.held[d.ID]})
		r.journal.Intent(d.Name, intent, in)
		if d.Holdable != nil {
			ofHolds[d.Name] = intent
		} else {
			r.restarters[d.Name].SetIntent(intent)
		}
	}
	r.scaler.SetIntents(ofHolds)
}

func (r *runner) dependent(name string) inventory.Dependent {
	return r.dependents[slices.IndexFunc(r.dependents, func(d inventory.Dependent) bool { return d.Name == name })]
}

func (r *runner) remedied(a model.Action) {
	r.journal.Action(a)
	if r.mode.onRemedy != nil {
		r.mode.onRemedy(a)
	}
}

func (r *runner) scaled(e scaler.Event) {
	d := r.dependent(e.Dependent)
	r.tell(d, e.Action, e.Message, e.Err, e.Withheld)
	if kube.OutOfSpace(e.Err) && r.target.Internal != nil && kube.SameServer(d.Conn, r.target.Internal) {
		r.probes.StorageRefused()
		r.decide()
	}
}

// holdChanged sees every end of a hold, also one by `release` or by another instance.
func (r *runner) holdChanged(name string, status scaler.Status) {
	r.journal.Dependent(name, status)
	id := r.dependent(name).ID
	held := status.State == scaler.Holding || status.State == scaler.Held || status.State == scaler.Releasing || !status.HeldSince.IsZero()
	r.mu.Lock()
	wasHeld := r.held[id]
	if wasHeld && !held {
		// This comes first, or the silence of its hold would earn it a restart.
		r.excuseControllers(id)
	}
	r.held[id] = held
	r.mu.Unlock()
	if wasHeld != held {
		r.decide()
	}
}

func (r *runner) restarted(d inventory.Dependent, e restarter.Event) {
	r.tell(d, journal.ActionRestart, e.Message, e.Err, e.Withheld)
	if e.Err == nil && !e.Withheld {
		r.excuseControllers(d.ID)
		r.decide()
	}
}

// excuseControllers lets a subject that has just been started take its Lease, whichever entry watches that.
func (r *runner) excuseControllers(subject installation.SubjectID) {
	for _, d := range r.dependents {
		if d.ID == subject {
			r.probes.ExcuseControllers(d.DependsOn)
		}
		for _, p := range r.target.Spec.Probes {
			if d.ID == subject && p.ControllerLease != nil && p.ControllerLease.Name == d.Controller {
				r.probes.ExcuseControllers([]string{p.Name})
			}
		}
	}
}

func (r *runner) tell(d inventory.Dependent, verb, message string, err error, withheld bool) {
	action := model.Action{Time: time.Now(), Dependent: d.Name, Action: verb, Outcome: model.Done, Message: message}
	switch {
	case withheld && r.daemon.opts.DryRun:
		action.Outcome = model.DryRun
	case withheld || errors.Is(err, policy.ErrHandedBack):
		action.Outcome = model.Withheld
	case err != nil:
		action.Outcome = model.Failed
	}
	r.journal.Action(action)
	switch instance := r.daemon.opts.Host.Instance(); {
	case r.daemon.opts.DryRun:
	case d.OnHost != nil:
		r.daemon.events.Record(r.target.Internal, journal.NodeReference(r.roster.OwnNode()), instance, action)
	case r.daemon.election.Load().Leading():
		r.daemon.events.Record(d.Conn, d.Reference(), instance, action)
	}
}
