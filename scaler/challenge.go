package scaler

import (
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
)

const (
	// answerPolls is how many of its polls a live holder gets to answer a challenge.
	answerPolls = 3
	// answerPoll is how often the caller looks meanwhile.
	answerPoll = 500 * time.Millisecond
)

// challenges times the challenges on a subject's objects by our own clock; see [model.Holders].
type challenges struct {
	// asked is set once we have made a challenge under the latest intent, and took is how long those writes did.
	asked bool
	took  time.Duration
	// seen has the objects that others hold, by UID.
	seen map[string]seenChallenge
}

type seenChallenge struct {
	number int
	since  time.Time
}

func (r *challenges) holder(name string, pollInterval time.Duration) policy.Holder {
	// Answering takes as many writes as asking did, and they may have had to wait for ours.
	return policy.Holder{Name: name, HasAsked: r.asked, AnswerTime: answerPolls*pollInterval + 2*r.took}
}

// age sets each object's ChallengeAge.
func (r *challenges) age(objects []policy.Object, self string, now time.Time) {
	earlier := r.seen
	r.seen = nil
	for i, o := range objects {
		holders := o.Stakeholders()
		if len(holders.Others(self)) == 0 {
			continue
		}
		call, known := earlier[o.UID]
		if !known || call.number != holders.Challenge {
			call = seenChallenge{number: holders.Challenge, since: now}
		}
		if r.seen == nil {
			r.seen = map[string]seenChallenge{}
		}
		r.seen[o.UID], objects[i].ChallengeAge = call, now.Sub(call.since)
	}
}
