package main

import (
	"bytes"
	"fmt"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/blackwatch-dev/blackwatch/config"
)

const convertedHeader = `# Converted from a dependency-watchdog config, for "blackwatch run --config".
# Leader election was a flag there. For several replicas, add: leaderElection: {namespace: NAMESPACE, name: LEASE}
`

func newConvertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert --config FILE",
		Short: "Print a dependency-watchdog config as a Blackwatch one",
		Long:  "Print a prober's or weeder's config of any dependency-watchdog version, bare or in a ConfigMap, as a Blackwatch one.",
	}
	withConfigFile(cmd, config.LoadUpstream, func(_ string, cfg *config.Config) error {
		// The probes inherit their timing, so that an edit of the target's still reaches them.
		for _, target := range cfg.Targets {
			for i := range target.Probes {
				p := &target.Probes[i]
				p.Timing, p.In, p.Condition = config.Timing{}, "", ""
			}
		}
		out := bytes.NewBufferString(convertedHeader)
		encoder := yaml.NewEncoder(out)
		encoder.SetIndent(2)
		if err := encoder.Encode(cfg); err != nil {
			return fmt.Errorf("write the config: %w", err)
		}
		_, err := out.WriteTo(cmd.OutOrStdout())
		return err
	})
	return cmd
}
