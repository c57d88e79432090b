package probe

import (
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/expiry"
	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

// remark adds what does not bear on dependents: what went unseen, warnings and notes. Each kind of warning takes one
// line, however many webhooks it is about, and the notes have the particulars.
func (p *webhooks) remark(result *Result, survey admission.Survey, now time.Time) {
	var risky, untried []admission.Finding
	warn := func(text string) { result.Warnings = append(result.Warnings, text) }
	for _, f := range survey.Findings {
		if f.Health == webhook.NotExercised {
			untried = append(untried, f)
			result.Evidence.Notes = append(result.Evidence.Notes, notTried(f))
		}
		if f.Risk != "" {
			risky = append(risky, f)
			result.Evidence.Notes = append(result.Evidence.Notes, blackHole(f))
		}
		result.Evidence.BypassSeen = result.Evidence.BypassSeen || f.Hook.Bypassed
		if f.Hook.Bypassed && f.Health != webhook.Broken {
			warn("a bypass of Blackwatch's is in force on " + f.Hook.String())
		}
	}

	mayNot := forbidden(untried)
	if closed := slices.DeleteFunc(slices.Clone(mayNot), failsOpen); len(closed) > 0 && result.State != Unknown {
		unknown := mayNotTry(closed)
		result.Evidence.Unseen = &evidence.Unseen{Reason: unknown.Reason, Message: unknown.Message}
	} else if len(mayNot) > 0 && result.State != Unknown {
		warn(mayNotTry(mayNot).Message)
	}
	if len(p.names) > 0 {
		for _, f := range untried {
			warn(notTried(f))
		}
	}
	if len(risky) == 1 {
		warn(blackHole(risky[0]))
	} else if len(risky) > 1 {
		warn(fmt.Sprintf("%d webhooks could black-hole the cluster if they died: %s", len(risky), evidence.List(hookNames(risky), 1)))
	}

	result.Evidence.Certificates = caBundles(survey.Findings)
	for _, ca := range result.Evidence.Certificates {
		if when := expiry.Describe(ca.NotAfter, now); when != "" {
			warn("the CA bundle of " + ca.Name + " " + when)
		}
	}
	if survey.NoDefinitions != nil {
		warn("conversion webhooks and custom resources are left out: " + survey.NoDefinitions.Error())
	}
	for _, name := range p.missing(survey) {
		warn("no webhook is named " + name)
	}
	result.Warnings = append(result.Warnings, survey.Warnings...)
	wouldHideWarnings := p.isDefault && len(result.Warnings) > 0
	if result.State == Up && noneReached(survey.Findings) && !wouldHideWarnings {
		result.Evidence.Unseen = &evidence.Unseen{Reason: model.ReasonNothingMatched, Message: "no dry run reaches any of them"}
	}
}

func noneReached(findings []admission.Finding) bool {
	return len(findings) > 0 && !slices.ContainsFunc(findings, func(f admission.Finding) bool { return !f.Unreached })
}

func failsOpen(f admission.Finding) bool { return f.Hook.FailOpen }

func notTried(f admission.Finding) string {
	return fmt.Sprintf("%s could not be tried: %s", f.Hook, briefly(f.Detail))
}

func blackHole(f admission.Finding) string {
	return fmt.Sprintf("%s could black-hole the cluster: %s", f.Hook, f.Risk)
}

// forbidden returns the webhooks that only a missing grant kept us from trying.
func forbidden(findings []admission.Finding) []admission.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f admission.Finding) bool {
		return f.Obstacle == nil || !admission.NotGranted(f.Obstacle.Err)
	})
}

func mayNotTry(hooks []admission.Finding) Result {
	var needs []string
	for _, f := range hooks {
		needs = evidence.Union(needs, f.Obstacle.Need)
	}
	which := hooks[0].Hook.String()
	if len(hooks) > 1 {
		which = evidence.Count(len(hooks), "webhook")
	}
	result := couldNotLook(hooks[0].Obstacle.Err, evidence.List(needs, 2))
	result.Message += ", for dry runs through " + which
	return result
}

// caBundles returns for each backend the bundle that expires first, under the name of its webhook if it has only one.
func caBundles(findings []admission.Finding) (bundles []evidence.Certificate) {
	position := map[evidence.Subject]int{}
	for _, f := range findings {
		backend := f.Hook.Backend()
		switch i, known := position[backend]; {
		case f.CAExpires.IsZero():
		case !known:
			position[backend] = len(bundles)
			bundles = append(bundles, evidence.Certificate{Role: expiry.WebhookCA, Name: f.Hook.String(), NotAfter: f.CAExpires})
		default:
			bundles[i].Name = "the webhooks of " + backend.String()
			bundles[i].NotAfter = model.Earliest(bundles[i].NotAfter, f.CAExpires)
		}
	}
	return bundles
}
