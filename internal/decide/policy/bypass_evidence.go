package policy

import (
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// This file says what shows that a webhook is dead, and that it has recovered. A [WebhookSituation] is made of that.

// leaseRenewalWitness is stored in a [BypassRecord].
const leaseRenewalWitness = "leaseRenewal"

// BypassVerdicts returns those that a bypass goes by. A default probe only informs.
func BypassVerdicts(spec config.Target, verdicts []verdict.Verdict) []verdict.Verdict {
	return slices.DeleteFunc(slices.Clone(verdicts), func(v verdict.Verdict) bool { return spec.IsDefaultProbe(v.Name) })
}

// WitnessOf returns the kind of the Black probe that names the webhook, or "". It prefers leaseRenewal,
// which also tells us that Lease writes pass through the webhook.
func WitnessOf(verdicts []verdict.Verdict, webhook string) (kind string) {
	for _, v := range verdicts {
		if v.State == model.Black && slices.Contains(v.Culprits, webhook) && kind != leaseRenewalWitness {
			kind = v.Kind
		}
	}
	return kind
}

// RecentVerdicts returns those that were confirmed within their probe's interval and timeout.
func RecentVerdicts(probes []config.Probe, verdicts []verdict.Verdict, now time.Time) (recent []verdict.Verdict) {
	for _, p := range probes {
		if v := verdict.Named(verdicts, p.Name); now.Sub(v.Confirmed) <= p.Interval+p.Timeout {
			recent = append(recent, v)
		}
	}
	return recent
}

// AllUnknown reports whether no probe can see.
func AllUnknown(verdicts []verdict.Verdict) bool {
	return !slices.ContainsFunc(verdicts, func(v verdict.Verdict) bool { return v.State != model.Unknown })
}

// ProbesThrough returns the probes whose kind of dry run passes through a webhook, which the given witness has named.
func ProbesThrough(probes []config.Probe, webhook, witness string) (through []config.Probe) {
	leasesMayPass := witness == leaseRenewalWitness || witness == ""
	for _, p := range probes {
		covers := p.Webhooks != nil && (len(p.Webhooks.Names) == 0 || slices.Contains(p.Webhooks.Names, webhook))
		if covers || p.LeaseRenewal != nil && leasesMayPass {
			through = append(through, p)
		}
	}
	return through
}

// MayBeOver reports whether the webhook's answers to our dry runs count toward its recovery. While a probe blames it they
// count only if there is a Doubt.
func (o *WebhookOutage) MayBeOver(witness string) bool { return o.Open() && (witness == "" || o.Doubt) }

// SettleDoubt takes the dry runs so far, and reports whether they end a Doubt. They do if the latest went unanswered.
func (o *WebhookOutage) SettleDoubt(answers *AnswerStreak) (settled bool) {
	if !o.Doubt || answers.count > 0 {
		return false
	}
	o.Doubt = false
	return true
}

// An AnswerStreak counts the dry runs in a row that a webhook has answered.
type AnswerStreak struct {
	// LastTried is when the latest dry run ended, answered or not.
	LastTried time.Time

	count, needed int
	since         time.Time
}

// Add takes the outcome of a dry run, and the successThreshold of the probe that it was made for.
func (s *AnswerStreak) Add(answered bool, needed int, now time.Time) {
	if !answered {
		*s = AnswerStreak{LastTried: now}
		return
	}
	if s.count == 0 {
		s.since = now
	}
	s.count, s.needed, s.LastTried = s.count+1, needed, now
}

// AnsweringSince is zero until the streak is long enough.
func (s *AnswerStreak) AnsweringSince() time.Time {
	if s.count < s.needed {
		return time.Time{}
	}
	return s.since
}
