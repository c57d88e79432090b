package notify

import (
	"fmt"
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func nodesKept(t report.Target) []match {
	if !t.KeepsNodes() {
		return nil
	}
	m := about(t, "silent nodes are being kept Ready", t.KeptNodes())
	m.ended = "no node is kept Ready any more"
	return []match{m}
}

func keptTooLong(d report.Document) (all []match) {
	for _, t := range d.Targets {
		if t.KeepsNodes() && d.Time.Sub(t.KeepAlive.Since) > heldAfter {
			all = append(all, about(t, fmt.Sprintf("nodes have been kept Ready for over %.0f minutes", heldAfter.Minutes()), t.KeptNodes()))
		}
	}
	return all
}

// keepAliveFailing pages only if it is news that pods are at risk. It mostly comes with an outage, which has a page too.
func keepAliveFailing(t report.Target) []match {
	if !failsToKeep(t) {
		return nil
	}
	m := about(t, "nodes that are cut off are not being kept Ready", t.KeepAlive.Message)
	outagePages := slices.ContainsFunc(t.Findings, func(f findings.Finding) bool { return f.State == probe.Black && silencesKubelets(f) })
	// A pause hides the findings, and leaves their pages as they were.
	m.isHandled = (outagePages || t.Muted) && slices.ContainsFunc(t.Dependents, func(d report.Dependent) bool { return d.Fallback && d.Held() })
	if slices.ContainsFunc(t.Probes, func(p report.Probe) bool { return p.Kind == kindNodeLeases }) {
		m.patience = gatherFor // the probe may be about to turn Black, and the hold to follow
	}
	return []match{m}
}

const kindNodeLeases = "nodeLeases"

func failsToKeep(t report.Target) bool { return t.KeepAlive != nil && t.KeepAlive.Failing }

func silencesKubelets(root findings.Finding) bool {
	return slices.ContainsFunc(slices.Collect(root.All()), func(f findings.Finding) bool { return f.Kind == kindNodeLeases })
}
