package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

const (
	// hangingProbes is how many health probes in a row must time out. One can on a busy host.
	hangingProbes = 3
	// longestBackOff is a little over the most that a kubelet waits before it starts a container that keeps crashing.
	longestBackOff = 330 * time.Second
)

// Restarts follows the dependencies of one dependent that is restarted.
type Restarts struct {
	Spec config.Restart
	// Startup, if not zero, is how long a new process has to show that it is not wedged.
	Startup time.Duration

	// settled is the last state other than Unknown, so that Black, Unknown, Up is a recovery.
	settled model.State
	// outageBegan is when they were last seen to turn Black.
	outageBegan time.Time
	occasion    *Occasion
}

// RestartFacts are what is known of one thing that could be restarted.
type RestartFacts struct {
	// ID tells the candidate from its siblings and its successors.
	ID string
	// Group is what cooldown and budget are counted for: a pod's controller, or else the subject itself.
	// It must be the same after a restart of the daemon, and differ between subjects.
	Group string
	// ReplacedOnRestart is set if a restart ends this ID for good, as a deletion ends a pod.
	ReplacedOnRestart bool
	// Refusal says why the candidate must not be restarted, such as that it is held.
	Refusal string
	// LastRestart is the time of the latest restart by anyone, and Restarts are ours, if the subject itself records them.
	LastRestart time.Time
	Restarts    []time.Time
	// Started is when its present process started, or was first seen. BackingOff is set instead while it has none and
	// its supervisor is yet to start one. Both are zero where that cannot be seen.
	Started    time.Time
	BackingOff bool
	// NoProcessSince is when it was first seen with no process, where its supervisor cannot be asked.
	NoProcessSince time.Time
	// Processes has the start of each process that runs, by its hostname. ProcessesUnseen says why we could not look.
	Processes       map[string]time.Time
	ProcessesUnseen string

	// The restarter adds these two: the times that the ledger has for the group, and how many health probes in a row timed out.
	Charges        []time.Time
	HealthTimeouts int
}

// AddProcess takes one of a workload's pods, whose start is zero if it does not run. The pod that has run longest speaks
// for all, since a standby that keeps crashing must not shield a wedged leader.
func (c *RestartFacts) AddProcess(hostname string, started time.Time, backingOff bool) {
	if c.Processes == nil {
		c.Processes = map[string]time.Time{}
	}
	c.Processes[hostname] = started
	if !started.IsZero() && (c.Started.IsZero() || started.Before(c.Started)) {
		c.Started = started
	}
	c.BackingOff = (c.BackingOff || backingOff) && c.Started.IsZero()
}

// betweenProcesses reports whether the kubelet is yet to start a process. If none is seen after its longest back-off,
// one has started and hung before it opened its port.
func (c RestartFacts) betweenProcesses(now time.Time) bool {
	return c.BackingOff || now.Before(c.NoProcessSince.Add(longestBackOff))
}

func (c RestartFacts) hangs() bool { return c.HealthTimeouts >= hangingProbes }

// NeedsHealthProbe reports whether one more probe of the process could help to settle a doubt.
func (c RestartFacts) NeedsHealthProbe(doubt model.Doubt) bool { return doubt.Why != "" && !c.hangs() }

const notItsFault = "the controller's silence may not be its own fault, since "

// doubtAbout returns the doubt that is hardest to settle, of those about a dependent's controllers.
func doubtAbout(verdicts []Verdict, dependsOn []string) (doubt model.Doubt) {
	for _, v := range verdicts {
		if v.Doubt.Why != "" && slices.Contains(dependsOn, v.Probe.Name) && (doubt.Why == "" || doubt.OnlyOtherAPIServers) {
			doubt = v.Doubt
		}
	}
	return doubt
}

// settles reports whether the candidate's own process shows what the apiserver could not.
//
// A silent controller is restarted only if no other cause is found (sharedCause), its process has had its Startup time, and
// it is seen to be wedged in one of three ways: it has stopped asking for its Lease, which leaves no doubt (see
// [ControllerSilence]); it has outlived its Lease; or it hangs on its health port.
func (c RestartFacts) settles(doubt model.Doubt) bool {
	// A few controllers run on when they lose their Lease, so outliving it does not outweigh a refusal that we saw.
	return doubt.Why == "" || c.hangs() || doubt.OnlyOtherAPIServers && c.outlivedItsLease(doubt)
}

// outlivedItsLease reports whether the process that last renewed the Lease still runs. Had its renewals been refused,
// it would have exited.
func (c RestartFacts) outlivedItsLease(doubt model.Doubt) bool {
	started := c.Processes[c.hostnameOf(doubt.Holder)]
	return !started.IsZero() && started.Before(doubt.Renewed)
}

