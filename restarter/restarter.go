package restarter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

const (
	lookTimeout = 10 * time.Second
	// While restarts are due the subject is looked at often at first, and less as the window wears on.
	fastestPoll, slowestPoll = 500 * time.Millisecond, 5 * time.Second
	// idle is the pause while nothing is due. A changed intent ends it.
	idle = time.Hour
)

// Intent is what a Restarter is told of its dependencies. It goes by the State, Cause, Doubt, ValidUntil and both bars.
type Intent = model.Intent

// A Bar is a reason not to write, with a code and a sentence.
type Bar = model.Bar

// Status is a dependent's state, which is Normal, Missing or Failed, and the reason for it.
type Status struct{ State, Message string }

// The values of [Status.State].
const (
	Normal  = "Normal"
	Missing = "Missing" // the subject does not exist
	Failed  = "Failed"  // it cannot be read or restarted
)

// Event is a restart that was made, failed, or was withheld. A refusal is told once, not on each look.
type Event struct {
	Message string
	// Err is set if the restart failed, and Withheld if it was not tried.
	Err      error
	Withheld bool
}

// Options are a Restarter's settings.
type Options struct {
	// Ledger keeps the budget. If it is nil, the budget lasts as long as the Restarter.
	Ledger Ledger
	// Startup, if not zero, says that restarts are for a wedged process, and how long a new one has to show that it is not.
	Startup time.Duration
	// DryRun reports each restart in place of making it.
	DryRun bool
	// OnLapse is called when a restart is due and the [Intent] has lapsed. The restart is made only if it renews that Intent.
	OnLapse func()
	OnEvent func(Event)
}

// A Restarter restarts one dependent.
type Restarter struct {
	subject Subject
	opts    Options
	actor   *loop.Actor[Intent]

	mu     sync.Mutex
	rules  policy.Restarts
	status Status

	// events are those of the occasion in eventsOf.
	events   loop.Once
	eventsOf *policy.Occasion
	// wordings has the latest message about each bar of that occasion.
	wordings map[string]string
}

var nothingDue = Status{Normal, "no restart is due"}

// New returns a Restarter whose dependencies are Unknown.
func New(subject Subject, spec config.Restart, opts Options) *Restarter {
	if opts.Ledger == nil || opts.DryRun {
		opts.Ledger = &memoryLedger{groups: map[string]ledgerEntry{}}
	}
	rules := policy.Restarts{Spec: spec.WithDefaults(), Startup: opts.Startup}
	return &Restarter{subject: subject, opts: opts, actor: loop.NewActor[Intent](), rules: rules, status: nothingDue}
}

// SetIntent tells the Restarter the state of its dependencies. It does not block.
func (r *Restarter) SetIntent(intent Intent) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rules.Observe(intent, time.Now())
	r.actor.Update(func(latest *Intent) bool {
		differs := intent.Differs(*latest)
		*latest = intent
		return differs
	})
}

// Status returns the dependent's latest state.
func (r *Restarter) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

// Run makes the restarts that are due until ctx ends. A changed intent does not cancel one that has begun.
func (r *Restarter) Run(ctx context.Context) {
	var running sync.WaitGroup
	r.actor.Start(ctx, &running, func(ctx, _ context.Context, _ Intent) (time.Duration, error) {
		o := r.due()
		if o == nil {
			return idle, nil
		}
		if o != r.eventsOf {
			r.events, r.eventsOf, r.wordings = loop.Once{}, o, map[string]string{}
		}
		err := r.pass(ctx, o)
		pause := time.Since(o.Began) / 10
		if err != nil {
			// The actor's back-off grows with each attempt, so it lags when polls are already far apart.
			pause *= 2
		}
		return min(max(pause, fastestPoll), slowestPoll), err
	})
	<-ctx.Done()
	running.Wait()
}

// due returns the occasion to act on now, if any. What was found on one that has ended no longer holds.
func (r *Restarter) due() *policy.Occasion {
	r.mu.Lock()
	defer r.mu.Unlock()
	o, due := r.rules.Occasion(r.actor.Intent(), time.Now())
	switch {
	case due:
		return o
	case o == nil && r.status.State != Normal:
		r.status = Status{Normal, nothingDue.Message + "; the last attempt ended: " + r.status.Message}
	}
	return nil
}

