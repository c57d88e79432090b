package peers

import (
	"testing"
	"time"
)

func TestWhenALeaseIsDeleted(t *testing.T) {
	now := time.Unix(1e9, 0)
	for name, test := range map[string]struct {
		// ours and theirs have a resource version for each look. The looks are a minute apart, and one at "!" fails.
		ours, theirs  string
		age, duration time.Duration
		// want has an x for each look that deletes it.
		want string
	}{
		"an old one that stands still": {"123", "111", 2 * time.Hour, 0, "..x"},
		"a recent one":                 {"1234", "1111", 50 * time.Minute, 0, "...."},
		"one renewed by a wrong clock": {"1234", "1234", 2 * time.Hour, 0, "...."},
		"one with a longer duration":   {"12345", "11111", 2 * time.Hour, 3 * time.Minute, "....x"},
		"while we cannot renew either": {"12234", "11111", 2 * time.Hour, 0, "....x"},
		"after a list that failed":     {"12!45", "11111", 2 * time.Hour, 0, "....x"},
	} {
		rules, got := Departures{Duration: time.Minute}, ""
		for i := range test.ours {
			var departed []LeaseVersion
			if test.ours[i] == '!' {
				rules.LostSight()
			} else {
				lease := ProbeLease{LeaseVersion{"peer", test.theirs[i : i+1]}, now.Add(-test.age), test.duration}
				departed, _ = rules.Observe(test.ours[i:i+1], []ProbeLease{lease}, now.Add(time.Duration(i)*time.Minute))
			}
			got += []string{".", "x"}[len(departed)]
		}
		if got != test.want {
			t.Errorf("%s: %s, want %s", name, got, test.want)
		}
	}
}
