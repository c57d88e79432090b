package probe

import (
	"testing"

	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

func TestACulpritThatBecomesHiddenHasNotRecovered(t *testing.T) {
	survey := admission.Survey{Findings: []admission.Finding{
		{Hook: &admission.Hook{Name: "denies"}, Health: admission.Alive},
		{Hook: &admission.Hook{Name: "behind"}, Health: admission.NotExercised, Hidden: true},
	}}
	for blamed, want := range map[string]State{"behind": Unknown, "denies": Up} {
		if got := (&webhooks{blamed: []string{blamed}}).judge(survey).State; got != want {
			t.Errorf("after %s was blamed: %s, want %s", blamed, got, want)
		}
	}
}
