package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/config"
)

// Select keeps the probes that only names, or all if it is empty, less those that skip names. A probe goes by its
// name and by its kind. Targets that are left with none are dropped.
func Select(cfg *config.Config, only, skip []string) error {
	if len(only)+len(skip) == 0 {
		return nil
	}
	var names, kinds []string
	for i := range cfg.Targets {
		cfg.Targets[i].Probes = slices.DeleteFunc(cfg.Targets[i].Probes, func(p config.Probe) bool {
			names, kinds = append(names, p.Name), append(kinds, p.Kind())
			in := func(list []string) bool { return slices.Contains(list, p.Name) || slices.Contains(list, p.Kind()) }
			return len(only) > 0 && !in(only) || in(skip)
		})
	}
	for _, name := range slices.Concat(only, skip) {
		if !slices.Contains(names, name) && !slices.Contains(kinds, name) {
			slices.Sort(names)
			return fmt.Errorf("no probe is named %q or is of that kind: there are %s", name, strings.Join(slices.Compact(names), ", "))
		}
	}
	if cfg.Targets = slices.DeleteFunc(cfg.Targets, func(t config.Target) bool { return len(t.Probes) == 0 }); len(cfg.Targets) == 0 {
		return errors.New("--only and --skip leave no probe to run")
	}
	return nil
}
