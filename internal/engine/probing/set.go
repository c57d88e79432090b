// Package probing runs a target's probes, and turns their results into verdicts by the policy's gates and streaks.
package probing

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/recur"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/internal/observe/diagnose"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const historyLength = 30

// A Set is one target's probes.
type Set struct {
	probes []*probeState
	// internalReadyz checks the internal path, whether or not the config probes it.
	internalReadyz probe.Probe
	// changed is called after each result and each change of the path, without the mutex.
	changed  func()
	oneRound bool

	mu sync.Mutex
	// path is the latest word on the internal path, from a look that began at pathAsked.
	path      probe.Result
	pathAsked time.Time
}

type probeState struct {
	probe.Probe
	spec     *config.Probe
	gate     policy.Gate
	deadline time.Duration
	loop     *recur.Loop
	// kubeconfig is set on the probe that tells of its certificates.
	kubeconfig *kubeconfigCertificates

	// Guarded by the Set's mutex.
	streak  policy.Streak
	verdict verdict.Verdict
	latest  probe.Result
	// lastSeen is the reason of the latest verdict that was not Unknown.
	lastSeen string
	// widespreadSince is zero unless the verdict is Black, and not for a few nodes alone.
	widespreadSince time.Time
	// failure is the latest result that was Black.
	failure probe.Result
	history []probe.State
	results report.Results
	lastRun time.Time
	// took and tookBefore are the lengths of the last two looks.
	took, tookBefore time.Duration
	// epoch rises when something has happened that a look in flight cannot know of.
	epoch int
	// failed is set from a Black result until the next working one.
	failed bool
	// needsJitter is set while a probe polled by deadline keeps the beat of the fleet that it started with.
	needsJitter bool
	// dueBy is when the probe's loop should next be heard of. It is zero before its first look.
	dueBy time.Time
	// outdatedAt is when the verdict is too old to stand until the look in flight ends. It is zero if it never is.
	outdatedAt time.Time
	// looked is closed when a look ends. It is nil unless another probe waits for that.
	looked loop.Signal
}

// NewSet returns a Set that has not looked yet. It calls changed after each result.
func NewSet(t *targets.Target, mode Mode, changed func()) *Set {
	s := &Set{changed: changed, oneRound: mode.OneRound}
	if t.Internal != nil && diagnoses(t) {
		s.internalReadyz = diagnose.Path(t.Internal)
	} else if t.Internal != nil {
		s.internalReadyz = probe.APIServer(t.Internal)
	}
	var samplers diagnose.Samplers
	for i := range t.Spec.Probes {
		spec := &t.Spec.Probes[i]
		p := &probeState{spec: spec, gate: policy.GateOf(*spec), loop: recur.New(), needsJitter: spec.NodeLeases != nil && t.Spec.Discover != nil}
		p.Probe, p.deadline = newProbe(t, i, mode, &samplers)
		if !mode.OneRound {
			p.streak = policy.StreakOf(*spec)
			if policy.IsScan(*spec) {
				p.deadline = max(p.deadline, policy.LongestScan)
			}
		}
		p.verdict = verdict.Verdict{Name: spec.Name, Kind: spec.Kind(), Since: time.Now(), Result: probe.Result{Reason: model.ReasonNotProbedYet, Message: "not probed yet"}}
		s.probes = append(s.probes, p)
	}
	s.assignKubeconfig(t.Internal)
	return s
}

// round runs a probe once and records the result.
func (s *Set) round(ctx context.Context, p *probeState) {
	began := time.Now()
	s.limitVerdict(p, began)
	result, epoch := s.look(ctx, p)
	if ctx.Err() != nil {
		return
	}
	result = p.kubeconfig.addTo(result)
	s.mu.Lock()
	s.expire(p)
	p.lastRun, p.took, p.tookBefore = time.Now(), time.Since(began), p.took
	p.dueBy, p.outdatedAt = time.Time{}, time.Time{}
	if p.epoch == epoch || s.keeps(result) {
		if p.gate.IsPath {
			s.setPath(began, result)
		}
		s.record(p, result)
	}
	if p.looked != nil {
		close(p.looked)
		p.looked = nil
	}
	s.mu.Unlock()
	s.changed()
}

