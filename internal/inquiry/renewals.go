package inquiry

import (
	"context"
	"errors"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/blackwatch-dev/blackwatch/internal/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/expiry"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// The metrics run to megabytes. While nothing is amiss they are read this seldom, by whichever comes first.
	quietLooks, quietTime = 6, time.Minute
	// headStart is how long our own renewal gets to name a cause before we look for one.
	headStart = time.Second
	// glance outlasts the second after which a throttled client comes back.
	glance    = 1100 * time.Millisecond
	rollEvery = 500 * time.Millisecond
	// memory is how long stalls that recur, and expired certificates, are taken to go on after the last sighting.
	memory = 2 * time.Minute
	// comeback is how long a single stall explains a leader's silence: it exits, and must wait out its old Lease.
	comeback = 30 * time.Second
)

// Renewals adds to a leaseRenewal probe what becomes of the renewals of others, and why: it reads their Leases and
// the apiserver's metrics. If those raise a question, it watches for up to 15 s.
func Renewals(own probe.Probe, conn *kube.Connection, opts Options) probe.Probe {
	return &renewals{own: own, conn: conn, Options: opts}
}

// Options say how the wrapped probe is run.
type Options struct {
	// Timeout bounds each read.
	Timeout time.Duration
	// DryRun is set if its renewal stores nothing, and OneLook if there will be no second look.
	DryRun, OneLook bool
}

type renewals struct {
	Options
	own  probe.Probe
	conn *kube.Connection
	// addOn is the Lease of a silent controller that Kubernetes does not ship. It stands in for the leaders.
	addOn *coordinationv1.Lease

	// What the last thorough look left behind.
	counted  *counters
	overdue  [groups]int
	troubled bool
	denied   bool
	looked   time.Time
	skipped  int
	warnings []string

	stalls, expiries sightings
}

// sightings are the starts of the last two spells of a fault that comes and goes, and the end of the last.
type sightings struct {
	previous, began, last time.Time
	going                 bool
}

func (s *sightings) note(seen bool, now time.Time) {
	if seen && !s.going {
		s.previous, s.began = s.began, now
	}
	if s.going = seen; seen {
		s.last = now
	}
}

func (s *sightings) recent(now time.Time) bool { return now.Sub(s.last) < memory }

func (s *sightings) recurring(now time.Time) bool {
	return s.recent(now) && s.began.Sub(s.previous) < memory
}

// ownRenewal is the wrapped probe's look, which runs beside ours.
type ownRenewal struct {
	result probe.Result
	done   chan struct{}
}

// endsWithin waits no longer than d.
func (o *ownRenewal) endsWithin(d time.Duration) bool {
	select {
	case <-o.done:
		return true
	default:
	}
	select {
	case <-o.done:
		return true
	case <-time.After(d):
		return false
	}
}

// saysAll reports whether the look has ended with a cause, or has shown that we cannot ask anything.
func (o *ownRenewal) saysAll() bool {
	return o.endsWithin(0) && (len(o.result.Culprits) > 0 || slices.ContainsFunc(o.result.Evidence.Faults, isEtcd) ||
		o.result.Reason == probe.ReasonUnauthorized || o.result.Reason == probe.ReasonCredentialUnusable)
}

func isEtcd(f evidence.Fault) bool { return f.Subject.Kind == evidence.Etcd }

func (p *renewals) Probe(ctx context.Context) probe.Result {
	result, _ := p.look(ctx)
	return result
}

func (p *renewals) look(ctx context.Context) (_ probe.Result, w watch) {
	own := &ownRenewal{done: make(chan struct{})}
	var running loop.Group
	start(ctx, &running, p.own, func(result probe.Result) { own.result = result; close(own.done) })
	began := time.Now()
	p.askAhead(ctx)
	own.endsWithin(headStart - time.Since(began))

	var found verdict
	if !own.saysAll() {
		var thorough bool
		if w, thorough = p.watch(ctx, own); thorough {
			found = p.conclude(w)
		}
	}
	_ = running.Wait()
	if own.saysAll() {
		found, p.counted = verdict{}, nil // what was counted meanwhile has its cause
	}
	result := found.amend(own.result)
	for i := range result.Evidence.Faults {
		p.offerRepair(ctx, &result.Evidence.Faults[i])
	}
	result.Warnings = append(result.Warnings, p.warnings...)
	if now := time.Now(); p.expiries.recent(now) {
		result.Evidence.Certificates = []evidence.Certificate{{Role: expiry.OtherClient, Name: "another client's certificate", NotAfter: p.expiries.began}}
	}
	return result, w
}

