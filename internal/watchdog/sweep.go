package watchdog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/history"
	"github.com/blackwatch-dev/blackwatch/internal/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/policy"
	"github.com/blackwatch-dev/blackwatch/internal/report"
	"github.com/blackwatch-dev/blackwatch/internal/targets"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// Orphans arise at a start, a reload or when a target goes, and each causes a search.
const orphanRecheck, orphanFollowUp = 30 * time.Minute, 15 * time.Second

// sweepScope is a config, and the targets that it has been found to have. It is zero until each entry has searched.
type sweepScope struct {
	config     *config.Config
	management *kube.Connection
	found      targets.Snapshot
}

// sweep undoes what a reload has dropped from the config, and reports the holds that nothing claims.
func (d *Daemon) sweep(_, ctx context.Context, scope sweepScope) (time.Duration, error) {
	if scope.config == nil {
		return orphanRecheck, nil
	}
	d.mu.Lock()
	departed, known := d.departed, d.orphans
	d.mu.Unlock()

	if scope.found.Complete {
		d.opts.History.Retain(time.Now(), watchedBy(scope.found.Targets))
	}
	claims := inventory.NewClaims(scope.found, d.opts.Host)
	if claims.Complete {
		for _, r := range d.currentRunners() {
			r.remedies.Claim(claims.Remedies(r.target), scope.config.Targets)
		}
	}
	var (
		unfinished []*runner
		orphans    []report.Orphan
		err        error
	)
	for _, r := range departed {
		if stuck, done := r.depart(ctx, claims); !done || ctx.Err() != nil {
			unfinished, orphans = append(unfinished, r), append(orphans, stuck...)
		}
	}
	d.mu.Lock()
	d.departed = append(unfinished, d.departed[len(departed):]...)
	d.mu.Unlock()

	if disposal, _ := policy.Sweep(policy.Item{Complete: claims.Complete}); disposal == policy.Report {
		var found []inventory.Orphan
		found, err = claims.Orphans(ctx, scope.config, scope.management)
		known = nil
		for _, o := range found {
			known = append(known, report.Orphan{
				Subject: o.Subject.String(), Since: o.Since,
				Message: "it is held, but no dependent in the config covers it; `blackwatch release` puts it back",
			})
		}
	}
	if ctx.Err() != nil {
		return 0, nil
	}
	orphans = append(orphans, known...)
	slices.SortStableFunc(orphans, func(a, b report.Orphan) int { return cmp.Compare(a.Subject, b.Subject) })
	d.setOrphans(slices.CompactFunc(orphans, func(a, b report.Orphan) bool { return a.Subject == b.Subject }))
	if err != nil || len(unfinished) > 0 || len(orphans) > 0 {
		return orphanFollowUp, nil
	}
	return orphanRecheck, nil
}

// watchedBy reports whether any of the targets has a probe or dependent that an open incident waits for.
func watchedBy(all []*targets.Target) func(target string, kind history.Kind, name string) bool {
	byName := map[string]*targets.Target{}
	for _, t := range all {
		byName[t.Name] = t
	}
	return func(target string, kind history.Kind, name string) bool {
		t := byName[target]
		switch {
		case t == nil:
			return false
		case kind == history.Probe:
			return t.Lifecycle().Phase != policy.Stopped && slices.ContainsFunc(t.Spec.Probes, func(p config.Probe) bool { return p.Name == name })
		}
		return slices.ContainsFunc(t.Spec.Dependents, func(d config.Dependent) bool { return d.Name == name && d.Restart == nil })
	}
}

// depart undoes what a runner that a reload stopped had changed and the new config does not claim.
// It returns what may be left of that, and whether there is nothing to come back for.
func (r *runner) depart(ctx context.Context, claims inventory.Claims) (stuck []report.Orphan, done bool) {
	done = true
	// dispose returns why the item is not put back.
	dispose := func(item policy.Item, undo func() error) error {
		item.Departed, item.DryRun, item.Phase, item.Leading = true, r.daemon.opts.DryRun, r.phase, r.daemon.election.Load().Leading()
		switch disposal, why := policy.Sweep(item); disposal {
		case policy.Undo:
			return undo()
		case policy.Postpone:
			done = done && item.Complete
			return errors.New(why)
		default:
			return nil
		}
	}
	report := func(subject string, err error) {
		stuck = append(stuck, report.Orphan{Subject: subject, Message: fmt.Sprintf("it has left the config, but is not put back yet: %v", err)})
	}

	for _, d := range inventory.InReleaseOrder(r.target, r.daemon.opts.Host) {
		tried := false
		// No discovered target can claim a subject on the host.
		item := policy.Item{Claimed: claims.Covers(ctx, d), Complete: claims.Complete || d.OnHost != nil, NeedsLeader: d.Conn != nil}
		err := dispose(item, func() error {
			tried = true
			if err := r.target.MayWake(ctx); err != nil {
				return err
			}
			wasHeld, err := scaler.Release(ctx, d.Holdable, nil)
			if err == nil && wasHeld {
				r.tell(d, scaler.ActionRelease, fmt.Sprintf("released %s because it has left the config", d.Holdable), nil, false)
			}
			return err
		})
		// A standby does not know what the leader has held.
		if err != nil && !errors.Is(err, policy.ErrHandedBack) && (r.scaler.MayBeHeld(d.Name) || !tried && item.Complete && mayBeHeld(ctx, d)) {
			report(d.Subject(), err)
		}
	}
	if err := dispose(policy.Item{Complete: claims.Complete}, func() error { return r.remedies.Leave(ctx, claims.Remedies(r.target)) }); err != nil && claims.Complete {
		report("marks and bypasses of "+r.target.Name, err)
	}
	return stuck, done && len(stuck) == 0
}

// mayBeHeld reports whether the subject carries a record of ours, or cannot be read.
func mayBeHeld(ctx context.Context, d inventory.Dependent) bool {
	recorded, err := scaler.Inspect(ctx, d.Holdable)
	return recorded || err != nil
}

func (d *Daemon) setOrphans(orphans []report.Orphan) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, o := range orphans {
		if !slices.ContainsFunc(d.orphans, func(known report.Orphan) bool { return known.Subject == o.Subject }) {
			d.opts.Log.WithField("subject", o.Subject).Warn(o.Message)
		}
	}
	d.orphans = orphans
}