// look returns the probe's result as far as the internal path lets it count, and the epoch that it holds for.
func (s *Set) look(ctx context.Context, p *probeState) (probe.Result, int) {
	state := func() (epoch int, closed bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.expire(p)
		return p.epoch, p.gate.Gated && p.gate.Closed(pathOf(s.path))
	}
	epoch, closed := state()
	if p.gate.CheckBefore || closed {
		path, usable := s.checkPath(ctx, p)
		if epoch, closed = state(); closed || !usable {
			return blind(path), epoch
		}
	}
	result := s.ask(ctx, p, p.Probe, p.deadline)
	if p.gate.AwaitsRenewals && result.State == probe.Black && result.Evidence.SharedCause == "" && !s.oneRound && s.awaitRenewals(ctx, p) {
		if again := s.ask(ctx, p, diagnose.Plain(p.Probe), p.spec.Timeout); again.State != probe.Black {
			result = again
		}
	}
	if p.gate.CheckAfter && result.State == probe.Black && !s.keeps(result) {
		if path, usable := s.checkPath(ctx, p); !usable {
			result = blind(path)
		}
	}
	return result, epoch
}

// awaitRenewals lets each leaseRenewal probe that has found nothing wrong end a look, if p is about to turn Black.
// It reports whether there was one.
func (s *Set) awaitRenewals(ctx context.Context, p *probeState) bool {
	var looks []loop.Signal
	s.mu.Lock()
	for _, other := range s.probes {
		if p.verdict.State != probe.Black && other.spec.LeaseRenewal != nil && other.verdict.State.Working() && other.latest.State.Working() {
			other.looked = cmp.Or(other.looked, make(loop.Signal))
			looks = append(looks, other.looked)
			other.loop.Wake()
		}
	}
	s.mu.Unlock()
	until := time.Now().Add(policy.LongestSearch + policy.SampleInterval + p.spec.Timeout)
	for _, look := range looks {
		s.expect(p, until)
		look.Wait(ctx, time.Until(until))
	}
	return len(looks) > 0
}

// keeps reports whether a result stands although the internal path fails. In a single round one that blames etcd does,
// since the probe of the path may have looked just before a stall.
func (s *Set) keeps(result probe.Result) bool {
	return s.oneRound && result.State == probe.Black && blamesEtcd(result)
}

func (s *Set) checkPath(ctx context.Context, p *probeState) (result probe.Result, usable bool) {
	began := time.Now()
	result = s.ask(ctx, p, s.internalReadyz, p.spec.Timeout)
	if ctx.Err() == nil {
		s.mu.Lock()
		pathChanged := pathOf(result) != pathOf(s.path) || blamesEtcd(result) != blamesEtcd(s.path)
		s.setPath(began, result)
		s.mu.Unlock()
		if pathChanged {
			// Other verdicts may have changed with it, and this look may be a long one.
			s.changed()
		}
	}
	return result, pathOf(result) != policy.PathUnseen && !p.gate.Closed(pathOf(result))
}

// ask runs one of the probes that a look of p consists of.
func (s *Set) ask(ctx context.Context, p *probeState, asked probe.Probe, deadline time.Duration) (result probe.Result) {
	s.expect(p, time.Now().Add(deadline))
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	if err := loop.Guard(func() error { result = asked.Probe(ctx); return nil }); err != nil {
		return probe.Result{Reason: model.ReasonProbeCrashed, Message: err.Error()}
	}
	return result
}

