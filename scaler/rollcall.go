package scaler

import (
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/policy"
)

const (
	// answerPolls is how many of its polls a live holder gets to answer a roll call.
	answerPolls = 3
	// answerPoll is how often the caller looks meanwhile.
	answerPoll = 500 * time.Millisecond
)

// rollCalls times the roll calls on a subject's objects by our own clock; see [policy.Holders].
type rollCalls struct {
	// called is set once we have called the roll under the latest order, and took is how long those writes did.
	called bool
	took   time.Duration
	// seen has the objects that others hold, by UID.
	seen map[string]seenRollCall
}

type seenRollCall struct {
	number int
	since  time.Time
}

func (r *rollCalls) holder(name string, pollInterval time.Duration) policy.Holder {
	// Answering takes as many writes as asking did, and they may have had to wait for ours.
	return policy.Holder{Name: name, HasCalled: r.called, AnswerTime: answerPolls*pollInterval + 2*r.took}
}

// age sets each object's RollCallAge.
func (r *rollCalls) age(objects []policy.Object, self string, now time.Time) {
	earlier := r.seen
	r.seen = nil
	for i, o := range objects {
		holders := o.Stakeholders()
		if len(holders.Others(self)) == 0 {
			continue
		}
		call, known := earlier[o.UID]
		if !known || call.number != holders.RollCall {
			call = seenRollCall{number: holders.RollCall, since: now}
		}
		if r.seen == nil {
			r.seen = map[string]seenRollCall{}
		}
		r.seen[o.UID], objects[i].RollCallAge = call, now.Sub(call.since)
	}
}
