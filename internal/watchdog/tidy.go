package watchdog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/report"
	"github.com/blackwatch-dev/blackwatch/internal/verdict"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

const (
	// Orphans arise at a start, a reload or when a target goes, and each causes a search.
	orphanRecheck, orphanFollowUp = 30 * time.Minute, 15 * time.Second
)

// tidyUp releases what a reload has dropped from the config, and reports the holds that nothing covers.
func (d *Daemon) tidyUp(ctx context.Context) {
	for pause := orphanRecheck; ctx.Err() == nil; {
		d.tidy.wait(ctx, pause)
		pause = d.tidyOnce(ctx)
	}
}

func (d *Daemon) tidyOnce(ctx context.Context) (pause time.Duration) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d.mu.Lock()
	searched, settled, runners, departed := d.searched, d.settled, d.runners, d.departed
	search := orphanSearch{config: d.config, host: d.opts.Host, management: d.management, covered: coverage{}}
	d.stopTidying = cancel
	d.mu.Unlock()

	if !searched {
		return orphanRecheck
	}

	specs := map[string]config.Target{}
	for t, r := range runners {
		search.targets, specs[t.Name] = append(search.targets, t), t.Spec
		search.covered.add(r.dependents)
	}
	var (
		unfinished []*runner
		orphans    []report.Orphan
	)
	for _, r := range departed {
		// While a search for targets fails, every hold that it would find looks uncovered.
		if !settled && r.target.Spec.Discover != nil {
			unfinished = append(unfinished, r)
		} else if stuck := r.depart(ctx, search.covered, specs[r.target.Name]); len(stuck) > 0 || ctx.Err() != nil {
			unfinished, orphans = append(unfinished, r), append(orphans, stuck...)
		}
	}
	d.mu.Lock()
	d.departed = append(unfinished, d.departed[len(departed):]...)
	known := d.orphans
	d.mu.Unlock()

	pause = orphanRecheck
	if settled && ctx.Err() == nil {
		known, pause = d.findOrphans(ctx, search)
	}
	for _, o := range known {
		if !slices.ContainsFunc(orphans, func(stuck report.Orphan) bool { return stuck.Subject == o.Subject }) {
			orphans = append(orphans, o)
		}
	}
	if ctx.Err() == nil {
		d.setOrphans(orphans)
	}
	if len(unfinished) > 0 {
		return orphanFollowUp
	}
	return pause
}

// depart releases a stopped runner's holds that the new config does not cover, and returns those it could not.
func (r *runner) depart(ctx context.Context, covered coverage, next config.Target) (stuck []report.Orphan) {
	if r.daemon.opts.DryRun || r.phase != verdict.Active {
		return nil
	}
	failed := func(subject string, err error) {
		stuck = append(stuck, report.Orphan{Subject: subject, Message: fmt.Sprintf("it has left the config, but is not put back yet: %v", err)})
	}
	for _, d := range inReleaseOrder(dependentsOf(r.target, r.daemon.opts.Host)) {
		if covered.covers(d) {
			continue
		}
		// The leader may have another config, or we may be the leader again soon.
		if standby := r.daemon.standby(); d.conn != nil && standby != "" {
			if d.mayBeHeld(ctx) {
				failed(d.subject(), errors.New(standby))
			}
			continue
		}
		err := mayWake(ctx, r.target)
		wasHeld := false
		if err == nil {
			wasHeld, err = scaler.Release(ctx, d.holdable, nil)
		}
		switch {
		case err == nil && wasHeld:
			r.tell(d, "release", fmt.Sprintf("released %s because it has left the config", d.holdable), nil, false)
		case err == nil || errors.Is(err, errHandedBack):
		case r.scaler.MayBeHeld(d.Name):
			failed(d.subject(), err)
		}
	}
	if err := r.remedies.Leave(ctx, next); err != nil {
		failed("marks and bypasses of "+r.target.Name, err)
	}
	return stuck
}

func (d *Daemon) findOrphans(ctx context.Context, search orphanSearch) (orphans []report.Orphan, pause time.Duration) {
	found, err := search.run(ctx)
	for _, o := range found {
		orphans = append(orphans, report.Orphan{
			Subject: o.subject.String(), Since: o.hold.Since,
			Message: "it is held, but no dependent in the config covers it; `blackwatch release` puts it back",
		})
	}
	slices.SortFunc(orphans, func(a, b report.Orphan) int { return cmp.Compare(a.Subject, b.Subject) })
	if err != nil || len(orphans) > 0 {
		return orphans, orphanFollowUp
	}
	return nil, orphanRecheck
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
