package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

func newValidateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate --config FILE",
		Short: "Check a config file, without a cluster",
		Long: "Check a config file, without a cluster: Blackwatch's own or dependency-watchdog's, bare or in a ConfigMap.\n" +
			"It prints every error with its line and exits with 1, or exits with 0. Warnings do not fail it.",
	}
	withConfigFile(cmd, config.Load, func(path string, cfg *config.Config) error {
		var probes, dependents int
		for _, target := range cfg.Targets {
			probes += len(target.Probes)
			dependents += len(target.Dependents)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s, %s\n",
			path, evidence.Count(len(cfg.Targets), "target"), evidence.Count(probes, "probe"), evidence.Count(dependents, "dependent"))
		return err
	})
	return cmd
}

// withConfigFile makes cmd an offline command on one file, which --config or the only argument names.
func withConfigFile(cmd *cobra.Command, load func(string) (*config.Config, error), use func(string, *config.Config) error) {
	var path string
	cmd.Flags().StringVarP(&path, "config", "c", "", "the file to read")
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (path == "") == (len(args) == 0) {
			return errors.New("name one file, with --config FILE")
		}
		if path == "" {
			path = args[0]
		}
		cfg, err := load(path)
		if err != nil {
			// Bare, so that each line begins with FILE:LINE and an editor can jump there.
			fmt.Fprintln(cmd.ErrOrStderr(), err)
			return exitCode(1)
		}
		for _, warning := range cfg.Warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
		}
		return use(path, cfg)
	}
}
