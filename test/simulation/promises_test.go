package simulation

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
)

var (
	histories = flag.Int("histories", 2000, "how many histories TestPromises plays; a tenth of that with -short")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first history that TestPromises plays")
	trace     = flag.Bool("trace", false, "show each request and each line of the log in a history that fails")
)

type checker struct {
	name  string
	check func(*history, *audit)
}

// checkers has one for each promise in docs/concepts/guarantees.md, under its name, and then those of narrower rules.
// The comment on each says what it requires of every history.
var checkers = []checker{
	// Each write, but for the end of a hold at its limit, follows an unbroken streak of the answers that call for it, with no
	// contrary streak or blind spell since. Kubelets that were not cut off cause no hold after an outage of the apiserver.
	{"UnknownNeverActs", checkUnknownNeverActs},
	// Each raise is of a held workload, to its owner's last count. In the end every workload has that count, and no record.
	{"WeReleaseOnlyWhatWasHeld", checkReleases},
	// After every single write, the object alone says what to put back. A stopping daemon writes nothing.
	{"ACrashLosesNothing", checkRecords},
	// Every write that takes effect has a precondition, and leaves the owner's annotations alone.
	{"NobodysEditIsLost", checkEdits},
	// Restarts keep to the budget, and rollouts to the cooldown, across crashes and reloads. A deleted pod was selected, owned
	// and crash-looping.
	{"RestartsAreBounded", checkRestarts},
	// Every write is an action, an Event, an access review, a dry run, or to a Lease of ours.
	{"ProbesChangeNothing", checkProbes},
	// Actions are logged with their cause. In a long outage each workload is held and each remedy applied, or the status and
	// the log give a true reason why not.
	{"EveryActionAndEveryRefusalIsExplained", checkExplanations},
	// It is refused and reported, with no write and no change of any verdict or dependent.
	{"ABadConfigChangesNothing", checkBadConfigs},
	// A second target follows its own probe without delay, whatever happens to the first.
	{"OneBadTargetNeverHarmsAnother", checkBystander},
	// No write reaches a cluster, and each hold that is due is reported.
	{"DryRunWritesNothing", checkDryRun},
	// The first level is held within a grace period of the earliest last renewal. A blip of the apiserver does not stop that
	// clock, and an outage starts it afresh.
	{"AHoldIsInTime", checkHoldsInTime},
	// Each Held, and each verdict in the status, follows from what the apiserver had answered.
	{"WhatWeReportIsTrue", checkReports},
	// No hold is made for nodes that were marked before they stopped. One that stands ends within half a grace period and 10 s
	// of their signing requests.
	{"AHoldNeedsAnOutage", checkHoldsNeedAnOutage},
	// No node is marked NotReady while it answers, or is part of an outage in which none can be told dead. Each renewal follows
	// an answer by 25 s at most, or is made on Black. None comes over 25 s after the death of a node that had answered in its
	// silence, or that is off while a renewing node answers.
	{"ANodeThatLivesStaysReady", checkNodesStayReady},
	// No target is called protected in a dry run, in a maintenance window, long out of reach, or with a dependent that is
	// ignored. One that is called protected in a long outage has its workloads held.
	{"BlackwatchSaysWhetherItWouldProtect", checkProtection},

	// The answers behind a write are no older than two intervals (one for endpoints) and two timeouts, plus 3 s. Fresh node
	// Leases serve for the threshold, and a silent controller's for one interval, two timeouts and 3 s, plus the 15 s of the
	// search for its cause.
	{"NoWriteOnAnOldVerdict", checkFreshness},
	// An instance writes to dependents, and says that it leads, only within renewDeadline of its last renewal. That holds for
	// each attempt of a write that is sent again. Any may end a hold that is 10 s past its limit.
	{"OnlyTheLeaderWrites", checkTerms},
	// No hold, restart, mark or bypass is sent while a window is open.
	{"NothingNewInMaintenance", checkMaintenance},
	// Holds and releases go only to an active shoot, and a record is dropped only when gardenlet takes over.
	{"ASleepingShootIsLeftAlone", checkLifecycle},
	// A mark or bypass comes only on Black. It goes only on a recovery, at maxDuration, by hand, or on leaving the config.
	{"RemediesFollowTheirCause", checkRemedies},
	// A controller is restarted only if it had stopped asking to renew its Lease, and never because a webhook refuses it.
	{"OnlyAWedgedControllerIsRestarted", checkOnlyWedgedRestarts},
	// One that has stopped asking is restarted, unless refusals or failed requests leave a doubt.
	{"AWedgedControllerIsRestarted", checkWedgedRestartComes},
	// A hold ends within 1 s of its maxHold, whatever its delay and its verdict. It is checked for one instance whose writes work.
	{"MaxHoldHolds", checkMaxHold},
	// After 30 s of refusals, attempts are at least 5 s apart.
	{"RefusedWritesBackOff", checkBackOff},
	// A `release` that reports no error has put back all that it covers, and has recorded its --for.
	{"ReleaseDoesWhatItSays", checkReleaseCommand},
	// A Lease is renewed only if its kubelet has missed a renewal, and at most three times in a grace period by all instances
	// together. None is renewed in a dry run, past maxDuration, from 10 s into a release, for the first time in maintenance, or
	// for a node that is being removed or has been NotReady for two grace periods.
	{"KeepAliveWritesOnlyWhatItMust", checkKeepAliveWrites},
	// A node has our taint 10 s after a renewal, and has lost it 20 s after its kubelet is back. In the end none is left.
	{"AKeptNodeIsTainted", checkTaints},
	// The fallback is held only after a renewal has failed or hung, or if none could be sent until a node had run out of time
	// and half were behind. In an outage it is then held in time, as by promise 11.
	{"TheFallbackComesOnlyIfRenewingFails", checkFallback},
}