func pathOf(readyz probe.Result) policy.Path {
	switch {
	case readyz.State == probe.Unknown:
		return policy.PathUnseen
	case readyz.State.Working():
		return policy.PathReady
	case readyz.Reason == model.ReasonNotReady:
		return policy.PathUnready
	}
	return policy.PathDown
}

// blind returns the result that stands for any probe of a cluster whose internal path gave the result path.
func blind(path probe.Result) probe.Result {
	if path.State == probe.Unknown {
		return probe.Result{Reason: path.Reason, Message: path.Message}
	}
	return probe.Result{
		Reason: model.ReasonInternalPathDown, Message: "cannot tell while the internal path is down: " + path.Message,
		Evidence: evidence.Evidence{PathDown: true, Faults: etcdFaults(path)},
	}
}

// setPath takes word on the internal path. When it fails the gated probes are Unknown at once,
// and when it returns they look again, with the silence in between excused.
func (s *Set) setPath(asked time.Time, result probe.Result) {
	if asked.Before(s.pathAsked) {
		return
	}
	before := pathOf(s.path)
	s.path, s.pathAsked = result, asked
	for _, p := range s.probes {
		switch closed := p.gate.Closed(pathOf(result)); {
		case p.gate.Closed(before) == closed:
		case p.gate.ProvesPath:
			p.loop.Wake()
			if p.latest.Reason == model.ReasonReadFailed {
				s.record(p, p.latest)
			}
		case !p.gate.Gated, s.keeps(p.latest):
		case closed:
			p.epoch++
			s.record(p, blind(result))
		default:
			s.excuse(p)
			p.loop.Wake()
		}
	}
}

func (s *Set) record(p *probeState, result probe.Result) {
	if p.gate.ProvesPath && result.Reason == model.ReasonReadFailed && p.gate.Closed(pathOf(s.path)) {
		next := result.Next
		result = blind(s.path)
		result.Next = next
	}
	v, before := &p.verdict, p.verdict.State
	switch {
	case p.streak.Observe(v.State, result.State):
		v.Result, v.Confirmed, v.Seen = result, time.Now(), true
	case v.State == probe.Unknown:
		// The reason for being Unknown no longer holds, and must not stay on show.
		v.Result = probe.Result{Reason: model.ReasonUnconfirmed, Message: "not confirmed yet: " + result.Message}
	}
	if p.latest = result; result.State == probe.Black {
		p.failure = result
	}
	if failures, is := p.streak.Intermittent(); is && v.State == probe.Up {
		v.Result = intermittent(v.Result, p.failure, failures)
	}
	if v.State != probe.Unknown {
		p.lastSeen = v.Reason
	}
	if v.State != before {
		v.Since = time.Now()
	}
	p.noteSpread()
	p.results.Count(result.State)
	p.history = append(p.history[max(0, len(p.history)-historyLength+1):], result.State)

	recovered := p.failed && result.State.Working()
	p.failed = result.State == probe.Black || p.failed && !recovered
	if recovered && p.spec.LeaseRenewal != nil {
		s.excuseControllers(func(string) bool { return true })
	}
	// Any other error of etcd's may be a single one, which must not restart the kubelets' threshold.
	if slices.ContainsFunc(result.Evidence.Faults, func(f evidence.Fault) bool { return f.Reason == model.ReasonEtcdFull }) {
		s.storageRefused()
	}
}

// excuse discounts a lease-age probe's silence so far, and withdraws a Black verdict that rested on it.
func (s *Set) excuse(p *probeState) {
	excuser, ok := p.Probe.(probe.Excuser)
	if !ok {
		return
	}
	excuser.Excuse(time.Now())
	p.epoch++
	p.loop.Wake()
	if p.verdict.State == probe.Black {
		s.record(p, probe.Result{Reason: model.ReasonAwaitingRenewal, Message: "giving it time to renew its Lease"})
	}
}

