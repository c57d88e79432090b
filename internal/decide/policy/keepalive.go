package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// A Keeper has the rules of nodeKeepAlive: whose Lease is renewed, which nodes are tainted, and when renewing has failed.
//
// It goes by the Leases, which all instances see, and not by what this one has done. So any one instance is enough, several
// do no harm, and one that starts in mid-outage carries on.
type Keeper struct {
	GracePeriod, MaxDuration time.Duration

	// survey is the latest, and empty while the Leases cannot be listed.
	survey       model.NodeSurvey
	isBlack      bool
	bar, barsNew model.Bar
	// attempts are our own latest renewals, which the next list of Leases will show.
	attempts map[string]renewalAttempt
	// wantedSince has, for each node that is to be kept, since when it has been, with its Lease in sight.
	wantedSince map[string]time.Time
}

type renewalAttempt struct {
	// version is the resource version that it was made under.
	version string
	at      time.Time
	failed  bool
}

// IsKept reports whether, at a list of the Leases, a node is Ready thanks to nodeKeepAlive.
func IsKept(lease model.NodeLease, gracePeriod time.Duration, listedAt time.Time) bool {
	return lease.Kept && listedAt.Before(lease.LastWrite.Add(gracePeriod))
}

// Observe takes the probe's state, its survey, which may be nil, and the target's intent.
func (k *Keeper) Observe(state model.State, survey *model.NodeSurvey, intent model.Intent, now time.Time) {
	k.survey, k.bar, k.barsNew = model.NodeSurvey{}, intent.Bar, intent.BarsNew
	k.isBlack = state == model.Black
	if survey == nil {
		k.wantedSince = nil
		return
	}
	k.survey = *survey
	unchanged := make(map[string]renewalAttempt, len(k.attempts))
	wantedSince := make(map[string]time.Time, len(k.wantedSince))
	for _, node := range survey.Silent {
		unchanged[node.Name] = k.attemptOn(node)
		if k.shouldKeep(node, now) {
			wantedSince[node.Name] = cmp.Or(k.wantedSince[node.Name], now)
		}
	}
	k.attempts, k.wantedSince = unchanged, wantedSince
}

// Attempted takes the outcome of a renewal. One that met a conflict has not failed: somebody else has renewed the Lease.
func (k *Keeper) Attempted(node model.SilentNode, failed bool, now time.Time) {
	if k.attempts == nil {
		k.attempts = map[string]renewalAttempt{}
	}
	k.attempts[node.Name] = renewalAttempt{version: node.Lease.ResourceVersion, at: now, failed: failed}
}

// attemptOn returns our attempt to renew a Lease as it was listed. It is zero if there was none.
func (k *Keeper) attemptOn(node model.SilentNode) renewalAttempt {
	if attempt := k.attempts[node.Name]; attempt.version == node.Lease.ResourceVersion {
		return attempt
	}
	return renewalAttempt{}
}

// Released reports whether a `release` is in force.
func (k *Keeper) Released(now time.Time) bool { return now.Before(k.survey.ReleasedUntil) }

// isEligible takes a node that answers, and in an outage one that is unproven. One that has answered before, but did not
// just now, is neither.
func (k *Keeper) isEligible(node model.SilentNode) bool {
	answers := node.Life == model.Alive && !node.AnsweredAt.IsZero()
	return answers || node.Life == model.Unproven && k.isBlack
}

// barOn returns why a node that is eligible is not kept.
func (k *Keeper) barOn(node model.SilentNode, now time.Time) model.Bar {
	switch {
	case k.bar.Applies():
		return k.bar
	case k.Released(now):
		return model.Bar{Code: model.BarReleased, Why: "released by hand, and kept off until " + k.survey.ReleasedUntil.UTC().Format(time.RFC3339)}
	case !now.Before(node.SilentSince.Add(k.MaxDuration)):
		return model.Bar{Code: model.BarMaxDuration, Why: fmt.Sprintf("maxDuration of %s is over", k.MaxDuration)}
	case !node.Lease.Kept:
		return k.barsNew
	}
	return model.Bar{}
}

// Due returns the nodes whose Leases are to be renewed now, those that have least time left first.
func (k *Keeper) Due(now time.Time) (due []model.SilentNode) {
	for _, node := range k.survey.Silent {
		if k.IsDue(node, now) {
			due = append(due, node)
		}
	}
	slices.SortStableFunc(due, func(a, b model.SilentNode) int { return a.Lease.LastWrite.Compare(b.Lease.LastWrite) })
	return due
}

// IsDue is asked again just before each renewal. One that failed is tried once more for each list of the Leases.
func (k *Keeper) IsDue(node model.SilentNode, now time.Time) bool {
	attempt := k.attemptOn(node)
	awaitsOutcome := !attempt.at.IsZero() && (!attempt.failed || attempt.at.After(k.survey.ListedAt))
	evidenceAt := k.survey.ListedAt
	if node.Life == model.Alive {
		evidenceAt = model.Earliest(evidenceAt, node.AnsweredAt)
	}
	evidenceIsFresh := now.Sub(evidenceAt) <= ProofLife(k.GracePeriod)
	return k.shouldKeep(node, now) && !node.ReadyUnknown && !now.Before(node.Lease.DueAt) && evidenceIsFresh && !awaitsOutcome
}

func (k *Keeper) shouldKeep(node model.SilentNode, now time.Time) bool {
	return k.isEligible(node) && !k.barOn(node, now).Applies()
}

// Withheld returns the nodes that would be renewed now but for a bar, by the reason.
func (k *Keeper) Withheld(now time.Time) map[string][]string {
	withheld := map[string][]string{}
	for _, node := range k.survey.Silent {
		if bar := k.barOn(node, now); bar.Applies() && k.isEligible(node) && !now.Before(node.Lease.DueAt) {
			withheld[bar.Why] = append(withheld[bar.Why], node.Name)
		}
	}
	return withheld
}

// Kept returns the nodes that are Ready thanks to some instance's renewals. These, and no others, have our taint.
// One that has died keeps it until the node controller takes over.
func (k *Keeper) Kept(now time.Time) (kept []model.SilentNode) {
	if k.Released(now) {
		return nil
	}
	for _, node := range k.survey.Silent {
		if IsKept(node.Lease, k.GracePeriod, k.survey.ListedAt) && !node.ReadyUnknown {
			kept = append(kept, node)
		}
	}
	return kept
}

// WhyNotKept says why a node that was kept is so no longer.
func (k *Keeper) WhyNotKept(name string, now time.Time) string {
	i, isSilent := slices.BinarySearchFunc(k.survey.Silent, name, func(n model.SilentNode, name string) int { return cmp.Compare(n.Name, name) })
	if !isSilent || !k.survey.Silent[i].Lease.Kept {
		return "renewing again, or no longer counted"
	}
	node := k.survey.Silent[i]
	switch bar := k.barOn(node, now); {
	case bar.Applies():
		return bar.Why
	case node.Life == model.Dead:
		return "dead, or gone for everyone"
	case !k.isEligible(node):
		return "no proof of life"
	}
	return "not renewed in time"
}
