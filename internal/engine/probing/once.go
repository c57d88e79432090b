package probing

import (
	"context"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/observe/diagnose"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// A Round runs one probe once.
type Round struct {
	Probe string
	Run   func(context.Context)
}

// Rounds returns one for each probe. They are meant to run side by side.
func (s *Set) Rounds() (rounds []Round) {
	hurryRenewals(s.probes)
	for _, p := range s.probes {
		rounds = append(rounds, Round{p.spec.Name, func(ctx context.Context) { s.round(ctx, p) }})
	}
	return rounds
}

// hurryRenewals stops a renewal from sitting through one hanging webhook after another. It waits that long only to
// learn a name, so once it is over budget and the webhooks probe has named the culprits, it has nothing more to add.
func hurryRenewals(probes []*probeState) {
	named := make(loop.Signal)
	nameOnce := sync.OnceFunc(func() { close(named) })
	for _, p := range probes {
		switch inner := p.Probe; {
		case p.spec.Webhooks != nil && len(p.spec.Webhooks.Names) == 0:
			p.Probe = diagnose.Func(func(ctx context.Context) probe.Result {
				result := inner.Probe(ctx)
				if len(result.Culprits) > 0 {
					nameOnce()
				}
				return result
			})
		case p.spec.LeaseRenewal != nil:
			p.Probe = diagnose.Func(func(ctx context.Context) probe.Result {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				defer loop.Stop(loop.Start(ctx, func(ctx context.Context) {
					loop.Sleep(ctx, p.spec.LeaseRenewal.Budget)
					named.Wait(ctx, webhookDeadline)
					// One that is about to name the same webhook gets to do so.
					loop.Sleep(ctx, time.Second)
					cancel()
				}))
				return inner.Probe(ctx)
			})
		}
	}
}
