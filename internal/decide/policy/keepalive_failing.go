package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// Failing reports whether renewing does not do its job, so that the fallback must. If not, changesAt is when time alone
// could make it so, or zero.
//
// Some Lease must have run out of time, and that Lease must be no exception. One that cannot be renewed, among many that
// can, is no reason to stop the controller-manager for all.
func (k *Keeper) Failing(now time.Time) (failing bool, changesAt time.Time) {
	p := k.progress(now)
	if len(p.behind) == 0 {
		// Stopping the controller-manager still saves their pods from eviction.
		return p.tooLateForAll() && k.isBlack, time.Time{}
	}
	first := slices.MinFunc(p.behind, func(a, b model.SilentNode) int { return k.outOfTimeAt(a).Compare(k.outOfTimeAt(b)) })
	switch {
	case now.Before(k.outOfTimeAt(first)):
		return false, k.outOfTimeAt(first)
	case p.halfHaveFailed():
		return true, time.Time{}
	case now.Before(k.deadlineOf(first)):
		return false, k.deadlineOf(first) // the others that are behind may only be waiting their turn
	}
	// There is no time left to see more fail. Only a renewal since this one fell due shows that renewing still works.
	return len(p.behind) >= k.countRenewedSince(p.onTime, first.Lease.DueAt), time.Time{}
}

// outOfTimeAt returns when the fallback must begin, if a Lease is not renewed by then.
func (k *Keeper) outOfTimeAt(node model.SilentNode) time.Time {
	if k.attemptOn(node).failed {
		return node.Lease.LastWrite.Add(thresholdOf(k.GracePeriod)) // as with no nodeKeepAlive
	}
	// A renewal that has not failed may yet work, so it gets until the deadline, and at least one try.
	oneTry := k.GracePeriod / 50
	return model.Latest(k.deadlineOf(node), k.firstChanceToRenew(node).Add(oneTry))
}

// deadlineOf returns the last moment at which a hold would still keep the node Ready.
func (k *Keeper) deadlineOf(node model.SilentNode) time.Time {
	return leaseage.Deadline(node.Lease.LastWrite, k.GracePeriod)
}

// firstChanceToRenew is when a list has shown the Lease due, and the node is to be kept. The second can come as late as
// the deadline: with Black, with the node's first answer, or with the end of a bar or a blip.
func (k *Keeper) firstChanceToRenew(node model.SilentNode) time.Time {
	onePoll := k.GracePeriod / 10
	seenDue := node.Lease.DueAt.Add(onePoll)
	wanted := cmp.Or(k.wantedSince[node.Name], k.survey.ReleasedUntil) // a release runs out between two lists
	return model.Latest(seenDue, wanted)
}

// renewalProgress sorts the nodes that should be kept.
type renewalProgress struct {
	onTime, behind []model.SilentNode
	// failed counts those that are behind because their renewal has failed.
	failed         int
	alreadyUnknown int
	// inDoubt nodes are Ready and have answered, but not just now. They will be kept again, or be found dead.
	inDoubt int
}

func (p renewalProgress) tooLateForAll() bool {
	return p.alreadyUnknown > 0 && len(p.onTime) == 0 && len(p.behind) == 0 && p.inDoubt == 0
}

func (p renewalProgress) halfHaveFailed() bool { return 2*p.failed >= len(p.behind)+len(p.onTime) }

func (k *Keeper) progress(now time.Time) (p renewalProgress) {
	for _, node := range k.survey.Silent {
		switch {
		case node.Life == model.Alive && node.AnsweredAt.IsZero() && !node.ReadyUnknown:
			p.inDoubt++
		case !k.shouldKeep(node, now):
		case node.ReadyUnknown:
			p.alreadyUnknown++
		case k.justRenewed(node) || now.Before(node.Lease.DueAt):
			p.onTime = append(p.onTime, node)
		default:
			p.behind = append(p.behind, node)
			if k.attemptOn(node).failed {
				p.failed++
			}
		}
	}
	return p
}

func (k *Keeper) countRenewedSince(nodes []model.SilentNode, since time.Time) (count int) {
	for _, node := range nodes {
		if k.justRenewed(node) || !node.Lease.LastWrite.Before(since) {
			count++
		}
	}
	return count
}

func (k *Keeper) justRenewed(node model.SilentNode) bool {
	attempt := k.attemptOn(node)
	return !attempt.at.IsZero() && !attempt.failed
}
