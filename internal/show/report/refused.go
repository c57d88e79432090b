package report

import (
	"strings"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// LeaveOutRefused takes out of a report what default probes are not permitted to see, and returns one warning of it all.
// Roles that are older or narrower than the default probes must fail no check and raise no alert.
func (t *Target) LeaveOutRefused(spec config.Target) (warnings []string) {
	var names, grants []string
	note := func(probe, message string) {
		names, grants = append(names, probe), evidence.Union(grants, strings.TrimPrefix(message, "not permitted: "))
	}
	shown := make([]Probe, 0, len(t.Probes))
	for _, p := range t.Probes {
		switch unseen := p.Evidence.Unseen; {
		case !spec.IsDefaultProbe(p.Name):
		case p.Reason == model.ReasonNotPermitted:
			note(p.Name, p.Message)
			continue
		case unseen != nil && unseen.Reason == model.ReasonNotPermitted:
			note("part of "+p.Name, unseen.Message)
			p.Evidence.Unseen = nil
		}
		shown = append(shown, p)
	}
	// If nothing can be seen, that is the report.
	if len(names) == 0 || len(shown) == 0 {
		return nil
	}
	t.Probes = shown
	return []string{t.Name + ": not looked at: " + strings.Join(names, ", ") + " (" + strings.Join(grants, "; ") + "). `blackwatch rbac` prints the roles"}
}
