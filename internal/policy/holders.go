package policy

import (
	"maps"
	"slices"
	"time"
)

const (
	// rollCallInterval paces the roll calls of a disagreement that lasts. Each costs two writes to every held object.
	rollCallInterval = time.Minute
	// longestAnswerTime bounds what a record can make us wait.
	longestAnswerTime = 5 * time.Minute
)

// Holders are the dependents that want one hold kept: of two daemons that elect no leader, or of two entries whose
// selectors overlap. A holder may have died, so one that would release the hold first calls the roll. That takes no
// clocks that agree, and no write while there is one holder.
//
// The JSON form is stored, and stays readable in every later release. A record with no Holders is anybody's to end.
type Holders struct {
	// RollCall is the number of the latest roll call, and Answered the latest that each holder has answered.
	RollCall int            `json:"rollCall,omitempty"`
	Answered map[string]int `json:"answered"`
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
	return h.includes(holder) && h.Answered[holder] == h.RollCall
}

// awaits reports whether a holder has yet to join the holders, or to answer their latest roll call.
func (h *Holders) awaits(me Holder) bool { return me.Name != "" && !h.hasAnswered(me.Name) }

// answeredBy returns the holders once one has joined them, or answered.
func (h *Holders) answeredBy(me Holder) *Holders {
	if me.Name == "" {
		return h
	}
	next := h.clone()
	next.Answered[me.Name] = next.RollCall
	next.AnswerSeconds = max(next.AnswerSeconds, int(me.AnswerTime.Round(time.Second).Seconds()))
	return next
}

// calledBy returns the holders once one has left them, and has asked the rest whether they still want the hold.
func (h *Holders) calledBy(me string) *Holders {
	next := h.clone()
	delete(next.Answered, me)
	next.RollCall++
	return next
}

func (h *Holders) clone() *Holders {
	next := &Holders{Answered: map[string]int{}}
	if h != nil {
		next.RollCall, next.AnswerSeconds = h.RollCall, h.AnswerSeconds
		maps.Copy(next.Answered, h.Answered)
	}
	return next
}

// A Holder is one dependent of one installation, and how its roll calls stand.
type Holder struct {
	// Name is empty for a subject that is never shared, and for a person who releases it.
	Name string
	// HasCalled is set once it has called the roll since it last came to want a release.
	HasCalled bool
	// AnswerTime is how long it may take to answer, and the least that it gives the others.
	AnswerTime time.Duration
}

// A rollCallState is what a holder that wants a release knows of the others.
type rollCallState int

const (
	nobodyElse      rollCallState = iota // there is no other, or none has answered in time
	mustCall                             // it is time to ask
	awaitingAnswers                      // the others have been asked, and have time left
	stillWanted                          // another has lately answered
)

// askOthers returns what a holder must do before it may end a hold or an override. It reports whether others stand in the way.
func (me Holder) askOthers(o Object) (step Step, blocked bool) {
	holders := o.Stakeholders()
	state := me.rollCall(holders, o.RollCallAge)
	if state == mustCall {
		return amended(o, CallRoll, holders.calledBy(me.Name), o.HeldUntil), true
	}
	return Step{AwaitsAnswers: state == awaitingAnswers}, state != nobodyElse
}

// rollCall takes for how long the object has been seen at its latest roll call.
func (me Holder) rollCall(holders *Holders, age time.Duration) rollCallState {
	others := holders.Others(me.Name)
	answered := slices.ContainsFunc(others, holders.hasAnswered)
	switch {
	case len(others) == 0:
		return nobodyElse
	case holders.includes(me.Name), answered && (!me.HasCalled || age >= rollCallInterval):
		return mustCall
	case answered:
		return stillWanted
	case age < max(me.AnswerTime, min(time.Duration(holders.AnswerSeconds)*time.Second, longestAnswerTime)):
		return awaitingAnswers
	}
	return nobodyElse
}
