package diagnose

import (
	"context"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// firstSampleDelay is how long our own renewal gets to name a cause before we look for one.
const firstSampleDelay = time.Second

// Renewals adds to a leaseRenewal probe what becomes of the renewals of others, and why: it samples their Leases and
// the apiserver's counters. If those raise a question, it goes on for up to 15 s.
func Renewals(own probe.Probe, sampler *Sampler, opts Options) probe.Probe {
	return &renewals{own: own, dryRun: opts.DryRun, searcher: searcher{Sampler: sampler, oneLook: opts.OneLook}}
}

// Options say how the wrapped probe is run.
type Options struct {
	// DryRun is set if its renewal stores nothing, and OneLook if there will be no second look.
	DryRun, OneLook bool
}

type renewals struct {
	searcher
	own    probe.Probe
	dryRun bool
}

func (p *renewals) Probe(ctx context.Context) probe.Result {
	own := &ownRenewal{dryRun: p.dryRun, done: make(chan struct{})}
	var running loop.Group
	start(ctx, &running, p.own, func(result probe.Result) { own.result = result; close(own.done) })
	began := time.Now()
	p.askAhead(ctx)
	own.await(ctx, firstSampleDelay-time.Since(began))

	var found policy.Explanation
	if !own.outcome().Decisive {
		found = p.search(ctx, own, nil)
	}
	_ = running.Wait()
	if own.outcome().Decisive {
		found = policy.Explanation{}
		p.memory.ForgetCounters() // what was counted meanwhile has its cause
	}
	return p.report(ctx, diagnosis.AmendRenewal(own.result, found), found.Faults)
}

// ownRenewal is the wrapped probe's look, which runs beside the search. The zero value is for a search that has none.
type ownRenewal struct {
	dryRun bool
	// done is closed once result is set.
	done   chan struct{}
	result probe.Result
}

func (o *ownRenewal) pending() bool {
	select {
	case <-o.done:
		return false
	default:
		return o.done != nil
	}
}

// await waits for it to end, but no longer than d.
func (o *ownRenewal) await(ctx context.Context, d time.Duration) {
	select {
	case <-o.done:
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// pause waits for d. If the renewal ends meanwhile, so does the pause, since its verdict may be urgent.
func (o *ownRenewal) pause(ctx context.Context, d time.Duration) {
	if o.pending() {
		o.await(ctx, d)
	} else {
		loop.Sleep(ctx, d)
	}
}

func (o *ownRenewal) outcome() policy.OwnRenewal {
	if o.pending() {
		return policy.OwnRenewal{Pending: true}
	}
	result := o.result
	namesCause := len(result.Culprits) > 0 || faultOf(result, evidence.Etcd) != nil
	cannotAsk := result.Reason == model.ReasonUnauthorized || result.Reason == model.ReasonCredentialUnusable
	return policy.OwnRenewal{
		Stored:   result.State == probe.Up && !o.dryRun,
		Failed:   result.State == probe.Black,
		Decisive: namesCause || cannotAsk,
		Faulty:   len(result.Evidence.Faults) > 0,
		Denial:   faultOf(result, evidence.Policy),
	}
}

// faultOf returns the first fault whose subject is of this kind, or nil.
func faultOf(result probe.Result, kind evidence.Kind) *evidence.Fault {
	if i := slices.IndexFunc(result.Evidence.Faults, func(f evidence.Fault) bool { return f.Subject.Kind == kind }); i >= 0 {
		return &result.Evidence.Faults[i]
	}
	return nil
}