func (s *Set) excuseControllers(named func(probe string) bool) {
	isNamedLeader := func(p *probeState) bool { return p.spec.ControllerLease != nil && named(p.spec.Name) }
	for _, p := range s.probes {
		// A controller that could not lead could not work either.
		if isNamedLeader(p) || p.spec.PendingWork != nil && (named(p.spec.Name) || slices.ContainsFunc(s.probes, isNamedLeader)) {
			s.excuse(p)
		}
	}
}

// ExcuseControllers restarts the clock of the named controller probes, after what they watch was released or restarted.
func (s *Set) ExcuseControllers(probes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.excuseControllers(func(name string) bool { return slices.Contains(probes, name) })
}

// StorageRefused says that etcd takes no writes, which silences every kubelet although reads work.
func (s *Set) StorageRefused() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.storageRefused()
}

func (s *Set) storageRefused() {
	for _, p := range s.probes {
		if nodes, ok := p.Probe.(interface{ StorageRefused() }); ok {
			nodes.StorageRefused()
			s.excuse(p)
		}
	}
}

// Snapshot returns the verdicts as they are now, for reports and for the policy. The inputs are valid until the first
// verdict would go stale.
func (s *Set) Snapshot() (verdicts []verdict.Verdict, in policy.Inputs) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in.EtcdFails = blamesEtcd(s.path)
	for _, p := range s.probes {
		s.expire(p)
		for _, end := range []time.Time{p.staleAt(), p.outdatedAt} {
			if !end.IsZero() && (in.ValidUntil.IsZero() || end.Before(in.ValidUntil)) {
				in.ValidUntil = end
			}
		}
		v := policy.Verdict{
			Probe: p.spec, State: p.verdict.State, Message: p.verdict.Message,
			Margin: p.verdict.Evidence.Margin, SharedCause: p.verdict.Evidence.SharedCause, Doubt: p.verdict.Evidence.Doubt,
		}
		if p.latest.State == probe.Black {
			v.Failure = p.latest.Message
		}
		reported := p.verdict
		reported.Tolerated = s.tolerates(p)
		verdicts, in.Verdicts = append(verdicts, reported), append(in.Verdicts, v)
		in.EtcdFails = in.EtcdFails || blamesEtcd(p.verdict.Result) || blamesEtcd(p.latest)
	}
	return verdicts, in
}

func blamesEtcd(result probe.Result) bool { return len(etcdFaults(result)) > 0 }

func etcdFaults(result probe.Result) []evidence.Fault {
	return slices.DeleteFunc(slices.Clone(result.Evidence.Faults), func(f evidence.Fault) bool { return f.Subject.Kind != evidence.Etcd })
}

// Report returns the probes for the status, but for the default ones that have nothing to look at.
func (s *Set) Report() []report.Probe {
	s.mu.Lock()
	defer s.mu.Unlock()
	probes := make([]report.Probe, 0, len(s.probes))
	for _, p := range s.probes {
		s.expire(p)
		v := p.verdict
		if policy.HasNoSubject(*p.spec, v.Result) {
			continue
		}
		out := report.Probe{
			Name: v.Name, Kind: v.Kind, State: v.State, Reason: v.Reason, Message: v.Message, Since: v.Since,
			Culprits: v.Culprits, Warnings: v.Warnings, SilentSince: v.SilentSince, SilentFraction: v.SilentFraction,
			LastRun: p.lastRun, DurationSeconds: p.took.Seconds(), History: slices.Clone(p.history),
			Evidence: v.Evidence, Management: p.spec.In == config.InManagement, Results: p.results,
		}
		if v.State.Working() && p.latest.State == probe.Black {
			out.Warnings = append(slices.Clip(out.Warnings), fmt.Sprintf("failing, but not yet %d times in a row: %s", p.spec.FailureThreshold, p.latest.Message))
		}
		out.Evidence.Faults = policy.Graded(*p.spec, v.Evidence.Faults)
		if s.tolerates(p) {
			out = asDegraded(out)
		}
		probes = append(probes, out)
	}
	return probes
}
