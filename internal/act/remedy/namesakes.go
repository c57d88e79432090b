package remedy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

// namesakes are the webhooks of one name in several configurations, while a probe blames that name.
// A verdict does not say which of them is meant, so dry runs of our own have to.
type namesakes struct {
	name           string
	configurations []string
	surveyor       *admission.Surveyor
	answersNeeded  int

	// surveyed is zero until the first survey has ended.
	surveyed time.Time
	// dead and answers go by configuration.
	dead    []string
	answers map[string]*policy.AnswerStreak
	// obstacle is what kept the survey from seeing, if anything did.
	obstacle string
}

// findNamesakes keeps what is known of a name for as long as it is blamed and shared by the same configurations.
func (b *bypass) findNamesakes(configurations []*configuration, verdicts []verdict.Verdict) {
	for _, name := range b.names() {
		var sharing []string
		for _, c := range configurations {
			if c.has(name) {
				sharing = append(sharing, c.String())
			}
		}
		switch known := b.namesakes[name]; {
		case len(sharing) < 2 || policy.WitnessOf(verdicts, name) == "":
			delete(b.namesakes, name)
		case known == nil || !slices.Equal(known.configurations, sharing):
			b.namesakes[name] = &namesakes{
				name: name, configurations: sharing, answersNeeded: b.Spec.SuccessThreshold, answers: map[string]*policy.AnswerStreak{},
				surveyor: admission.NewSurveyor(b.Cluster, []string{name}, cmp.Or(b.Spec.Timeout, config.DefaultTimeout)),
			}
		}
	}
}

// survey tries each of the webhooks, and reports whether the outcome calls for another round.
func (n *namesakes) survey(ctx context.Context) (news bool) {
	findings, failed := n.look(ctx)
	if ctx.Err() != nil {
		return false
	}
	var dead, alive []string
	for _, f := range findings {
		switch {
		case f.Health == admission.Alive:
			alive = append(alive, f.Hook.Owner())
		case surelyBlocks(f), f.Hook.Bypassed && slices.Contains(n.dead, f.Hook.Owner()):
			dead = append(dead, f.Hook.Owner())
		}
		failed = cmp.Or(failed, f.Obstacle)
	}
	news = n.surveyed.IsZero() || !slices.Equal(dead, n.dead)
	n.surveyed, n.dead, n.obstacle = time.Now(), dead, ""
	if failed != nil {
		n.obstacle = failed.Error()
	}
	for _, configuration := range n.configurations {
		n.answers[configuration] = cmp.Or(n.answers[configuration], &policy.AnswerStreak{})
		n.answers[configuration].Add(slices.Contains(alive, configuration), n.answersNeeded, n.surveyed)
	}
	return news
}

// look sees the first dead webhook on a request's way and, once that is bypassed, those that it hides.
func (n *namesakes) look(ctx context.Context) ([]admission.Finding, *admission.ReadError) {
	survey, failed := n.surveyor.Survey(ctx)
	findings := survey.Findings
	anyBypassed := slices.ContainsFunc(findings, func(f admission.Finding) bool { return f.Hook.Bypassed })
	anyHidden := slices.ContainsFunc(findings, func(f admission.Finding) bool { return f.Hidden && !f.Hook.Bypassed })
	if !anyBypassed || !anyHidden {
		return findings, failed
	}
	behind, failed := n.surveyor.SurveyPastBypasses(ctx)
	for _, seen := range behind.Findings {
		if i := slices.IndexFunc(findings, func(f admission.Finding) bool { return f.Hidden && f.Hook.Owner() == seen.Hook.Owner() }); i >= 0 {
			findings[i] = seen
		}
	}
	return findings, failed
}

// surelyBlocks counts a webhook that fails open only if it hangs, since controllers give up before the apiserver does.
func surelyBlocks(f admission.Finding) bool {
	return f.Health == admission.Broken && !f.Unsure && !f.Idle && (!f.Hook.FailOpen || f.Fault == admission.Hanging)
}

// narrow turns the situation of the name into that of its webhook in one configuration.
func (n *namesakes) narrow(s *policy.WebhookSituation, configuration string) {
	switch {
	case slices.Contains(n.dead, configuration):
	case n.surveyed.IsZero():
		s.Witness = ""
	case len(n.dead) > 0:
		s.Witness, s.AnsweringSince = "", n.answers[configuration].AnsweringSince()
	default:
		s.Unproven = fmt.Sprintf("%s each have a webhook of this name, and our dry runs do not show which is dead", strings.Join(n.configurations, " and "))
		if n.obstacle != "" {
			s.Unproven += ": " + n.obstacle
		}
	}
}

// spared ends the status of a bypass with the configurations that get none. n may be nil.
func (n *namesakes) spared() string {
	if n == nil || len(n.dead) == 0 || len(n.dead) == len(n.configurations) {
		return ""
	}
	others := slices.DeleteFunc(slices.Clone(n.configurations), func(c string) bool { return slices.Contains(n.dead, c) })
	return "; the webhook of this name in " + strings.Join(others, " and ") + " is not seen to be dead"
}