func (r *Restarter) pass(ctx context.Context, o *policy.Occasion) error {
	lookCtx, cancel := context.WithTimeout(ctx, lookTimeout)
	candidates, err := r.subject.Candidates(lookCtx)
	cancel()
	switch {
	case ctx.Err() != nil:
		return nil
	case errors.Is(err, ErrMissing):
		r.tellOnce("", Missing, Event{Withheld: true, Message: fmt.Sprintf("not restarting %s: it does not exist", r.subject)})
	case err != nil:
		r.tellOnce("", Failed, Event{Err: err, Message: fmt.Sprintf("cannot read %s: %v", r.subject, err)})
		return err
	case r.events.News("", Normal):
		r.mu.Lock()
		r.status = nothingDue
		r.mu.Unlock()
	}

	looked, errs := time.Now(), []error(nil)
	for _, c := range candidates {
		if c.Healthy {
			continue
		}
		facts := c.Facts(ctx, r.opts.Ledger, r.actor.Intent().Doubt)
		if err := loop.ConfirmIntent(ctx, r.actor.Intent, r.opts.OnLapse); err != nil {
			return errors.Join(append(errs, err)...)
		}
		// Behind slow restarts, what was seen of the others has gone stale.
		if r.due() != o || time.Since(looked) > slowestPoll {
			return errors.Join(errs...)
		}
		errs = append(errs, r.consider(ctx, o, c, facts, candidates))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rules.Looked(o)
	return errors.Join(errs...)
}

func (r *Restarter) consider(ctx context.Context, o *policy.Occasion, c Candidate, facts policy.Candidate, all []Candidate) error {
	ruling := r.rules.Judge(o, facts, r.actor.Intent(), time.Now())
	if ruling.Bar.Applies() {
		r.tellBarred(c, ruling.Bar)
	}
	if ruling.Charge {
		if err := r.opts.Ledger.Record(c.Group, time.Now(), max(r.rules.Spec.BudgetPeriod, r.rules.Spec.Cooldown)); err != nil {
			r.tellOnce("ledger", Failed, Event{Err: err, Message: fmt.Sprintf("not restarting %s, since it cannot be recorded: %v", c.Name, err)})
			return err
		}
		siblings := map[string]bool{}
		for _, other := range all {
			if other.Group == c.Group {
				siblings[other.ID] = true
			}
		}
		o.Charged(c.Group, siblings)
	}
	if !ruling.Restart {
		return nil
	}
	err := r.restart(ctx, c, o.Why)
	if errors.Is(err, errChanged) {
		return nil // it is still owed, and the next pass judges it as it is then
	}
	// One that cannot be made twice is still owed. Any other has been paid for.
	if !errors.Is(err, errRetry) {
		o.Served(c.Group, c.ID)
	}
	return err
}

func (r *Restarter) restart(ctx context.Context, c Candidate, why string) error {
	if r.opts.DryRun {
		r.tell(Normal, Event{Withheld: true, Message: fmt.Sprintf("dry run: would restart %s because %s", c.Name, why)})
		return nil
	}
	switch err := c.Restart(ctx); {
	case err == nil:
		r.tell(Normal, Event{Message: fmt.Sprintf("%s because %s", c.outcome(), why)})
	case errors.Is(err, errChanged):
		r.tellOnce(c.ID+" changed", Normal, Event{Withheld: true, Message: fmt.Sprintf("not restarting %s: %v", c.Name, err)})
		return err
	default:
		r.tellOnce(c.ID, Failed, Event{Err: err, Message: fmt.Sprintf("cannot restart %s: %v", c.Name, err)})
		return err
	}
	return nil
}

// tellBarred tells each kind of bar once for a candidate, and from then on only keeps its wording in the status current.
func (r *Restarter) tellBarred(c Candidate, bar Bar) {
	topic, message := c.ID+" "+string(bar.Code), fmt.Sprintf("not restarting %s: %s", c.Name, bar.Why)
	if bar.Code == model.BarCooldown {
		topic += bar.Why // each restart begins a cooldown of its own
	}
	r.tellOnce(topic, Normal, Event{Withheld: true, Message: message})

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.status.Message == r.wordings[topic] {
		r.status.Message = message
	}
	r.wordings[topic] = message
}

func (r *Restarter) tellOnce(topic, state string, event Event) {
	if r.events.News(topic, state) {
		r.tell(state, event)
	}
}

func (r *Restarter) tell(state string, event Event) {
	r.mu.Lock()
	// A refusal that follows from a failure must not hide it.
	if state != Normal || !event.Withheld || r.status.State != Failed {
		r.status = Status{state, event.Message}
	}
	r.mu.Unlock()
	if r.opts.OnEvent != nil {
		r.opts.OnEvent(event)
	}
}
