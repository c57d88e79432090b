package remedy

import (
	"cmp"
	"fmt"
	"time"
)

// mostReverts is how often a webhook's owner may take our entry out before we stop putting it back.
const mostReverts = 3

// An ending is why a bypass stopped while its webhook was still dead.
type ending string

const (
	expired  ending = "expired"
	reverted ending = "reverted"
)

func (e ending) explain() string {
	why := "maxDuration is over"
	if e == reverted {
		why = fmt.Sprintf("the configuration's owner keeps reverting the edit (%d times), so we have stopped", mostReverts)
	}
	return why + "; no further bypass until the webhook has answered again"
}

// A plan is the wanted standing of one webhook, and the reason for it.
type plan struct {
	standing
	why string
	// refused is set when a dead webhook is left without a bypass.
	refused bool
	// closes is set when the outage is over, as far as we are concerned.
	closes bool
}

// An outage is what we remember of one webhook in one configuration, from its failure to its recovery.
// The owner of a configuration can erase our record along with the entry; this keeps the limits in force even so.
type outage struct {
	last    standing
	reverts int
	// doubt is set when another instance's bypass has gone. It may have seen the recovery before our probes have.
	doubt bool
}

// note takes in what the cluster has now.
func (o *outage) note(have standing, instance string) {
	switch {
	case !have.OffUntil.IsZero():
		*o = outage{}
	case o.last.entry && !have.entry && have.Ended == "":
		o.reverts++
		o.doubt = o.last.Owner != instance
	}
	o.last.entry = have.entry
	if !have.Since.IsZero() {
		o.last.record = have.record
	}
}

// wrote takes in a plan that was carried out.
func (o *outage) wrote(p plan, instance string) {
	if p.closes {
		*o = outage{}
	}
	o.last.entry = p.entry // our own removal is no revert
	o.note(p.standing, instance)
}

// open reports whether a recovery would change anything.
func (o *outage) open() bool { return o.last.entry || !o.last.Since.IsZero() }

// A situation is all that decides about one webhook, besides its standing and its outage.
type situation struct {
	now         time.Time
	instance    string
	maxDuration time.Duration
	// listed is whether the config allows a bypass of this webhook.
	listed bool
	// witness is the kind of Black probe that names the webhook, if one does.
	witness string
	// answeringSince is when dry runs began to get through the webhook again, or zero.
	answeringSince time.Time
	// blind is set while every probe is Unknown.
	blind    bool
	withheld string
}

func (s situation) decide(have standing, o outage) plan {
	cleared := standing{record: record{OffUntil: have.OffUntil}}
	switch {
	case !s.listed && have.abandoned(s.instance, s.now):
		return plan{standing: cleared, why: "webhookBypass no longer names it", closes: true}
	case !s.listed:
		return plan{standing: have}
	case have.entry && !have.Since.IsZero() && !s.now.Before(s.expiry(have.record)):
		// Even when blind, and whoever made it: the limit is a promise to the webhook's owner.
		have.entry, have.Ended = false, expired
		return plan{standing: have, why: expired.explain()}
	case s.blind:
		return plan{standing: have}
	case s.recovered(have):
		return plan{standing: cleared, why: "the webhook answers again", closes: true}
	case have.entry && have.Since.IsZero():
		have.record = s.begin(o)
		return plan{standing: have}
	case s.now.Before(have.OffUntil):
		return plan{standing: have, why: "`blackwatch release` keeps the bypass off until " + rfc3339(have.OffUntil), refused: s.witness != ""}
	}
	have.OffUntil = time.Time{}
	if have.entry {
		return plan{standing: have}
	}
	return s.decideNew(have, o)
}

// decideNew decides about a webhook that has no entry.
func (s situation) decideNew(have standing, o outage) plan {
	dead, next := s.witness != "", s.begin(o)
	switch ended := cmp.Or(have.Ended, o.last.Ended); {
	case ended != "":
		return plan{standing: have, why: ended.explain(), refused: dead}
	case !dead || o.doubt:
		return plan{standing: have}
	case s.withheld != "":
		return plan{standing: have, why: s.withheld, refused: true}
	case o.reverts >= mostReverts:
		next.Ended = reverted
	case !s.now.Before(s.expiry(next)):
		next.Ended = expired
	default:
		return plan{standing: standing{entry: true, record: next}}
	}
	return plan{standing: standing{record: next}, why: next.Ended.explain(), refused: true}
}

// begin returns our record for a bypass. One that is put back keeps its first start.
func (s situation) begin(o outage) record {
	since := o.last.Since
	if since.IsZero() {
		since = s.now.UTC().Truncate(time.Millisecond)
	}
	return record{Owner: s.instance, Since: since, Expires: since.Add(s.maxDuration), Witness: cmp.Or(o.last.Witness, s.witness)}
}

// abandoned reports whether a bypass that our config does not cover is in nobody else's care.
func (s standing) abandoned(instance string, now time.Time) bool {
	return s.Owner == instance || s.entry && !s.Expires.IsZero() && now.Sub(s.Expires) >= foreignPatience
}

// expiry follows the maker's config, so that a reload can lengthen or shorten a bypass.
func (s situation) expiry(r record) time.Time {
	if s.listed && (r.Owner == s.instance || r.Expires.IsZero()) {
		return r.Since.Add(s.maxDuration)
	}
	return r.Expires
}

func (s situation) recovered(have standing) bool {
	if s.witness != "" || s.answeringSince.IsZero() {
		return false
	}
	foreign := have.entry && have.Owner != "" && have.Owner != s.instance
	return !foreign || s.now.Sub(s.answeringSince) >= foreignPatience
}
