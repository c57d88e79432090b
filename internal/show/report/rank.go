package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/probe"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// Is reports whether the dependent is in a state. Those of one that is restarted are among the scaler's.
func (d Dependent) Is(state scaler.State) bool { return d.State == string(state) }

// Held reports whether a hold of ours is on the dependent, whether or not it has stopped yet.
func (d Dependent) Held() bool {
	return d.Is(scaler.Held) || d.Is(scaler.Holding) || !d.HeldSince.IsZero()
}

// A standing sums a target up in a word. Worse ones are smaller.
type standing int

const (
	standingBlack standing = iota
	standingHeld
	standingKept
	standingBypassed
	standingCannotAct
	standingUnknown
	standingDegraded
	standingUnprotected
	standingPaused
	standingUp
)

func (s standing) String() string {
	return [...]string{"Black", "Held", "Kept", "Bypassed", "Cannot act", "Unknown", "Degraded", "Unprotected", "Paused", "Up"}[s]
}

func standingOf(t Target) standing {
	has := func(state probe.State) bool {
		hostsDown := slices.ContainsFunc(t.Findings, func(f findings.Finding) bool { return f.Kind == findings.KindHosts && f.State == state })
		return hostsDown || slices.ContainsFunc(t.Probes, func(p Probe) bool { return p.State == state })
	}
	switch {
	case has(probe.Black):
		return standingBlack
	case t.HeldAnywhere():
		return standingHeld
	case t.KeepsNodes():
		return standingKept
	case slices.ContainsFunc(t.Bypasses, func(b model.Bypass) bool { return b.Active }):
		return standingBypassed
	case t.Paused != "": // a hibernated shoot is Unknown all night, and needs nobody
		return standingPaused
	case len(t.CannotAct) > 0 || slices.ContainsFunc(t.Dependents, func(d Dependent) bool { return d.Is(scaler.Failed) }):
		return standingCannotAct
	case has(probe.Unknown):
		return standingUnknown
	case has(probe.Degraded):
		return standingDegraded
	case len(t.Gaps) > 0:
		return standingUnprotected
	}
	return standingUp
}

// A rankedTarget is a target as the page and `status` tell of it.
type rankedTarget struct {
	Target
	Standing standing
	clock
	// CommandsRun is the document's.
	CommandsRun string
}

func worstFirst(d Document) []rankedTarget {
	ranked := make([]rankedTarget, len(d.Targets))
	for i, t := range d.Targets {
		ranked[i] = rankedTarget{t, standingOf(t), clock{d.Time}, d.CommandsRun}
	}
	slices.SortFunc(ranked, func(a, b rankedTarget) int {
		return cmp.Or(cmp.Compare(a.Standing, b.Standing), cmp.Compare(a.Name, b.Name))
	})
	return ranked
}

// InTrouble reports whether the target needs somebody now.
func (t rankedTarget) InTrouble() bool { return t.Standing < standingUnprotected }

// is reports whether a standing is true of the target, even if a worse one sums it up.
func (t rankedTarget) is(s standing) bool {
	switch s {
	case standingHeld:
		return slices.ContainsFunc(t.Dependents, Dependent.Held)
	case standingKept:
		return t.KeepsNodes()
	case standingBypassed:
		return slices.ContainsFunc(t.Bypasses, func(b model.Bypass) bool { return b.Active })
	case standingUnprotected:
		return len(t.Gaps) > 0 && t.Paused == ""
	default:
		return t.Standing == s
	}
}

// matches reports whether a filter is a standing of the target, a gap's reason, or a part of its name.
func (t rankedTarget) matches(filter string) bool {
	if s, named := standingNamed(filter); named {
		return t.is(s)
	}
	return containsFold(t.Name, filter) || slices.ContainsFunc(t.Gaps, func(g model.Gap) bool { return strings.EqualFold(string(g.Reason), filter) })
}

func standingNamed(name string) (standing, bool) {
	for s := range standingUp + 1 {
		if strings.EqualFold(name, s.String()) {
			return s, true
		}
	}
	return 0, false
}

func containsFold(text, part string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(part))
}

type tally struct {
	Standing standing
	Count    int
}

// tallies counts the targets of each standing that some target has, worst first.
func tallies(targets []rankedTarget, has func(rankedTarget, standing) bool) (counts []tally) {
	for s := range standingUp + 1 {
		if n := count(targets, func(t rankedTarget) bool { return has(t, s) }); n > 0 {
			counts = append(counts, tally{s, n})
		}
	}
	return counts
}

func (t rankedTarget) isSummedUpBy(s standing) bool { return t.Standing == s }

func count[T any](items []T, test func(T) bool) (n int) {
	for _, item := range items {
		if test(item) {
			n++
		}
	}
	return n
}
