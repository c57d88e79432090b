package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/show/notify"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

func newTestPageCommand() *cobra.Command {
	var (
		page notify.TestPage
		path string
	)
	cmd := &cobra.Command{
		Use:   "test-page --config FILE",
		Short: "Send a test page to each receiver",
		Long: `Send a test page to each receiver under notify, and say how each took it. It asks no cluster and no daemon.

Run it where the daemon runs, and as its user, to test the same network path and headersFile.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(path)
			if err != nil {
				return err
			}
			page.Instance, _ = os.Hostname()
			deliveries, err := page.Send(cmd.Context(), cfg.Notify)
			for _, d := range deliveries {
				line := "accepted " + d.Sent
				if d.Err != nil {
					line, err = "FAILED: "+d.Err.Error(), exitCode(1)
				}
				_, _ = fmt.Fprintln(cmd.OutOrStdout(), report.Text(d.Receiver+": "+line))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&path, "config", "", "the daemon's config file")
	flags.StringVar(&page.Severity, "severity", "critical", "the alert's severity: critical, warning or info")
	flags.IntSliceVar(&page.Only, "receiver", nil, "try only this entry of notify, counted from 0")
	_ = cmd.MarkFlagRequired("config")
	return cmd
}
