package policy

import (
	"testing"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

func TestFailuresShortOfTheStreakAreIntermittent(t *testing.T) {
	for results, want := range map[string]bool{
		"UBUUBUUB":                true,
		"UBBUB":                   true,
		"UBBUU":                   false, // one blip
		"UBUUUB":                  false,
		"UBUBUBUUUUUUUUUUU":       true,
		"UBUBUBUUUUUUUUUUUU":      false, // the first has aged out
		"UBUBBBBU":                false, // an outage that was told of
		"U?U?U?U":                 false,
		"UBUUUUUUUUUUUUUUUUBUUUB": false,
	} {
		streak, verdict := Streak{Failures: 3, Successes: 1}, model.Unknown
		for _, letter := range results {
			result := map[rune]model.State{'U': model.Up, 'B': model.Black}[letter]
			if streak.Observe(verdict, result) {
				verdict = result
			}
		}
		if _, got := streak.Intermittent(); got != want {
			t.Errorf("%s: intermittent = %t, want %t", results, got, want)
		}
	}
}
