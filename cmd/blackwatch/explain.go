package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/engine"
	"github.com/blackwatch-dev/blackwatch/internal/show/explain"
)

// packagedStateDir is the --state-dir of the systemd unit and of the chart.
const packagedStateDir = "/var/lib/blackwatch"

func newExplainCommand() *cobra.Command {
	var (
		stateDir string
		assume   []string
	)
	cmd := &cobra.Command{
		Use:   "explain --config FILE",
		Short: "Say what the daemon would do, in what order and why",
		Long: "Run each probe once, and say what the daemon would do, in what order and why. A single failure counts as Black.\n" +
			"It changes nothing. --assume rehearses an outage or a recovery.",
		Example: "  blackwatch explain --config config.yaml\n  blackwatch explain --config config.yaml --assume kubelets=Black",
	}
	withConfigFile(cmd, config.Load, func(_ string, cfg *config.Config) error {
		assumed, err := explain.ParseAssumptions(assume, cfg)
		if err != nil {
			return err
		}
		machine, err := host.Open(stateDir, true)
		if err != nil {
			return err
		}
		defer func() { _ = machine.Close() }()
		explained, err := engine.Explain(cmd.Context(), fitGracePeriods(cmd, cfg), machine, assumed)
		if cmd.Context().Err() != nil {
			return errors.New("interrupted")
		}
		return errors.Join(explain.Write(cmd.OutOrStdout(), explained), err)
	})
	cmd.Flags().StringSliceVar(&assume, "assume", nil, "take a probe to be Black, Degraded, Up or Unknown, as PROBE=STATE")
	cmd.Flags().StringVar(&stateDir, "state-dir", packagedStateDir, "the daemon's state directory, for its holds, restart budgets and identity; it is only read")
	return cmd
}
