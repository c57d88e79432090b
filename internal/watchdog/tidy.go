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
	departureRetry                = 2 * time.Second
)

// tidyUp releases what a reload has dropped from the config, and reports the holds that nothing covers.
func (d *Daemon) tidyUp(ctx context.Context) {
	for pause := orphanRecheck; ; {
		if d.tidy.wait(ctx, pause); ctx.Err() != nil {
			return
		}
		d.mu.Lock()
		settled, runners, departed := d.settled, d.runners, d.departed
		search := orphanSearch{config: d.config, host: d.opts.Host, management: d.management, covered: coverage{}}
		d.mu.Unlock()
		// While some targets are unknown, every hold of theirs would look uncovered.
		if !settled {
			continue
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
			if stuck := r.depart(ctx, search.covered, specs[r.target.Name]); len(stuck) > 0 {
				unfinished, orphans = append(unfinished, r), append(orphans, stuck...)
			}
		}
		d.mu.Lock()
		d.departed = append(unfinished, d.departed[len(departed):]...)
		d.mu.Unlock()

		pause = departureRetry
		if len(unfinished) == 0 {
			orphans, pause = d.findOrphans(ctx, search)
		}
		d.setOrphans(orphans)
	}
}

// depart releases a stopped runner's holds that the new config does not cover, and returns those it could not.
func (r *runner) depart(ctx context.Context, covered coverage, next config.Target) (stuck []report.Orphan) {
	if r.daemon.opts.DryRun || r.phase != verdict.Active {
		return nil
	}
	failed := func(subject string, err error) {
		stuck = append(stuck, report.Orphan{Subject: subject, Message: fmt.Sprintf("it has left the config, and undoing our changes fails: %v", err)})
	}
	for _, d := range inReleaseOrder(dependentsOf(r.target, r.daemon.opts.Host)) {
		if covered.covers(d) || d.conn != nil && r.daemon.standby() != "" {
			continue
		}
		err := mayWake(ctx, r.target)
		wasHeld := false
		if err == nil {
			wasHeld, err = scaler.Release(ctx, d.holdable, nil)
		}
		state := r.scaler.Status(d.Name)
		switch {
		case err == nil && wasHeld:
			r.tell(d, "release", fmt.Sprintf("released %s because it has left the config", d.holdable), nil, false)
		case err == nil || errors.Is(err, errHandedBack):
		case state.State == scaler.Held || state.State == scaler.Holding || !state.HeldSince.IsZero():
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
