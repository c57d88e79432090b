package probe

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

func TestWebhooksVerdictWhenSomeAreOutOfSight(t *testing.T) {
	obstacle := func(code int32, message string) *admission.ReadError {
		return &admission.ReadError{Need: "create pods", Err: &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message}}}
	}
	var (
		denied     = obstacle(403, `pods is forbidden: User "u" cannot create`)
		alive      = admission.Finding{Status: webhook.Status{Hook: &webhook.Hook{Name: "alive"}, Health: webhook.Alive}}
		dead       = admission.Finding{Status: webhook.Status{Hook: &webhook.Hook{Name: "dead"}, Health: webhook.Broken}}
		deadOpen   = admission.Finding{Status: webhook.Status{Hook: &webhook.Hook{Name: "open", FailOpen: true}, Health: webhook.Broken}}
		suspect    = admission.Finding{Status: webhook.Status{Hook: &webhook.Hook{Name: "suspect", FailOpen: true}, Health: webhook.Suspect}}
		deleteOnly = admission.Finding{Status: webhook.Status{Hook: &webhook.Hook{Name: "x"}}}
		notGranted = admission.Finding{Status: webhook.Status{Hook: &webhook.Hook{Name: "x"}}, Obstacle: denied}
		throttled  = admission.Finding{Status: webhook.Status{Hook: &webhook.Hook{Name: "x"}}, Obstacle: obstacle(429, "")}
	)
	of := func(findings ...admission.Finding) admission.Survey { return admission.Survey{Findings: findings} }
	for name, tc := range map[string]struct {
		probe  webhooks
		survey admission.Survey
		state  State
		reason string
	}{
		"no safe request must not block a release": {webhooks{}, of(deleteOnly), Up, "WebhooksNotExercised"},
		"nor must one missing grant":               {webhooks{}, of(alive, notGranted), Up, "WebhooksNotExercised"},
		"no grant at all":                          {webhooks{}, of(notGranted), Unknown, "NotPermitted"},
		"a culprit that we can no longer try":      {webhooks{blamed: []string{"x"}}, of(alive, notGranted), Unknown, "NotPermitted"},
		"throttling is no recovery":                {webhooks{}, of(deadOpen, throttled), Unknown, "Throttled"},
		"nor does it hide a dead one":              {webhooks{}, of(throttled, dead), Black, "WebhookFailing"},
		"one of two hangs":                         {webhooks{}, of(suspect, suspect), Degraded, "WebhookTimeout"},
		"a named one was deleted":                  {webhooks{names: []string{"x"}}, of(), Up, "NothingMatched"},
		"a named one may be a conversion webhook":  {webhooks{names: []string{"x"}}, admission.Survey{NoDefinitions: denied}, Unknown, "NotPermitted"},
	} {
		if got := tc.probe.judge(tc.survey); got.State != tc.state || got.Reason != tc.reason {
			t.Errorf("%s: %s %s, want %s %s", name, got.State, got.Reason, tc.state, tc.reason)
		}
	}
}

func TestWebhooksThatNoDryRunReachesMatchNothingUnlessThatHidesAWarning(t *testing.T) {
	unreached := admission.Finding{Status: webhook.Status{Hook: &webhook.Hook{Name: "x"}, Unreached: true}}
	for name, test := range map[string]struct {
		isDefault      bool
		warnings       []string
		matchesNothing bool
	}{
		"a config's probe":                {false, nil, true},
		"a config's probe with a warning": {false, []string{"look"}, true},
		"a default probe":                 {true, nil, true},
		"a default probe with a warning":  {true, []string{"look"}, false},
	} {
		p, survey := webhooks{isDefault: test.isDefault}, admission.Survey{Findings: []admission.Finding{unreached}, Warnings: test.warnings}
		result := p.judge(survey)
		p.remark(&result, survey, time.Now())
		if unseen := result.Evidence.Unseen; result.State != Up || (unseen != nil) != test.matchesNothing {
			t.Errorf("%s: %s, with %+v unseen", name, result.State, unseen)
		}
	}
}
