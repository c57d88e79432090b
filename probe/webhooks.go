package probe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

// WebhookOptions tune [Webhooks].
type WebhookOptions struct {
	// ReadTimeout bounds each of its reads. If zero, it is the config's default.
	ReadTimeout time.Duration
	// Hurried tries all webhooks at once, for a person who waits. Each that hangs then keeps a seat at the apiserver.
	Hurried bool
	// Default is set for a default probe, which is left out of the report if it matches nothing.
	Default bool
}

// Webhooks returns a probe that sends a dry run through each admission and conversion webhook and, unless the spec
// names webhooks, through each ValidatingAdmissionPolicy that can deny.
//
// A dry run outwaits the webhooks on its way, which can take 35 seconds, so give the
// probe no deadline. The culprits that fail closed come first; a conversion webhook goes by its
// CustomResourceDefinition's name. The warnings tell of webhooks that could not be tried.
func Webhooks(cluster *kube.Connection, spec config.WebhooksProbe, opts WebhookOptions) Probe {
	surveyor := admission.NewSurveyor(cluster, spec.Names, cmp.Or(opts.ReadTimeout, config.DefaultTimeout))
	surveyor.Hurried = opts.Hurried
	return &webhooks{surveyor: surveyor, names: spec.Names, isDefault: opts.Default}
}

type webhooks struct {
	surveyor  *admission.Surveyor
	names     []string
	isDefault bool
	// blamed are the culprits of the latest Black. Losing sight of one is not a recovery.
	blamed []string
	// onsets are when the faults of the latest look that saw were first seen.
	onsets map[evidence.Subject]time.Time
}

var webhookFaults = map[webhook.Fault]Result{
	webhook.Failing:     {Reason: model.ReasonWebhookFailing, Message: "cannot be called"},
	webhook.Refused:     {Reason: model.ReasonWebhookRefused, Message: "refuses connections"},
	webhook.Hanging:     {Reason: model.ReasonWebhookTimeout, Message: "hangs until its timeout"},
	webhook.BadTLS:      {Reason: model.ReasonWebhookTLSError, Message: "fails the TLS handshake"},
	webhook.NoService:   {Reason: model.ReasonWebhookServiceMissing, Message: "points to a missing Service"},
	webhook.NoEndpoints: {Reason: model.ReasonWebhookNoEndpoints, Message: "has no ready endpoint"},
	webhook.Unreachable: {Reason: model.ReasonWebhookUnreachable, Message: "is unreachable"},
	webhook.BadReply:    {Reason: model.ReasonWebhookBadReply, Message: "sends a bad reply"},
	webhook.NoTunnel:    {Reason: model.ReasonTunnelUnavailable, Message: "cannot be dialled"},
}

func (p *webhooks) Probe(ctx context.Context) Result {
	survey, failed := p.surveyor.Survey(ctx)
	if failed != nil {
		result := couldNotLook(failed.Err, failed.Need)
		result.Warnings = survey.Warnings
		return result
	}
	result := p.judge(survey)
	if err := ctx.Err(); err != nil && result.State != Black {
		result = couldNotLook(err, "try every webhook")
	}
	if result.State != Unknown {
		p.blamed = nil
	}
	if result.State == Black {
		p.blamed = result.Culprits
	}
	result.Evidence.Faults, result.Evidence.Works = backendFaults(survey.Findings), pathsProven(survey.Findings)
	blamePolicies(&result, survey.Denials)
	p.date(result)
	p.remark(&result, survey, time.Now())
	return result
}

// date gives each fault its own beginning, since a second backend can die while the probe is Black already.
func (p *webhooks) date(result Result) {
	onsets := map[evidence.Subject]time.Time{}
	if result.State == Unknown {
		maps.Copy(onsets, p.onsets)
	}
	for i, f := range result.Evidence.Faults {
		onsets[f.Subject] = cmp.Or(p.onsets[f.Subject], time.Now())
		result.Evidence.Faults[i].Since = onsets[f.Subject]
	}
	p.onsets = onsets
}

