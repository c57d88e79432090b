package probe

import (
	"testing"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

func TestACulpritThatBecomesHiddenHasNotRecovered(t *testing.T) {
	survey := admission.Survey{Findings: []admission.Finding{
		{Status: webhook.Status{Hook: &webhook.Hook{Name: "denies"}, Health: webhook.Alive}},
		{Status: webhook.Status{Hook: &webhook.Hook{Name: "behind"}, Health: webhook.NotExercised, Hidden: true}},
	}}
	for blamed, want := range map[string]State{"behind": Unknown, "denies": Up} {
		if got := (&webhooks{blamed: []string{blamed}}).judge(survey).State; got != want {
			t.Errorf("after %s was blamed: %s, want %s", blamed, got, want)
		}
	}
}
