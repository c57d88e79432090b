package engine

import (
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
)

// FitGracePeriods is [policy.FitGracePeriods] by this host's manifests.
func FitGracePeriods(cfg *config.Config) (_ *config.Config, changes []string) {
	return gracePeriods{}.fit(cfg)
}

// gracePeriods has what each manifest last said, which stands while it is away or cannot be understood.
type gracePeriods map[string]time.Duration

func (last gracePeriods) fit(cfg *config.Config) (_ *config.Config, changes []string) {
	for _, t := range cfg.Targets {
		for _, d := range t.Dependents {
			if d.StaticPod == "" || d.ScaleDown == nil {
				continue
			}
			if read, ok := host.GracePeriod(d.StaticPod); ok {
				last[d.StaticPod] = read
			}
		}
	}
	return policy.FitGracePeriods(cfg, last)
}
