package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

const (
	// mostReverts is how often a webhook's owner may take our entry out before we stop putting it back.
	mostReverts = 3
	// LongestBypass ends a bypass whatever its record says, so that a made-up end cannot keep one for ever.
	LongestBypass = config.LongestBypass
	// unrecordedLife is how long an entry with no readable record stays. A maker that runs mends the record sooner.
	unrecordedLife = time.Minute
	// foreignRemovalDelay lets a maker that runs end its own bypass, and record why.
	foreignRemovalDelay = 5 * time.Second
)

// A BypassEnding is why a bypass stopped while its webhook was still dead.
type BypassEnding string

const (
	expired  BypassEnding = "expired"
	reverted BypassEnding = "reverted"
)

func (e BypassEnding) explain() string {
	why := "maxDuration is over"
	if e == reverted {
		why = fmt.Sprintf("the configuration's owner keeps reverting the edit (%d times), so we have stopped", mostReverts)
	}
	return why + "; no further bypass until the webhook has answered again"
}

// BypassRecord is what the annotation says of one webhook. Its JSON form is stored, and stays readable in every later release.
type BypassRecord struct {
	Owner   string    `json:"owner,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	// Witness is the kind of probe that named the webhook.
	Witness string `json:"witness,omitempty"`
	// Ended bars another bypass until the webhook has answered.
	Ended BypassEnding `json:"ended,omitempty"`
	// OffUntil is set by `release`.
	OffUntil time.Time `json:"offUntil,omitzero"`
}

// Readable reports whether the record has a start and an end that can be believed. Clocks may be far apart.
func (r BypassRecord) Readable(now time.Time) bool {
	return !r.Since.IsZero() && !r.Expires.IsZero() && r.Since.Before(now.Add(LongestBypass))
}

// End is when a readable record says that its bypass is over.
func (r BypassRecord) End() time.Time { return r.Since.Add(min(r.Expires.Sub(r.Since), LongestBypass)) }

// Bypass is all that we have left on one webhook.
type Bypass struct {
	Entry bool
	BypassRecord
}

// A BypassPlan is the wanted standing of one webhook, and the reason for it.
type BypassPlan struct {
	Bypass
	Why string
	// Refused is set when a dead webhook is left without a bypass.
	Refused bool
	// Closes is set when the outage is over, as far as we are concerned.
	Closes bool
}

// A WebhookOutage is what we remember of one webhook in one configuration, from its failure to its recovery.
// The owner of a configuration can erase our record along with the entry; this keeps the limits in force even so.
type WebhookOutage struct {
	Last    Bypass
	reverts int
	// Doubt is set when another instance's bypass has gone. It may have seen the recovery before our probes have.
	Doubt bool
	// unrecordedSince is when we first saw the entry without a readable record.
	unrecordedSince time.Time
}

// Note takes in what the cluster has now.
func (o *WebhookOutage) Note(have Bypass, instance string, now time.Time) {
	switch {
	case !have.OffUntil.IsZero() && !have.Entry:
		*o = WebhookOutage{}
	case o.Last.Entry && !have.Entry && have.Ended == "":
		o.reverts++
		o.Doubt = o.Last.Owner != instance
	}
	o.Last.Entry = have.Entry
	if have.Readable(now) {
		o.Last.BypassRecord = have.BypassRecord
	}
	if have.Entry && !have.Readable(now) {
		o.unrecordedSince = cmp.Or(o.unrecordedSince, now)
	} else {
		o.unrecordedSince = time.Time{}
	}
}

// Wrote takes in a plan that was carried out.
func (o *WebhookOutage) Wrote(p BypassPlan, instance string, now time.Time) {
	if p.Closes {
		*o = WebhookOutage{}
	}
	o.Last.Entry = p.Entry // our own removal is no revert
	o.Note(p.Bypass, instance, now)
}

// Open reports whether a recovery would change anything.
func (o *WebhookOutage) Open() bool { return o.Last.Entry || !o.Last.Since.IsZero() }

// A WebhookSituation is all that decides about one webhook, besides its standing and its outage.
type WebhookSituation struct {
	Now         time.Time
	Instance    string
	MaxDuration time.Duration
	// Listed is whether the config allows a bypass of this webhook.
	Listed bool
	// Witness is the kind of Black probe that names the webhook, if one does.
	Witness string
	// WitnessIsOld is set if that probe is overdue. A look that outwaits webhooks can also hide a pause of the daemon.
	WitnessIsOld bool
	// Unproven says why it is not known whether the witness means this webhook, or another of its name.
	Unproven string
	// AnsweringSince is when dry runs began to get through the webhook again, or zero.
	AnsweringSince time.Time
	// Blind is set while every probe is Unknown.
	Blind bool
	Bar   model.Bar
}

// Decide returns how the webhook should stand.
func (s WebhookSituation) Decide(have Bypass, o WebhookOutage) BypassPlan {
	cleared := Bypass{BypassRecord: BypassRecord{OffUntil: have.OffUntil}}
	due := have.Entry && !s.Now.Before(s.Removal(have, o))
	switch {
	case !s.Listed && due:
		return BypassPlan{Bypass: cleared, Why: "its time is over, and its maker has not removed it", Closes: true}
	case !s.Listed:
		return BypassPlan{Bypass: have}
	case due:
		// Even when blind, and whoever made it: the limit is a promise to the webhook's owner.
		if !have.Readable(s.Now) {
			have.BypassRecord = s.begin(o)
		}
		have.Entry, have.Ended = false, expired
		return BypassPlan{Bypass: have, Why: expired.explain()}
	case !s.Blind && s.recovered(have):
		return BypassPlan{Bypass: cleared, Why: "the webhook answers again", Closes: true}
	case have.Entry && !have.Readable(s.Now):
		have.BypassRecord = s.begin(o)
		return BypassPlan{Bypass: have}
	case have.Entry && have.Owner == s.Instance:
		// Others end it by its record, so that has to follow a change of maxDuration.
		have.Expires = have.Since.Add(s.MaxDuration)
		return BypassPlan{Bypass: have}
	case s.Blind:
		return BypassPlan{Bypass: have}
	case s.Now.Before(have.OffUntil):
		return BypassPlan{Bypass: have, Why: "`blackwatch release` keeps the bypass off until " + rfc3339(have.OffUntil), Refused: s.Witness != ""}
	}
	have.OffUntil = time.Time{}
	if have.Entry {
		return BypassPlan{Bypass: have}
	}
	return s.decideNew(have, o)
}

// decideNew decides about a webhook that has no entry.
func (s WebhookSituation) decideNew(have Bypass, o WebhookOutage) BypassPlan {
	dead, next := s.Witness != "", s.begin(o)
	switch ended := cmp.Or(have.Ended, o.Last.Ended); {
	case ended != "":
		return BypassPlan{Bypass: have, Why: ended.explain(), Refused: dead}
	case !dead || o.Doubt || s.WitnessIsOld:
		return BypassPlan{Bypass: have}
	case s.Unproven != "":
		return BypassPlan{Bypass: have, Why: s.Unproven, Refused: true}
	case s.Bar.Applies():
		return BypassPlan{Bypass: have, Why: s.Bar.Why, Refused: true}
	case o.reverts >= mostReverts:
		next.Ended = reverted
	case !s.Now.Before(next.End()):
		next.Ended = expired
	default:
		return BypassPlan{Bypass: Bypass{Entry: true, BypassRecord: next}}
	}
	return BypassPlan{Bypass: Bypass{BypassRecord: next}, Why: next.Ended.explain(), Refused: true}
}

// begin returns our record for a bypass. One that is put back keeps its first start.
func (s WebhookSituation) begin(o WebhookOutage) BypassRecord {
	since := o.Last.Since
	if since.IsZero() {
		since = s.Now.UTC().Truncate(time.Millisecond)
	}
	return BypassRecord{Owner: s.Instance, Since: since, Expires: since.Add(s.MaxDuration), Witness: cmp.Or(o.Last.Witness, s.Witness)}
}

// Expiry is when an entry's time is over. It follows the maker's config, so that a reload can lengthen or shorten it.
func (s WebhookSituation) Expiry(have Bypass, o WebhookOutage) time.Time {
	switch {
	case !have.Readable(s.Now):
		return cmp.Or(o.unrecordedSince, s.Now).Add(unrecordedLife)
	case s.Listed && have.Owner == s.Instance:
		have.Expires = have.Since.Add(s.MaxDuration)
	}
	return have.End()
}

// Removal is when we take an entry out, however its webhook fares.
func (s WebhookSituation) Removal(have Bypass, o WebhookOutage) time.Time {
	if s.Listed {
		return s.Expiry(have, o)
	}
	return s.Expiry(have, o).Add(foreignRemovalDelay)
}

func (s WebhookSituation) recovered(have Bypass) bool {
	if s.Witness != "" || s.AnsweringSince.IsZero() {
		return false
	}
	foreign := have.Entry && have.Owner != "" && have.Owner != s.Instance
	return !foreign || s.Now.Sub(s.AnsweringSince) >= ForeignPatience
}
