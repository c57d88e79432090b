package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/installation"
	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/act/preflight"
	"github.com/blackwatch-dev/blackwatch/internal/act/remedy"
	"github.com/blackwatch-dev/blackwatch/internal/act/roster"
	"github.com/blackwatch-dev/blackwatch/internal/decide/conditions"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/protection"
	"github.com/blackwatch-dev/blackwatch/internal/engine/probing"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

const (
	// parallelTargets bounds one round over a whole fleet.
	parallelTargets = 16
	// parallelPerServer keeps the many contexts of one cluster from filling its queues, which they would then report.
	parallelPerServer = 2
	// slotTimeout is how long a target counts toward those bounds, so that those which hang keep no other waiting.
	slotTimeout = time.Second
)

// CheckOptions tune [Check].
type CheckOptions struct {
	// Progress, if not nil, is called with the names of the unfinished probes whenever they change.
	Progress func(waitingFor []string)
	// NoConfig is set when there is no config. A default probe that is not permitted then stays Unknown.
	NoConfig bool
	// Holds, if not nil, finds what is held of a target, beside its probes.
	Holds func(context.Context, *targets.Target) []report.Dependent
	// Host, if not nil, has each target's dependents checked too.
	Host *host.Host
	// HostRoot is where this host's files are. If it is empty, its control plane is not looked at.
	HostRoot string
}

// Check runs every probe once, side by side, with no thresholds and no writes.
func Check(ctx context.Context, cfg *config.Config, opts CheckOptions) report.Document {
	s := takeSurvey(ctx, cfg, nil, true)
	defer s.close()

	var (
		checks  []*targetCheck
		slots   = queue.New(parallelTargets, slotTimeout)
		servers = map[string]*queue.Queue{}
		waiting = progress{tell: opts.Progress, namesTargets: len(s.Targets) > 1}
	)
	for _, t := range s.Targets {
		c := &targetCheck{CheckOptions: opts, target: t, probes: probesForOneRound(t, opts.HostRoot), election: installation.LeaseName(cfg), management: cfg.Management}
		if t.Internal != nil && t.Spec.Discover == nil {
			server := t.Internal.Address()
			servers[server] = cmp.Or(servers[server], queue.New(parallelPerServer, slotTimeout))
			c.queues = append(c.queues, servers[server])
		}
		c.queues, checks = append(c.queues, slots), append(checks, c)
	}
	loop.Each(checks, loop.Unlimited, func(_ int, c *targetCheck) {
		for _, q := range c.queues {
			done, err := q.Take(ctx, queue.Urgent)
			if err != nil {
				return
			}
			defer done()
		}
		c.run(ctx, &waiting)
	})

	doc := report.Document{Warnings: cfg.Warnings, Targets: []report.Target{}}
	for _, problem := range s.problems {
		doc.Problems = append(doc.Problems, problem.Error())
	}
	for _, c := range checks {
		c.addTo(&doc)
	}
	return doc
}

// A targetCheck collects what is found of one target.
type targetCheck struct {
	CheckOptions
	target     *targets.Target
	management *config.Connection
	// queues are those in which it takes a slot first.
	queues []*queue.Queue

	probes    *probing.Set
	holds     []report.Dependent
	bypasses  []model.Bypass
	bypassErr error
	ability   preflight.Result
	election  string
	roster    *roster.Roster
}

// run makes the target's probes and searches, side by side.
func (c *targetCheck) run(ctx context.Context, waiting *progress) {
	t := c.target
	phase := t.Lifecycle().Phase
	if phase == policy.Stopped {
		return
	}
	var work sync.WaitGroup
	defer work.Wait()

	if c.Holds != nil {
		work.Go(func() { c.holds = c.Holds(ctx, t) })
	}
	probesWebhooks := slices.ContainsFunc(t.Spec.Probes, func(p config.Probe) bool { return p.Webhooks != nil })
	if t.Internal != nil && (c.Holds != nil || probesWebhooks) {
		work.Go(func() { c.searchBypasses(ctx) })
	}
	if c.Host != nil {
		c.roster = roster.New(t, roster.Options{Election: c.election})
		work.Go(func() { c.roster.Look(ctx) })
	}
	if c.Host != nil && !protection.WatchOnly(t.Spec) && phase == policy.Active {
		work.Go(func() { c.ability = preflight.Once(ctx, t, c.Host) })
	}
	for _, round := range c.probes.Rounds() {
		done := waiting.add(t.Name, round.Probe)
		work.Go(func() {
			round.Run(ctx)
			done()
		})
	}
}

func (c *targetCheck) searchBypasses(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.target.Spec.Timeout, config.DefaultTimeout))
	defer cancel()
	c.bypasses, c.bypassErr = remedy.InForce(ctx, c.target.Internal)
}

// addTo reports the target, once all its work has ended.
func (c *targetCheck) addTo(doc *report.Document) {
	t, life := c.target, c.target.Lifecycle()
	verdicts, _ := c.probes.Snapshot()

	target := report.Target{
		Name: t.Name, Namespace: t.Namespace, Paused: life.Reason, Probes: []report.Probe{},
		Dependents: append([]report.Dependent{}, c.holds...),
		Conditions: append([]model.Condition{}, conditions.New(t.Spec).Update(time.Now(), verdicts, life)...),
	}
	if life.Phase != policy.Stopped {
		target.Probes = c.probes.Report()
	}
	if !c.NoConfig {
		doc.Warnings = append(doc.Warnings, target.LeaveOutRefused(t.Spec)...)
	}
	target.Bypasses = c.bypasses
	target.Access = Invocation{}.access(t.Spec.Internal, c.management)
	target.CannotAct = c.ability.CannotAct()
	target.CanAct = c.Host != nil && len(target.CannotAct) == 0 && c.ability.Unanswered == ""
	target.Installation = c.roster.View()
	known := protectionInput(t.Spec, target, c.ability)
	known.NotADaemon, known.KeepAlive = true, keepAliveSeenBy(verdicts, time.Now())
	if inMaintenance, _ := maintenanceOf(t.Spec).At(time.Now(), time.Minute); inMaintenance {
		known.Paused = cmp.Or(known.Paused, policy.InMaintenance)
	}
	target.Protection = protection.Judge(known)
	doc.Targets = append(doc.Targets, target)

	// A probe that fails tells more of why the cluster cannot be read.
	someProbeFails := slices.ContainsFunc(target.Probes, func(p report.Probe) bool { return !p.State.Working() })
	if c.bypassErr != nil && !someProbeFails {
		doc.Problems = append(doc.Problems, t.Name+": search for bypasses: "+c.bypassErr.Error())
	}
	if c.ability.Unanswered != "" {
		doc.Problems = append(doc.Problems, t.Name+": "+c.ability.Unanswered)
	}
	for _, warning := range c.ability.Misplaced {
		doc.Warnings = append(doc.Warnings, t.Name+": "+warning)
	}
}

// progress keeps the names of the probes that have not ended.
type progress struct {
	tell         func(waitingFor []string)
	namesTargets bool

	mu    sync.Mutex
	names []string
}

func (p *progress) add(target, probeName string) (done func()) {
	name := probeName
	if p.namesTargets {
		name = target + " " + probeName
	}
	p.change(func() { p.names = append(p.names, name) })
	return func() {
		p.change(func() { p.names = slices.DeleteFunc(p.names, func(n string) bool { return n == name }) })
	}
}

func (p *progress) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	if p.tell != nil {
		p.tell(slices.Clone(p.names))
	}
}
