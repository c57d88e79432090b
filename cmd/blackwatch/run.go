package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/host"
	"github.com/blackwatch-dev/blackwatch/internal/logging"
)

func newRunCommand() *cobra.Command {
	var (
		opts                        daemonOptions
		listen, logFormat, logLevel string
	)
	cmd := &cobra.Command{
		Use:   "run --config FILE",
		Short: "Run the daemon",
		Long:  "Run the daemon. It reloads the config when the file changes and on SIGHUP.\nStopping it leaves holds in place, and the next start picks them up.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.Log, err = logging.New(logFormat, logLevel); err != nil {
				return err
			}
			// Read before loading, so that an edit in between causes a reload rather than being missed.
			opts.File = newConfigFile(opts.File.path)
			if opts.Config, err = config.Load(opts.File.path); err != nil {
				return errors.Join(err, finishRestarts(cmd.Context(), opts))
			}
			opts.Listen = []string{listen}
			return serve(cmd.Context(), opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.File.path, "config", "", "the config file")
	flags.StringVar(&listen, "listen", "127.0.0.1:9643", "where to serve /, /status, /history, /metrics, /healthz and /readyz")
	flags.BoolVar(&opts.LocalReport, "local-report", false, localReportUsage)
	flags.StringVar(&opts.StateDir, "state-dir", "", "where to keep holds on this host and restart budgets")
	flags.BoolVar(&opts.DryRun, "dry-run", false, "write nothing, and report what would have been done")
	flags.StringVar(&logFormat, "log-format", "text", "text or json")
	flags.StringVar(&logLevel, "log-level", "info", "debug, info, warning or error")
	flags.StringVar(&opts.Pprof, "pprof", "", "where to serve Go's profiles (off by default)")
	_ = cmd.MarkFlagRequired("config")
	return cmd
}

// finishRestarts keeps a bad config from leaving a manifest parked after a crash in mid-restart.
func finishRestarts(ctx context.Context, opts daemonOptions) error {
	if _, err := os.Stat(opts.StateDir); err != nil {
		return nil
	}
	machine, err := host.Open(opts.StateDir, opts.DryRun)
	if err != nil {
		return err
	}
	return errors.Join(machine.Recover(ctx), machine.Close())
}
