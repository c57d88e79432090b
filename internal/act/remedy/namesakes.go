package remedy

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

// namesakes makes the dry runs that tell webhooks of one name apart.
type namesakes struct {
	policy.Namesakes
	surveyor *admission.Surveyor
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
		case known == nil || !slices.Equal(known.Configurations, sharing):
			b.namesakes[name] = &namesakes{
				Namesakes: policy.Namesakes{Configurations: sharing, AnswersNeeded: b.Spec.SuccessThreshold},
				surveyor:  admission.NewSurveyor(b.Cluster, []string{name}, cmp.Or(b.Spec.Timeout, config.DefaultTimeout)),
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
	var seen []webhook.Status
	for _, f := range findings {
		seen = append(seen, f.Status)
		failed = cmp.Or(failed, f.Obstacle)
	}
	var obstacle string
	if failed != nil {
		obstacle = failed.Error()
	}
	return n.Observe(seen, obstacle, time.Now())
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

// spared ends the status of a bypass with the configurations that get none. n may be nil.
func (n *namesakes) spared() string {
	if n == nil || len(n.Spared()) == 0 {
		return ""
	}
	return "; the webhook of this name in " + strings.Join(n.Spared(), " and ") + " is not seen to be dead"
}
