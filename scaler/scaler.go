package scaler

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// Dependent is a subject and its place in the order of going down and up.
type Dependent struct {
	Name     string
	Subject  Subject
	Optional bool
	// Holder names it among all that may hold the same objects, in any installation. It is empty if no other can.
	Holder string
	// WasCalled, if not nil, reports whether a holder is this one under an earlier name.
	WasCalled func(holder string) bool
	Down      config.ScaleDown
	Up        config.ScaleUp
}

// Want is what should become of a dependent.
type Want = model.Want

// The wants. The zero value changes nothing.
const (
	Keep   = model.WantNothing  // we cannot tell
	Down   = model.WantDown     // hold it
	Up     = model.WantUp       // release it, if it was held
	Disown = model.WantDisowned // its owner has taken over: forget the hold and wake nothing
)

// Intent is what is wanted of one dependent. A Scaler goes by its Want, Cause, Bar, BarsNew, Reclaim and ValidUntil.
type Intent = model.Intent

// A Bar is a reason not to write, with a code and a sentence.
type Bar = model.Bar

// State is where a dependent stands.
type State string

// The states.
const (
	Normal     State = "Normal"
	Holding    State = "Holding" // written, not yet stopped
	Held       State = "Held"
	Releasing  State = "Releasing"
	Overridden State = "Overridden"
	Ignored    State = "Ignored"
	Missing    State = "Missing"
	Failed     State = "Failed"
)

// held reports whether the hold is written, whether or not the subject has stopped yet.
func (s State) held() bool { return s == Held || s == Holding }

// Status is a dependent's state and the reason for it.
type Status struct {
	State   State
	Message string
	// HeldSince is zero unless the dependent is held, and HeldUntil unless that hold has a limit.
	HeldSince, HeldUntil time.Time
	// Onset is that in the record of its hold, if that has one.
	Onset model.Onset
	// ReleasedBy says who or what released an Overridden dependent.
	ReleasedBy string
	// StoppedByOwner is set on a Normal dependent that someone else has stopped.
	StoppedByOwner bool
	// Undone counts how often something has lately undone the hold that stands.
	Undone int
}

// Event is a write that was made, failed, or was withheld. A failure or refusal is told once, not on each retry.
type Event struct {
	Dependent string
	// Action is ActionHold, ActionRelease or ActionForget.
	Action  string
	Message string
	// Err is set if the write failed, and Withheld if it was not tried.
	Err      error
	Withheld bool
}

// The values of [Event.Action].
const (
	ActionHold    = "hold"
	ActionRelease = "release"
	ActionForget  = "forget" // the record is dropped, and nothing else changes
)

// Options are a Scaler's settings. Its functions may be nil, and are called from several goroutines.
type Options struct {
	// Signature is the Owner, Group and Target of each hold.
	Signature Hold
	// Onset says how the incident began that a hold is about to be made in.
	Onset func() model.Onset
	// DryRun reports each write in place of making it.
	DryRun bool
	// Queue, if not nil, is where writes wait their turn among those of other Scalers.
	Queue *queue.Shared
	// OnLapse is called when a write is due and its [Intent] has lapsed. The write is made only if it renews that Intent.
	OnLapse func()
	// BeforeRelease is asked just before a write that could wake something. An error stops the write.
	BeforeRelease func(ctx context.Context, priority Priority) error

	OnEvent  func(Event)
	OnStatus func(dependent string, status Status)
}

// A Scaler holds and releases a set of dependents.
//
// Each dependent has a loop of its own, which waits only for lower levels that are moving the same way.
// So one that hangs or fails never leaves the rest unprotected. Those that are due on the same objects at the same time
// share each write; see [batch].
type Scaler struct {
	opts    Options
	workers []*worker

	mu sync.Mutex
	// moved is closed and replaced whenever a worker settles, turns round, or is no longer to be expected in a batch.
	moved chan struct{}
	// gathering has the batches that a worker may still join.
	gathering []*batch
}

