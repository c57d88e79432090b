package policy

import (
	"maps"
	"slices"
	"time"
)

const (
	// challengeInterval paces the challenges of a disagreement that lasts. Each costs two writes to every held object.
	challengeInterval = time.Minute
	// longestAnswerTime bounds what a record can make us wait.
	longestAnswerTime = 5 * time.Minute
)

// Holders are the dependents that want one hold kept: of two daemons that elect no leader, or of two entries whose
// selectors overlap. A holder may have died, so one that would release the hold first challenges the others. That takes no
// clocks that agree, and no write while there is one holder.
//
// The JSON form is stored, and stays readable in every later release. A record with no Holders is anybody's to end.
type Holders struct {
	// Challenge is the number of the latest challenge, and Answered the latest that each holder has answered.
	Challenge int            `json:"challenge,omitempty"`
	Answered  map[string]int `json:"answered"`
	// AnswerSeconds is how long the slowest of them may take to answer. One that lists thousands of objects is slow.
	AnswerSeconds int `json:"answerSeconds"`
}

// Others returns the holders other than the one named, in order. One who has no name heeds no other.
func (h *Holders) Others(me string) []string {
	if h == nil || me == "" {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(h.Answered)), func(holder string) bool { return holder == me })
}

func (h *Holders) includes(holder string) bool {
	if h == nil {
		return false
	}
	_, included := h.Answered[holder]
	return included
}

func (h *Holders) hasAnswered(holder string) bool {
	return h.includes(holder) && h.Answered[holder] == h.Challenge
}

// awaits reports whether a holder has yet to join the holders, or to answer their latest challenge.
// One that has become much slower must say so, before it is asked.
func (h *Holders) awaits(me Holder) bool {
	return me.Name != "" && (!h.hasAnswered(me.Name) || me.AnswerTime > 2*h.answerTime())
}

func (h *Holders) answerTime() time.Duration { return time.Duration(h.AnswerSeconds) * time.Second }

func (h *Holders) someOtherHasAnswered(me string) bool {
	return slices.ContainsFunc(h.Others(me), h.hasAnswered)
}

// withdrawChallenge returns the holders as if all had answered, for the override that takes the place of their hold.
func (h *Holders) withdrawChallenge() *Holders {
	if h == nil {
		return nil
	}
	next := h.clone()
	for holder := range next.Answered {
		next.Answered[holder] = next.Challenge
	}
	return next
}

// answeredBy returns the holders once one has joined them, or answered.
func (h *Holders) answeredBy(me Holder) *Holders {
	if me.Name == "" {
		return h
	}
	next := h.clone()
	next.Answered[me.Name] = next.Challenge
	next.AnswerSeconds = max(next.AnswerSeconds, int(me.AnswerTime.Round(time.Second).Seconds()))
	return next
}

// challengedBy returns the holders once one has left them, and has asked the rest whether they still want the hold.
func (h *Holders) challengedBy(me string) *Holders {
	next := h.clone()
	delete(next.Answered, me)
	next.Challenge++
	return next
}

func (h *Holders) clone() *Holders {
	next := &Holders{Answered: map[string]int{}}
	if h != nil {
		next.Challenge, next.AnswerSeconds = h.Challenge, h.AnswerSeconds
		maps.Copy(next.Answered, h.Answered)
	}
	return next
}

// A Holder is one dependent of one installation, and how its challenges stand.
type Holder struct {
	// Name is empty for a subject that is never shared, and for a person who releases it.
	Name string
	// HasAsked is set once it has made a challenge since it last came to want a release.
	HasAsked bool
	// AnswerTime is how long it may take to answer, and the least that it gives the others.
	AnswerTime time.Duration
}

// A challengeState is what a holder that wants a release knows of the others.
type challengeState int

const (
	nobodyElse      challengeState = iota // there is no other, or none has answered in time
	mustAsk                               // it is time to ask
	awaitingAnswers                       // the others have been asked, and have time left
	stillWanted                           // another has lately answered
)

// askOthers returns what a holder must do before it may end a hold or an override. It reports whether others stand in the way.
func (me Holder) askOthers(o Object) (step Step, blocked bool) {
	holders := o.Stakeholders()
	state := me.challenge(holders, o.ChallengeAge)
	if state == mustAsk {
		return amended(o, Challenge, holders.challengedBy(me.Name), o.HeldUntil), true
	}
	return Step{AwaitsAnswers: state == awaitingAnswers}, state != nobodyElse
}

// challenge takes for how long the object has been seen at its latest challenge.
func (me Holder) challenge(holders *Holders, age time.Duration) challengeState {
	answered := holders.someOtherHasAnswered(me.Name)
	stillListed, dueToAskAgain := holders.includes(me.Name), !me.HasAsked || age >= challengeInterval
	switch {
	case len(holders.Others(me.Name)) == 0:
		return nobodyElse
	case stillListed, answered && dueToAskAgain:
		return mustAsk
	case answered:
		return stillWanted
	case age < max(me.AnswerTime, min(holders.answerTime(), longestAnswerTime)):
		return awaitingAnswers
	}
	return nobodyElse
}