func (p *webhooks) judge(survey admission.Survey) Result {
	var closed, open, unseen []admission.Finding
	var suspects []string
	alive := 0
	for _, f := range survey.Findings {
		switch {
		case f.Health == webhook.Alive:
			alive++
		case f.Health == webhook.Suspect:
			suspects = append(suspects, f.Hook.Name)
		case f.Health == webhook.NotExercised:
			unseen = append(unseen, f)
		case f.Hook.FailOpen || f.Idle:
			open = append(open, f)
		default:
			closed = append(closed, f)
		}
	}
	if len(closed) > 0 {
		return blameWebhooks(Black, append(closed, open...))
	}
	if result, blind := p.blind(survey, unseen); blind {
		return result
	}
	switch {
	case len(open) > 0:
		return blameWebhooks(Degraded, open)
	case len(suspects) > 0:
		return Result{State: Degraded, Reason: webhookFaults[webhook.Hanging].Reason,
			Message: "one of these webhooks hangs and fails open; grant get /metrics to learn which: " + firstFew(suspects)}
	case len(survey.Findings) == 0 && len(p.names) > 0:
		return nothingMatched("no webhook is named " + firstFew(p.names))
	case len(survey.Findings) == 0:
		return Result{State: Up, Reason: model.ReasonNoWebhooks, Message: "no webhooks to try"}
	case len(unseen) == 0:
		return Result{State: Up, Reason: model.ReasonWebhooksAnswer, Message: fmt.Sprintf("%d of %d webhooks answered", alive, alive)}
	}
	result := Result{State: Up, Reason: model.ReasonWebhooksNotExercised,
		Message: fmt.Sprintf("%d of %d webhooks answered, and %d could not be tried", alive, len(survey.Findings), len(unseen))}
	// Whoever names a webhook asks about that one, and we cannot vouch for it.
	if len(p.names) > 0 {
		result.State = Unknown
	}
	return result
}

// blind returns Unknown if what we could not do must keep dependents as they are. A grant that is missing for a few
// webhooks must not, or a role that lists its resources would never let a hold end: see [evidence.Evidence.Unseen].
func (p *webhooks) blind(survey admission.Survey, unseen []admission.Finding) (Result, bool) {
	if failed := survey.NoDefinitions; failed != nil && (!admission.NotGranted(failed.Err) || len(p.missing(survey)) > 0) {
		return couldNotLook(failed.Err, failed.Need), true
	}
	for _, f := range unseen {
		if f.Hidden && slices.Contains(p.blamed, f.Hook.Name) {
			return Result{Reason: model.ReasonWebhooksNotExercised, Message: fmt.Sprintf("cannot tell whether %s has recovered: %s", f.Hook, f.Detail)}, true
		}
		if f.Obstacle == nil {
			continue
		}
		if !admission.NotGranted(f.Obstacle.Err) || len(unseen) == len(survey.Findings) || len(p.names) > 0 || slices.Contains(p.blamed, f.Hook.Name) {
			if untried := forbidden(unseen); len(untried) > 0 && admission.NotGranted(f.Obstacle.Err) {
				return mayNotTry(untried), true
			}
			result := couldNotLook(f.Obstacle.Err, f.Obstacle.Need)
			result.Message += fmt.Sprintf(" (a dry run, for %s)", f.Hook)
			return result, true
		}
	}
	return Result{}, false
}

func blameWebhooks(state State, broken []admission.Finding) Result {
	var culprits []culprit
	for _, f := range broken {
		fault, policy := webhookFaults[f.Fault], "fails closed"
		if f.Hook.FailOpen {
			policy = "fails open"
		}
		culprits = append(culprits, culprit{f.Hook.Name, fault.Reason, fmt.Sprintf("%s %s: %s (%s, %s, at %s)",
			f.Hook, fault.Message, briefly(f.Detail), policy, f.Hook.Owner(), f.Hook.Backend())})
	}
	return blame(state, culprits)
}

func (p *webhooks) missing(survey admission.Survey) []string {
	return slices.DeleteFunc(slices.Clone(p.names), func(name string) bool {
		return slices.ContainsFunc(survey.Findings, func(f admission.Finding) bool { return f.Hook.Name == name })
	})
}
