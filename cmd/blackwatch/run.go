package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/engine"
	"github.com/blackwatch-dev/blackwatch/internal/show/logging"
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
			// Read before loading, so that an edit in between causes a reload rather than being missed.
			opts.File, opts.Listen = newConfigFile(opts.File.path), []string{listen}
			if opts.Log, err = logging.New(logFormat, logLevel); err == nil {
				opts.Config, err = config.Load(opts.File.path)
			}
			if err == nil {
				err = checkHostRoot(opts.HostRoot)
			}
			if err == nil {
				err = serve(cmd.Context(), opts)
			}
			if err != nil {
				return errors.Join(err, settleHost(cmd.Context(), opts.StateDir, opts.DryRun))
			}
			return nil
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// Parsing stopped at the bad flag, which may come before --dry-run or be a misspelling of it.
		dryRun := slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(strings.TrimLeft(arg, "-"), "dry") })
		return errors.Join(cmd.Root().FlagErrorFunc()(cmd, err), settleHost(cmd.Context(), opts.StateDir, dryRun))
	})
	flags := cmd.Flags()
	flags.StringVar(&opts.File.path, "config", "", "the config file")
	flags.StringVar(&listen, "listen", "127.0.0.1:9643", "where to serve /, /status, /history, /metrics, /healthz and /readyz, with no authentication")
	flags.BoolVar(&opts.LocalReport, "local-report", false, localReportUsage)
	flags.StringVar(&opts.StateDir, "state-dir", "", "where to keep the history, restart budgets and this host's holds")
	flags.StringVar(&opts.NodeName, "node-name", "", "the name of this host's Node (default the host name)")
	addHostRootFlag(cmd, &opts.HostRoot)
	flags.BoolVar(&opts.DryRun, "dry-run", false, "write nothing, and report what would have been done")
	flags.StringVar(&logFormat, "log-format", "text", "text or json")
	flags.StringVar(&logLevel, "log-level", "info", "debug, info, warning or error")
	flags.StringVar(&opts.Pprof, "pprof", "", "where to serve Go's profiles (off by default)")
	_ = cmd.MarkFlagRequired("config")
	return cmd
}

// settleHost does what it can for the holds on this host when the daemon cannot start. systemd starts it again and
// again, so each hold still ends at its recorded time. The error tells what was put back and what is still held.
func settleHost(ctx context.Context, stateDir string, dryRun bool) error {
	if _, err := os.Stat(stateDir); err != nil {
		return nil
	}
	machine, err := host.Open(stateDir, dryRun)
	if err != nil {
		return nil // as when another daemon has the directory, and so its holds
	}
	defer func() { _ = machine.Close() }()

	notes := []error{machine.Recover(ctx)}
	if !dryRun {
		ended, err := engine.EndOverdueHostHolds(ctx, machine, time.Now())
		notes = append(notes, err)
		for _, subject := range ended {
			notes = append(notes, fmt.Errorf("released %s, since it has been held for its maxHold", subject))
		}
	}
	held, err := engine.HostHolds(ctx, machine)
	for _, record := range held {
		notes = append(notes, fmt.Errorf("on this host: %s", record))
	}
	if len(held) > 0 {
		notes = append(notes, fmt.Errorf("to put that back now, with no config: blackwatch release --state-dir %s", stateDir))
	}
	return errors.Join(append(notes, err)...)
}