// An audit is what one checker found in one history.
type audit struct {
	cases  int
	breach string
}

func (c checker) audit(h *history) (a audit) {
	c.check(h, &a)
	return a
}

func (a *audit) require(holds bool, breach func() string) {
	if a.cases++; !holds && a.breach == "" {
		a.breach = breach()
	}
}

// write requires something of a write.
func (a *audit) write(w *write, holds bool, breach string) {
	a.require(holds, func() string { return fmt.Sprintf("%s: %s", breach, w) })
}

// workload requires something of a workload and of what a status says of it.
func (a *audit) workload(m moment, s status, name string, holds bool, breach string) {
	a.require(holds, func() string {
		return fmt.Sprintf("at %s %s %s: it is %+v, with the status %+v", m.at, name, breach, m.workloads[name], s.dependent(dependentOf(name)))
	})
}

// moment requires something else of a moment.
func (a *audit) moment(m moment, s status, holds bool, breach string) {
	a.require(holds, func() string {
		return fmt.Sprintf("at %s %s; the status of %s is %+v", m.at, breach, s.process, s.target())
	})
}

// TestPromises plays seeded random histories, and shows a short one that breaks each promise.
func TestPromises(t *testing.T) {
	count := *histories
	if testing.Short() {
		count = max(count/10, 1)
	}
	tuneRuntime(t)
	tallies := make([]struct {
		cases    int
		broken   []uint64
		shortest *history
	}, len(checkers))

	for i := 0; i < count && !t.Failed(); i++ {
		h := simulate(t, draw(*firstSeed+uint64(i)))
		for i, c := range checkers {
			a, tally := c.audit(h), &tallies[i]
			if tally.cases += a.cases; a.breach == "" {
				continue
			}
			if tally.broken = append(tally.broken, h.Seed); tally.shortest == nil || len(h.Steps) < len(tally.shortest.Steps) {
				tally.shortest = h
			}
		}
	}
	for i, c := range checkers {
		t.Run(c.name, func(t *testing.T) {
			switch tally := tallies[i]; {
			case tally.shortest != nil:
				h := shrink(t, c, tally.shortest)
				t.Errorf("broken in %d of %d histories, such as %v; play this one again with -first-seed %d -histories 1\n%s\n\n%s",
					len(tally.broken), count, tally.broken[:min(len(tally.broken), 10)], h.Seed, c.audit(h).breach, h)
			case tally.cases == 0 && count >= 1000:
				t.Errorf("none of %d histories put it to the test", count)
			default:
				t.Logf("%d cases in %d histories", tally.cases, count)
			}
		})
	}
}

// TestRareHistories plays those that few seeds draw, and that a daemon can get wrong.
func TestRareHistories(t *testing.T) {
	for name, seed := range map[string]uint64{
		"a question that fails, to a lone node that is kept":       5238,
		"two questions that hang, with a blip between them":        129858,
		"a window that closes as a Lease runs out":                 471,
		"kept nodes that all stop, beside one that is long lost":   67035,
		"a witness that is cut off, and dies before it is overdue": 39213,
		"a blip that ends as a Lease runs out":                     98886,
		"a Lease that falls due late, between two looks":           34878,
		"renewals that begin to hang after most have been made":    47949,
		"a pause between the two writes of a hold":                 98255,
		"a mark that lands after the next process's first list":    89354,
		"a delay that ends in a long pause":                        2496,
		"marks that go while the nodes are late twice over":        91906,
		"a pause in a look at a silent controller":                 6549,
		"a maxHold that ends after the shoot has left the seed":    10751,
		"a sample of Leases that fails before the probe's read":    25199,
		"a target that gets its name back while blind":             13739,
		"the same, for a custom resource":                          49264,
		"a renamed target whose writes are refused":                52466,
		"a maxHold that ends while blind, of what is ignored":      40109,
		"the same, for an annotation":                              50563,
		"a pause in a standby's look at a silent controller":       46517,
		"a maxHold of a hold that a raced copy has made":           64530,
		"the roster's refused writes beside the probe's":           1742,
		"the same, as a bypass is made again":                      4540,
		"restarts that each come before the first mark":            8629,
	} {
		h := simulate(t, draw(seed))
		for _, c := range checkers {
			if breach := c.audit(h).breach; breach != "" {
				t.Errorf("%s: %s: %s\n%s", name, c.name, breach, h)
			}
		}
	}
}

// shrink leaves out every step and fault that the breach can do without.
func shrink(t *testing.T, c checker, h *history) *history {
	try := func(change func(*scenario)) {
		s := h.scenario
		s.Steps, s.Faults = slices.Clone(s.Steps), maps.Clone(s.Faults)
		change(&s)
		if shorter := simulate(t, s); c.audit(shorter).breach != "" {
			h = shorter
		}
	}
	try(func(s *scenario) { s.LastOutage = false })
	for _, dependent := range h.Dependents {
		try(func(s *scenario) { delete(s.Faults, dependent) })
	}
	for i := len(h.Steps) - 1; i >= 0; i-- {
		try(func(s *scenario) { s.Steps[i] = step{Move: wait, Pause: s.Steps[i].Pause} })
		try(func(s *scenario) { s.Steps = slices.Delete(s.Steps, i, i+1) })
	}
	return h
}