// askAhead asks for all permissions side by side, since a distant apiserver makes each round trip count.
func (p *renewals) askAhead(ctx context.Context) {
	// A webhook that hangs must not hold up our own renewal's verdict.
	ctx, cancel := context.WithTimeout(ctx, headStart)
	defer cancel()
	needs := []kube.Access{readMetrics}
	for _, source := range leaseSources {
		needs = append(needs, source.toRead(), onLeases("update", source.namespace, source.name))
	}
	loop.Each(needs, loop.Unlimited, func(_ int, need kube.Access) { may(ctx, p.conn, need) })
}

var readMetrics = kube.Access{Verb: "get", URL: "/metrics"}

func onLeases(verb, namespace, name string) kube.Access {
	return kube.Access{Verb: verb, Resource: kube.Leases, Namespace: namespace, Name: name}
}

// watch looks until no question is open. It is not thorough if one glance at the Leases shows nothing new.
func (p *renewals) watch(ctx context.Context, own *ownRenewal) (w watch, thorough bool) {
	began := time.Now()
	first, stalled, err := p.callRoll(ctx)
	w = watch{first: first, last: first, stalled: stalled, unread: err, oneLook: p.OneLook, ofAddOn: p.addOn != nil, deniedLately: p.denied}
	if own.endsWithin(0) && own.result.State != probe.Black && len(own.result.Evidence.Faults) == 0 && stalled == 0 && !p.due(first) {
		p.skipped++
		return w, false
	}
	var trying loop.Group
	for g, h := range first {
		// Of the apiservers' Leases we need to know only if there are no others, or all are silent.
		if group(g) != apiservers || h.silent() || first[leaders].count == 0 {
			trying.Go(func() error { w.trials[g] = tryRenewal(ctx, p.conn, h.oldest, admissionPatience); return nil })
		}
	}
	w.total, w.uncounted = p.count(ctx)
	w.recent = w.total.since(p.counted)
	_ = trying.Wait()

	counted, from, nextCount := w.total, time.Now(), glance
	for {
		ended := own.endsWithin(0)
		if ended {
			w.takeOwn(own.result, p.DryRun)
		}
		w.lasted = time.Since(from)
		over := ended && (w.unread != nil || !w.open()) || own.saysAll() || ctx.Err() != nil
		if w.total != nil && (w.lasted >= nextCount || over && time.Since(began) > slowestSeen && w.stalled == 0) {
			if again, lost := p.count(ctx); again != nil {
				counted, w.during = again, again.since(w.total)
			} else {
				w.uncounted = w.uncounted || lost
			}
			nextCount = w.lasted + min(w.lasted, 2*glance)
			over = over || ended && !w.open()
		}
		if over {
			break
		}
		if ended {
			loop.Sleep(ctx, rollEvery)
		} else {
			own.endsWithin(headStart)
		}
		var last roll
		if last, stalled, w.unread = p.callRoll(ctx); w.unread == nil {
			w.last = last
		}
		w.stalled = max(w.stalled, stalled)
	}
	p.counted, p.looked, p.skipped = counted, time.Now(), 0
	for g, h := range w.last {
		p.overdue[g] = h.overdue
	}
	return w, true
}

// slowestSeen is how long a watch must last for the metrics to have counted a slow request that began with it.
const slowestSeen = 4 * time.Second

func (p *renewals) due(r roll) bool {
	for g, h := range r {
		if h.overdue > p.overdue[g] {
			return true
		}
	}
	return p.OneLook || p.troubled || p.skipped+1 >= quietLooks || time.Since(p.looked) >= quietTime
}

// count returns nil if the metrics cannot be had, and reports whether that is for another reason than a missing grant.
func (p *renewals) count(ctx context.Context) (_ *counters, lost bool) {
	if !may(ctx, p.conn, readMetrics) {
		return nil, false
	}
	ctx, cancel := context.WithTimeout(kube.Urgent(ctx), p.Timeout)
	defer cancel()
	c := newCounters()
	if err := p.conn.Metrics(ctx, selectors(), c.add); err != nil {
		return nil, kube.Transient(err) || errors.Is(err, kube.ErrReplyTooLarge)
	}
	return c, false
}

// conclude judges a watch, and remembers what comes and goes.
func (p *renewals) conclude(w watch) verdict {
	now := time.Now()
	p.stalls.note(w.sawStall(), now)
	p.expiries.note(w.sawExpired(), now)
	w.stalledLately = p.stalls.recurring(now) || w.last[leaders].overdue > 0 && now.Sub(p.stalls.last) < comeback
	w.expiredLately = p.expiries.recent(now)
	found := w.judge()
	p.warnings = found.warnings
	p.denied = slices.ContainsFunc(found.faults, func(f evidence.Fault) bool { return f.Reason == probe.ReasonRenewalDenied })
	p.troubled = len(found.faults) > 0 || kube.Transient(w.unread) || w.recent == nil && w.suspectsStalls()
	return found
}
