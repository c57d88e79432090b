package scaler

import (
	"context"
	"fmt"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
)

// Preview looks at a dependent once, and returns its status and the write that a Scaler would make next on that intent.
// The Event has no Action if none is needed, and is Withheld if the intent bars it. Preview writes nothing.
func Preview(ctx context.Context, d Dependent, intent Intent) (Status, Event) {
	w := New([]Dependent{d}, Options{}).workers[0]
	p, err := w.plan(ctx, &intent)
	switch {
	case err != nil:
		return Status{State: Failed, Message: fmt.Sprintf("cannot read %s: %v", d.Subject, err)}, Event{}
	case p.next.Verb == policy.NoWrite, p.next.Verb.ChangesOnlyARecord():
		w.reportSteadyState(p, &intent)
		return w.status, Event{}
	}
	return p.status(&intent), Event{Dependent: d.Name, Action: action(p.next), Message: w.would(p.next), Withheld: p.next.Bar.Applies()}
}

// would describes a step that has not been taken, after what bars it.
func (w *worker) would(step policy.Step) string {
	text := fmt.Sprintf("would %s %s because %s", action(step), w.Subject, step.Why)
	if step.Bar.Applies() {
		return step.Bar.Why + ": " + text
	}
	return text
}
