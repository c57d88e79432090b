package probe

import (
	"fmt"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// A culprit is one broken thing among several that a probe looks at.
type culprit struct{ name, reason, message string }

// blame names every culprit, describes the first few, and takes its reason from the first.
func blame(state State, culprits []culprit) Result {
	const mostDescribed = 5
	result := Result{State: state, Reason: culprits[0].reason}
	var messages []string
	for _, c := range culprits {
		result.Culprits = evidence.Union(result.Culprits, c.name)
		messages = append(messages, c.message)
	}
	if more := len(messages) - mostDescribed; more > 0 {
		messages = append(messages[:mostDescribed], fmt.Sprintf("and %d more", more))
	}
	result.Message = strings.Join(messages, "; ")
	return result
}
