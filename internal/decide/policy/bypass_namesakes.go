package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Namesakes are the webhooks of one name in several configurations, while a probe blames that name.
// A verdict does not say which of them is meant, so dry runs of our own have to.
type Namesakes struct {
	Configurations []string
	// AnswersNeeded is how many surveys in a row show a recovery.
	AnswersNeeded int
	// Surveyed is zero until the first survey has ended.
	Surveyed time.Time

	// dead and answers go by configuration.
	dead    []string
	answers map[string]AnswerStreak
	// obstacle is what kept the survey from seeing, if anything did.
	obstacle string
}

// A Namesake is what a survey saw of the webhook in one configuration.
type Namesake struct {
	Configuration      string
	FailOpen, Bypassed bool
	// Neither is set if no dry run reached it.
	Alive, Broken bool
	// Of one that is Broken: Unsure is set if the failure may be another namesake's, and Idle if nothing is known to need it.
	Hangs, Unsure, Idle bool
}

// surelyBlocks counts a webhook that fails open only if it hangs, since controllers give up before the apiserver does.
func (w Namesake) surelyBlocks() bool {
	return w.Broken && !w.Unsure && !w.Idle && (!w.FailOpen || w.Hangs)
}

// Observe takes a survey, and reports whether it changes which are known to be dead.
func (n *Namesakes) Observe(seen []Namesake, obstacle string, now time.Time) (news bool) {
	var dead, alive []string
	for _, w := range seen {
		deadBehindItsBypass := w.Bypassed && slices.Contains(n.dead, w.Configuration)
		switch {
		case w.Alive:
			alive = append(alive, w.Configuration)
		case w.surelyBlocks(), deadBehindItsBypass:
			dead = append(dead, w.Configuration)
		}
	}
	answers := map[string]AnswerStreak{}
	for _, configuration := range n.Configurations {
		streak := n.answers[configuration]
		streak.Add(slices.Contains(alive, configuration), n.AnswersNeeded, now)
		answers[configuration] = streak
	}
	news = n.Surveyed.IsZero() || !slices.Equal(dead, n.dead)
	n.Surveyed, n.dead, n.answers, n.obstacle = now, dead, answers, obstacle
	return news
}

// Narrow turns the situation of the name into that of its webhook in one configuration.
func (n *Namesakes) Narrow(s *WebhookSituation, configuration string) {
	switch {
	case slices.Contains(n.dead, configuration):
	case n.Surveyed.IsZero():
		s.Witness = ""
	case len(n.dead) > 0:
		streak := n.answers[configuration]
		s.Witness, s.AnsweringSince = "", streak.AnsweringSince()
	default:
		s.Unproven = fmt.Sprintf("%s each have a webhook of this name, and our dry runs do not show which is dead", strings.Join(n.Configurations, " and "))
		if n.obstacle != "" {
			s.Unproven += ": " + n.obstacle
		}
	}
}

// Spared returns the configurations that get no bypass while another does.
func (n *Namesakes) Spared() []string {
	if len(n.dead) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(n.Configurations), func(c string) bool { return slices.Contains(n.dead, c) })
}