// New returns a Scaler that keeps its dependents as they are until it is given intents.
func New(dependents []Dependent, opts Options) *Scaler {
	s := &Scaler{opts: opts, moved: make(chan struct{})}
	someRace := slices.ContainsFunc(dependents, func(d Dependent) bool { return d.Down.RacesGracePeriod })
	for _, d := range dependents {
		d.Down, d.Up = d.Down.WithDefaults(), d.Up.WithDefaults()
		s.workers = append(s.workers, &worker{
			Dependent: d, scaler: s, actor: loop.NewActor[intentState](), holdCanWait: someRace && !d.Down.RacesGracePeriod,
			status: Status{State: Normal, Message: "not looked at yet"},
		})
	}
	return s
}

// Run converges on the latest intents until ctx ends; with no dependents it returns at once. It leaves holds in place when it returns.
func (s *Scaler) Run(ctx context.Context) {
	var running sync.WaitGroup
	s.Start(ctx, &running)
	running.Wait()
}

// Start is like Run, but returns at once. The Scaler counts in running until ctx has ended and its last write is over.
func (s *Scaler) Start(ctx context.Context, running *sync.WaitGroup) {
	for _, w := range s.workers {
		if watcher, ok := w.Subject.(Watcher); ok {
			watcher.Watch(ctx, w.actor.Wake)
		}
		w.actor.Start(ctx, running, w.pass)
	}
}

// SetIntents sets what is wanted of each dependent, by name, and cancels work toward anything else.
// One that is left out is kept as it is.
func (s *Scaler) SetIntents(intents map[string]Intent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.workers {
		w.actor.Update(func(latest *intentState) bool {
			differs := intents[w.Name].Differs(latest.Intent)
			latest.Intent = intents[w.Name]
			if differs {
				latest.generation++
				w.mayJoinBatch = true
				s.setMoving(w, latest.Want)
			}
			return differs
		})
	}
}

// Status returns a dependent's latest state.
func (s *Scaler) Status(dependent string) Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.workers {
		if w.Name == dependent {
			return w.status
		}
	}
	return Status{}
}

// MayBeHeld reports whether a dependent was held when last seen, or has since had a hold that got no clear answer.
func (s *Scaler) MayBeHeld(dependent string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.workers, func(w *worker) bool {
		seen := w.status.State.held() || !w.status.HeldSince.IsZero()
		return w.Name == dependent && (seen || w.holdMayHaveLanded.Load())
	})
}

// setMoving says which way w has work left; Keep means none. The caller holds the mutex.
func (s *Scaler) setMoving(w *worker, direction Want) {
	if w.moving != direction {
		w.moving = direction
		s.announceMove()
	}
}

// announceMove wakes the workers that wait for others. The caller holds the mutex.
func (s *Scaler) announceMove() {
	close(s.moved)
	s.moved = make(chan struct{})
}

// move is setMoving for a worker's own pass, which must not overwrite what a newer intent has set.
func (s *Scaler) move(pass context.Context, w *worker, direction Want) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pass.Err() == nil {
		s.setMoving(w, direction)
	}
}

// awaitTurn returns when no lower level is still moving in the given direction, or the pass is cancelled.
// A hold that races the grace period does not wait for lower levels that are stuck in a backlog.
func (s *Scaler) awaitTurn(pass context.Context, w *worker, direction Want) {
	racing := direction == Down && w.Down.RacesGracePeriod
	for pass.Err() == nil {
		s.mu.Lock()
		blocked, moved := false, s.moved
		for _, other := range s.workers {
			blocked = blocked || other.moving == direction && other.level(direction) < w.level(direction)
		}
		s.mu.Unlock()
		if !blocked || racing && s.opts.Queue.Backlogged() {
			return
		}
		var recheck <-chan time.Time
		if racing {
			recheck = time.After(downWait / 10)
		}
		select {
		case <-moved:
		case <-recheck:
		case <-pass.Done():
		}
	}
}

func (d Dependent) level(direction Want) int {
	if direction == Down {
		return d.Down.Level
	}
	return d.Up.Level
}

func (d Dependent) delay(direction Want) time.Duration {
	if direction == Down {
		return d.Down.Delay
	}
	return d.Up.Delay
}
