package remedy

import (
	"context"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/report"
)

// A feed hands a loop the latest view of the probes. It keeps no queue.
type feed[V comparable] struct {
	mu      sync.Mutex
	view    V
	outdate context.CancelFunc
}

// update replaces the view, and if that changes it, cuts the loop's step or sleep short.
func (f *feed[V]) update(next func(V) V) {
	f.mu.Lock()
	defer f.mu.Unlock()
	view := next(f.view)
	if view != f.view && f.outdate != nil {
		f.outdate()
	}
	f.view = view
}

// follow calls step whenever the view changes or the wait that step returned is over, until ctx ends.
// Its argument current ends as soon as the view is out of date. A write that has begun uses ctx instead,
// so that its outcome is known and reported.
func (f *feed[V]) follow(ctx context.Context, step func(ctx, current context.Context, view V) time.Duration) {
	for ctx.Err() == nil {
		current, outdate := context.WithCancel(ctx)
		f.mu.Lock()
		view := f.view
		f.outdate = outdate
		f.mu.Unlock()

		select {
		case <-time.After(step(ctx, current, view)):
		case <-current.Done():
		}
		outdate()
	}
}

// A journal reports actions. A refusal, failure or dry run that only repeats itself is reported once.
type journal struct {
	notify func(report.Action)
	last   map[string]report.Action
}

func newJournal(notify func(report.Action)) *journal {
	return &journal{notify: notify, last: map[string]report.Action{}}
}

func (j *journal) record(dependent, action string, outcome report.Outcome, message string) {
	a := report.Action{Dependent: dependent, Action: action, Outcome: outcome, Message: message}
	if j.notify == nil || outcome != report.Done && j.last[dependent] == a {
		return
	}
	j.last[dependent] = a
	a.Time = time.Now()
	j.notify(a)
}

// reset makes the next report about dependent count as news.
func (j *journal) reset(dependent string) { delete(j.last, dependent) }