// hostnameOf takes a Lease's holder to be HOSTNAME_ID, or else a hostname of the candidate's with an optional -SUFFIX.
func (c RestartFacts) hostnameOf(holder string) (hostname string) {
	if hostname, _, hasID := strings.Cut(holder, "_"); hasID {
		return hostname
	}
	for name := range c.Processes {
		if strings.HasPrefix(holder+"-", name+"-") && len(name) > len(hostname) {
			hostname = name
		}
	}
	return hostname
}

// A Ruling says whether a candidate is restarted. One that is not and has no Bar needs no word.
type Ruling struct {
	Restart bool
	// Charge is set if the restart counts against the budget. Its siblings' then do not.
	Charge bool
	Bar    model.Bar
}

func barred(code model.BarCode, why string) Ruling {
	return Ruling{Bar: model.Bar{Code: code, Why: why}}
}

// Judge rules on a candidate.
func (r *Restarts) Judge(o *Occasion, c RestartFacts, intent model.Intent, now time.Time) Ruling {
	group, begun := o.owed[model.DigestOf(c.Group)]
	owed, known := group[model.DigestOf(c.ID)]
	successor := begun && !owed && r.Spec.When == config.WhenRecovered
	switch {
	case successor && (known || !c.ReplacedOnRestart):
		// What is restarted in place is its own successor, and is not known to be failing.
		return Ruling{}
	case successor:
		return barred(model.BarSuccessor, "it replaces one that was restarted after this recovery, so it fails for reasons of its own")
	case c.Refusal != "":
		return barred(model.BarRefused, c.Refusal)
	case intent.AnyBar().Applies():
		return Ruling{Bar: intent.AnyBar()}
	case r.Startup > 0 && c.ProcessesUnseen != "":
		return barred(model.BarProcessUnseen, "it may be starting and not wedged: "+c.ProcessesUnseen)
	case r.Startup > 0 && c.betweenProcesses(now):
		return barred(model.BarBackingOff, "it is not wedged but between two processes: the kubelet is backing off, or about to start it")
	case now.Sub(c.Started).Abs() < r.Startup: // a start in the future is by a node's clock that is wrong
		return barred(model.BarStarting, fmt.Sprintf("its process is new: it has %s from its start to take its Lease", r.Startup))
	case !c.settles(intent.Doubt):
		return barred(model.BarDoubt, "its process is not seen to be wedged, and "+notItsFault+intent.Doubt.Why)
	case owed:
		return Ruling{Restart: true}
	}
	bar := r.overBudget(c, now)
	return Ruling{Restart: !bar.Applies(), Charge: !bar.Applies(), Bar: bar}
}

func (r *Restarts) overBudget(c RestartFacts, now time.Time) model.Bar {
	// A time far ahead was written by a wrong clock, and would block restarts for as long.
	farAhead := func(at time.Time) bool { return at.After(now.Add(r.Spec.Cooldown)) }
	inPeriod := func(restarts []time.Time) (n int) {
		for _, at := range restarts {
			if now.Sub(at) < r.Spec.BudgetPeriod {
				n++
			}
		}
		return n
	}
	last := c.LastRestart
	if farAhead(last) {
		last = time.Time{}
	}
	last = slices.MaxFunc(append(slices.Clone(c.Charges), last), time.Time.Compare)
	// A workload's ledger lacks what other instances did, and the subject's record is lost if its owner replaces the object.
	spent := max(inPeriod(c.Charges), inPeriod(slices.DeleteFunc(slices.Clone(c.Restarts), farAhead)))
	switch {
	case spent >= r.Spec.Budget:
		return model.Bar{Code: model.BarBudgetSpent, Why: fmt.Sprintf("its budget of %d restarts in %s is spent", r.Spec.Budget, r.Spec.BudgetPeriod)}
	case now.Sub(last) < r.Spec.Cooldown:
		return model.Bar{Code: model.BarCooldown, Why: fmt.Sprintf("it was restarted at %s, and its cooldown is %s", rfc3339(last), r.Spec.Cooldown)}
	}
	return model.Bar{}
}

func rfc3339(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// StartupTime returns how long a new process of a dependent that is restarted as wedged has to take its Lease.
// It is zero for a dependent that is restarted for any other cause.
func StartupTime(d config.Dependent, probes []config.Probe) (startup time.Duration) {
	for _, p := range probes {
		if p.ControllerLease != nil && d.Restart != nil && d.Restart.When == config.WhenBlack && slices.Contains(d.DependsOn, p.Name) {
			startup = max(startup, p.ControllerLease.StaleAfter)
		}
	}
	return startup
}

// RestartsOn reports whether a target restarts anything for the silence of the controller that a probe watches.
func RestartsOn(t config.Target, p config.Probe) bool {
	return slices.ContainsFunc(t.Dependents, func(d config.Dependent) bool { return StartupTime(d, []config.Probe{p}) > 0 })
}
