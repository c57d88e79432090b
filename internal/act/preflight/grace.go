package preflight

import (
	"fmt"
	"slices"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
)

// checkGracePeriod fails if a held static pod would mark nodes NotReady before any of its probes expects that.
func checkGracePeriod(d config.Dependent, probes []config.Probe) (tooLate error) {
	if d.StaticPod == "" || d.Restart != nil {
		return nil
	}
	actual, known := host.GracePeriod(d.StaticPod)
	for _, p := range probes {
		switch {
		case !known || p.NodeLeases == nil || !slices.Contains(d.DependsOn, p.Name):
		case p.NodeLeases.GracePeriod <= actual:
			return nil
		default:
			tooLate = fmt.Errorf("a hold may come too late: its manifest's node grace period is %s, but probe %s has %s; write gracePeriod: %s",
				actual, p.Name, p.NodeLeases.GracePeriod, actual)
		}
	}
	return tooLate
}
