package remedy

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// dryRunTimeout outwaits the apiserver, which gives up on a request's webhooks after 34 s.
const dryRunTimeout = 45 * time.Second

// openOutage returns one of the webhook's open outages, one in doubt if there is any.
func (b *bypass) openOutage(webhook string) (found policy.WebhookOutage, open bool) {
	for at, o := range b.outages {
		if at.webhook == webhook && o.Open() && !found.Doubt {
			found, open = *o, true
		}
	}
	return found, open
}

// examine asks the webhooks that may have recovered, and reports whether any answer calls for another round.
func (b *bypass) examine(ctx context.Context, r *round) (news bool) {
	// A hanging webhook must not keep a bypass beyond its time.
	for at, o := range b.outages {
		if due := b.situation(at, r).Removal(o.Last, *o); o.Last.Entry && due.After(time.Now()) {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, due)
			defer cancel()
		}
	}
	var (
		asking  loop.Group
		changed atomic.Bool
	)
	for name, answers := range b.streaks {
		o, _ := b.openOutage(name)
		switch {
		case !o.MayBeOver(policy.WitnessOf(r.verdicts, name)):
			*answers = policy.AnswerStreak{}
		case time.Since(answers.LastTried) >= b.interval/2:
			asking.Go(func() error {
				before := answers.AnsweringSince()
				ok, needed := b.answers(ctx, name, o.Last.Witness, r.verdicts)
				answers.Add(ok, needed, time.Now())
				if !answers.AnsweringSince().Equal(before) {
					changed.Store(true)
				}
				return nil
			})
		}
	}
	for _, shared := range b.namesakes {
		if time.Since(shared.Surveyed) >= b.interval/2 {
			asking.Go(func() error {
				if shared.survey(ctx) {
					changed.Store(true)
				}
				return nil
			})
		}
	}
	_ = asking.Wait()
	for at, o := range b.outages {
		if answers := b.streaks[at.webhook]; ctx.Err() == nil && answers != nil && o.SettleDoubt(answers) {
			changed.Store(true)
		}
	}
	return changed.Load()
}

// answers sends a dry run of its own through the webhook. No verdict can stand in for that: under a bypass the
// controllers are well again and our own Lease may be exempt, and the webhooks probe may not have run since.
func (b *bypass) answers(ctx context.Context, webhook, witness string, verdicts []verdict.Verdict) (ok bool, needed int) {
	for _, p := range policy.ProbesThrough(b.Spec.Probes, webhook, witness) {
		if verdict.Named(verdicts, p.Name).State == probe.Unknown {
			continue
		}
		result := b.dryRun(ctx, p, webhook)
		if slices.Contains(result.Culprits, webhook) {
			return false, 0
		}
		if result.State == probe.Up {
			ok, needed = true, max(needed, p.SuccessThreshold)
		}
	}
	return ok, needed
}

func (b *bypass) dryRun(ctx context.Context, p config.Probe, webhook string) probe.Result {
	ctx, cancel := context.WithTimeout(ctx, dryRunTimeout)
	defer cancel()
	if p.Webhooks != nil {
		return probe.Webhooks(b.Cluster, config.WebhooksProbe{Names: []string{webhook}}, probe.WebhookOptions{ReadTimeout: p.Timeout}).Probe(ctx)
	}
	opts := probe.RenewalOptions{Lease: cmp.Or(b.RenewalLease, "blackwatch"), DryRun: true, ReadTimeout: p.Timeout}
	return probe.LeaseRenewal(b.Cluster, *p.LeaseRenewal, opts).Probe(ctx)
}
