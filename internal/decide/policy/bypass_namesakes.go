package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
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

// surelyBlocks counts a webhook that fails open only if it hangs, since controllers give up before the apiserver does.
func surelyBlocks(w webhook.Status) bool {
	return w.Health == webhook.Broken && !w.Unsure && !w.Idle && (!w.Hook.FailOpen || w.Fault == webhook.Hanging)
}

// Observe takes a survey, and reports whether it changes which are known to be dead.
func (n *Namesakes) Observe(seen []webhook.Status, obstacle string, now time.Time) (news bool) {
	var dead, alive []string
	for _, w := range seen {
		deadBehindItsBypass := w.Hook.Bypassed && slices.Contains(n.dead, w.Hook.Owner())
		switch {
		case w.Health == webhook.Alive:
			alive = append(alive, w.Hook.Owner())
		case surelyBlocks(w), deadBehindItsBypass:
			dead = append(dead, w.Hook.Owner())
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
