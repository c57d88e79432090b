package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/internal/show/history"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// Orphans arise at a start, a reload or when a target goes, and each causes a search.
const orphanRecheck, orphanFollowUp = 30 * time.Minute, 15 * time.Second

// everyKindDelay keeps the search of every kind out of the way of a daemon that starts in mid-outage.
const everyKindDelay = 5 * time.Second

// sweepScope is a config, and the targets that it has been found to have. It is zero until each entry has searched.
type sweepScope struct {
	config  *config.Config
	orphans *inventory.OrphanSearch
	began   time.Time
	found   targets.Snapshot
}

// sweep undoes what a reload has dropped from the config. It reports the other holds that nothing claims, until their limit.
func (d *Daemon) sweep(_, ctx context.Context, scope sweepScope) (time.Duration, error) {
	if scope.config == nil {
		return orphanRecheck, nil
	}
	d.mu.Lock()
	departed := d.departed
	d.mu.Unlock()

	if scope.found.Complete {
		d.opts.History.Retain(time.Now(), watchedBy(scope.found.Targets))
	}
	claims := inventory.NewClaims(scope.found, d.opts.Host)
	if claims.Complete {
		for _, r := range d.currentRunners() {
			if r.remedies.SearchesLeftovers() {
				r.remedies.Claim(claims.Remedies(r.target), scope.config.Targets)
			}
		}
	}
	var (
		unfinished []*runner
		orphans    []report.Orphan
	)
	for _, r := range departed {
		if stuck, done := r.depart(ctx, claims); !done || ctx.Err() != nil {
			unfinished, orphans = append(unfinished, r), append(orphans, stuck...)
		}
	}
	d.mu.Lock()
	d.departed = append(unfinished, d.departed[len(departed):]...)
	d.mu.Unlock()

	pause, unclaimed := d.searchForOrphans(ctx, scope, claims)
	if ctx.Err() != nil {
		return 0, nil
	}
	d.setOrphans(append(orphans, unclaimed...))
	if len(unfinished) > 0 {
		pause = min(pause, orphanFollowUp)
	}
	return pause, nil
}

// searchForOrphans returns when to search again, and the orphans that it has not ended.
func (d *Daemon) searchForOrphans(ctx context.Context, scope sweepScope, claims inventory.Claims) (pause time.Duration, _ []report.Orphan) {
	began, everyKindAt := time.Now(), scope.began.Add(everyKindDelay)

	// The host goes first, since a cluster in trouble can take minutes.
	onHost, hostErr := claims.OrphansOnHost(ctx)
	orphans := d.endOrReport(ctx, onHost)

	// Until all targets are known, one of them may claim what we find in a cluster. The last search stands till then.
	var (
		inClusters inventory.Orphans
		clusterErr error
	)
	if claims.Complete {
		everyKind := !began.Before(everyKindAt)
		inClusters, clusterErr = scope.orphans.Run(ctx, claims, everyKind)
		d.orphansInClusters = d.endOrReport(ctx, inClusters.Records)
	}
	orphans = append(orphans, d.orphansInClusters...)

	unsettled := len(orphans) > 0 || hostErr != nil || clusterErr != nil
	deadlines := []time.Time{everyKindAt}
	for _, record := range slices.Concat(onHost, inClusters.Records) {
		deadlines = append(deadlines, policy.OrphanEnd(record.Facts.Hold))
	}
	return pauseAfterSearch(began, time.Now(), unsettled, deadlines), orphans
}

// pauseAfterSearch is short while something is unsettled, and ends at the first deadline that the search came too early for.
func pauseAfterSearch(began, now time.Time, unsettled bool, deadlines []time.Time) time.Duration {
	pause := orphanRecheck
	if unsettled {
		took := now.Sub(began)
		pause = min(pause, max(orphanFollowUp, 2*took)) // a long search leaves the apiserver some peace
	}
	for _, deadline := range deadlines {
		if deadline.After(began) {
			pause = min(pause, deadline.Sub(now))
		}
	}
	return pause
}

// endOrReport releases the orphans that are past their limit, and returns the rest.
func (d *Daemon) endOrReport(ctx context.Context, records []inventory.Record) []report.Orphan {
	orphans := make([]report.Orphan, len(records))
	loop.Each(records, parallelReleases, func(i int, record inventory.Record) {
		orphan := describeOrphan(record)
		pastItsLimit := record.Held() && policy.Reached(policy.OrphanEnd(record.Facts.Hold), time.Now())
		item := policy.Item{Complete: true, PastItsLimit: pastItsLimit, DryRun: d.opts.DryRun, Phase: record.Life.Phase, ShootIsGone: record.ShootIsGone}
		if disposal, _ := policy.Sweep(item); disposal != policy.Undo {
			orphans[i] = orphan
		} else if wasHeld, err := scaler.Release(ctx, record.Subject, nil); err != nil {
			orphan.Message = fmt.Sprintf("it has left the config and is past its maxHold, but is not put back yet: %v", err)
			orphans[i] = orphan
		} else if wasHeld {
			d.opts.Log.WithFields(logrus.Fields{"subject": orphan.Subject, "action": scaler.ActionRelease, "outcome": string(model.Done)}).
				Warn("released it, since no dependent in the config covers it and it has been held for its maxHold")
		}
	})
	return slices.DeleteFunc(orphans, func(o report.Orphan) bool { return o.Subject == "" })
}

func describeOrphan(record inventory.Record) report.Orphan {
	orphan := report.Orphan{
		Subject: record.Subject.String(),
		Message: "it is held, but no dependent in the config covers it; `blackwatch release` puts it back",
	}
	if hold := record.Facts.Hold; hold != nil {
		orphan.Since = hold.Since
		if limit := policy.RecordedEnd(*hold); !limit.IsZero() && !record.ShootIsGone {
			orphan.Message += ", and so does its maxHold at " + limit.UTC().Format(time.RFC3339)
		}
	}
	if record.Facts.Unsealed {
		orphan.Message = "it has the record of a hold, but " + notBelieved(record)
	} else if record.Facts.Doubt != "" {
		orphan.Message = "it has the record of a hold that no dependent in the config covers, but " + notBelieved(record)
	}
	return orphan
}

// notBelieved says what a person can do about a record that has a Doubt.
func notBelieved(record inventory.Record) string {
	advice := "; if the hold is real, put it back by hand"
	if !record.Facts.Unsealed {
		advice += ", or with a config that names it"
	}
	return record.Facts.Doubt + advice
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
		case kind == history.Hosts:
			return t.Spec.Discover == nil
		case kind == history.KeptNodes:
			return t.Lifecycle().Phase != policy.Stopped && t.Spec.NodeKeepAlive != nil
		}
		return slices.ContainsFunc(t.Spec.Dependents, func(d config.Dependent) bool { return d.Name == name && d.Restart == nil })
	}
}

// setOrphans keeps the first word on each subject, and logs those that are new.
func (d *Daemon) setOrphans(orphans []report.Orphan) {
	slices.SortStableFunc(orphans, func(a, b report.Orphan) int { return cmp.Compare(a.Subject, b.Subject) })
	orphans = slices.CompactFunc(orphans, func(a, b report.Orphan) bool { return a.Subject == b.Subject })
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, o := range orphans {
		if _, known := slices.BinarySearchFunc(d.orphans, o.Subject, func(k report.Orphan, subject string) int { return cmp.Compare(k.Subject, subject) }); !known {
			d.opts.Log.WithField("subject", o.Subject).Warn(o.Message)
		}
	}
	d.orphans = orphans
}
