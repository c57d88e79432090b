package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/act/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// depart undoes what a runner that a reload stopped had changed and the new config does not claim.
// It returns what may be left of that, and whether there is nothing to come back for.
func (r *runner) depart(ctx context.Context, claims inventory.Claims) (stuck []report.Orphan, done bool) {
	for _, d := range inventory.InReleaseOrder(r.target, r.daemon.opts.Host) {
		if err := r.disposeOfHold(ctx, claims, d); err != nil {
			stuck = append(stuck, notPutBack(d.Subject(), err))
		}
	}

	remedies, _ := policy.Sweep(r.departedItem(claims))
	if remedies == policy.Undo {
		if err := r.remedies.Leave(ctx, claims.Remedies(r.target)); err != nil {
			stuck = append(stuck, notPutBack("the taints, marks and bypasses of "+r.target.Name, err))
		}
	}
	return stuck, len(stuck) == 0 && remedies != policy.Postpone
}

// departedItem has what is true of all that a departed runner has changed.
func (r *runner) departedItem(claims inventory.Claims) policy.Item {
	return policy.Item{
		Departed: true, Complete: claims.Complete, Phase: r.phase,
		DryRun: r.daemon.opts.DryRun, Leading: r.daemon.election.Load().Leading(),
	}
}

// disposeOfHold releases a dependent if that is due. An error says why it may still be held, with no config to cover it.
func (r *runner) disposeOfHold(ctx context.Context, claims inventory.Claims, d inventory.Dependent) error {
	coverage := claims.Covers(ctx, d)
	item := r.departedItem(claims)
	item.Claimed, item.MayBeClaimed = coverage.Claimed, coverage.Unknown != nil
	item.PastItsLimit = policy.Reached(policy.OrphanEnd(coverage.Hold), time.Now())
	if d.OnHost != nil {
		item.Complete = true // no discovered target can claim it
	} else {
		item.NeedsLeader = true
	}
	seenHeld := r.scaler.MayBeHeld(d.Name) || coverage.Hold != nil

	switch disposal, why := policy.Sweep(item); disposal {
	case policy.Undo:
		if err := r.releaseDeparted(ctx, d); seenHeld && !errors.Is(err, policy.ErrHandedBack) {
			return err
		}
	case policy.Postpone:
		// A standby does not know what the leader has held, so it looks.
		if seenHeld || why == policy.StandingBy && mayBeHeld(ctx, d) {
			return errors.Join(errors.New(why), coverage.Unknown)
		}
	case policy.Leave, policy.Report:
	}
	return nil
}

func (r *runner) releaseDeparted(ctx context.Context, d inventory.Dependent) error {
	if err := r.target.MayWake(ctx, queue.Urgent); err != nil {
		return err
	}
	wasHeld, err := scaler.Leave(ctx, d.ForScaler(r.installation))
	if err == nil && wasHeld {
		r.tell(d, scaler.ActionRelease, fmt.Sprintf("released %s because it has left the config", d.Holdable), nil, false)
	}
	return err
}

func notPutBack(subject string, why error) report.Orphan {
	return report.Orphan{Subject: subject, Message: fmt.Sprintf("it has left the config, but is not put back yet: %v", why)}
}

// mayBeHeld reports whether the subject carries a record of ours, or cannot be read.
func mayBeHeld(ctx context.Context, d inventory.Dependent) bool {
	recorded, err := scaler.Inspect(ctx, d.Holdable)
	return recorded || err != nil
}
