package webhook

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// PastBypassManager is the field manager of the dry runs that a bypass lets through.
const PastBypassManager = "blackwatch-past-bypass"

// PastBypassCondition is the CEL by which a bypass knows those dry runs.
// Anyone can send one, so it leaves out subresources, which need not honour dryRun.
const PastBypassCondition = `!(has(request.subResource) && request.subResource != "") && ` +
	`has(request.options) && request.options != null && has(request.options.fieldManager) && request.options.fieldManager == "` + PastBypassManager + `"`

// everyResource matches no subresource.
var everyResource = registrationv1.RuleWithOperations{
	Operations: []registrationv1.OperationType{registrationv1.OperationAll},
	Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*"}},
}

// SkipIfBypassed makes a bypassed webhook match nothing, which is how it treats a dry run by [PastBypassManager].
func (h *Hook) SkipIfBypassed() {
	if h.skippable {
		h.excluded = append(h.excluded, everyResource)
	}
}

// letsDryRunsPast is false for the entries of earlier releases.
func letsDryRunsPast(conditions []registrationv1.MatchCondition) bool {
	return slices.ContainsFunc(conditions, func(c registrationv1.MatchCondition) bool {
		return c.Name == marks.Bypass && strings.Contains(c.Expression, PastBypassCondition)
	})
}
