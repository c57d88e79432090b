package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/blackwatch-dev/blackwatch/internal/show/history"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

func newHistoryCommand() *cobra.Command {
	var (
		address, stateDir, output string
		since                     time.Duration
	)
	cmd := &cobra.Command{
		Use:   "history",
		Short: "Show past incidents, each with its timeline",
		Long:  "Show past incidents, oldest first, each with its timeline.\nWith --state-dir it needs no running daemon.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			write := report.WriteHistory
			switch output {
			case "json":
				write = report.WriteHistoryJSON
			case "text", "table":
			default:
				return fmt.Errorf("--output is %q: use text or json", output)
			}
			if since <= 0 {
				return errors.New("--since must be a time above zero, such as 24h")
			}
			var h report.History
			if stateDir == "" {
				h, err = fetch(cmd.Context(), address, "history", func(h report.History) bool { return h.Incidents != nil })
			} else {
				h, err = readHistory(cmd, stateDir)
			}
			if err != nil {
				return err
			}
			h.Incidents = history.Since(h.Incidents, time.Now().Add(-since))
			return write(cmd.OutOrStdout(), h)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&address, "address", "127.0.0.1:9643", "where the daemon listens, as HOST:PORT or a URL")
	flags.StringVar(&stateDir, "state-dir", "", "read a daemon's state directory instead")
	flags.DurationVar(&since, "since", 24*time.Hour, "leave out incidents that ended longer ago")
	flags.StringVarP(&output, "output", "o", "text", "text or json")
	cmd.MarkFlagsMutuallyExclusive("address", "state-dir")
	return cmd
}

func readHistory(cmd *cobra.Command, stateDir string) (report.History, error) {
	// A directory that is misspelt or closed to us must not pass for one with no incidents.
	if _, err := os.ReadDir(stateDir); err != nil {
		return report.History{}, fmt.Errorf("%w: give the --state-dir that the daemon runs with, as its user", err)
	}
	log, err := history.Open(stateDir, false)
	incidents := log.Incidents()
	if err != nil && len(incidents) > 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", report.Text(err.Error()))
		err = nil
	}
	return report.History{Incidents: incidents}, err
}
