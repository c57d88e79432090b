package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/host"
	"github.com/blackwatch-dev/blackwatch/internal/report"
	"github.com/blackwatch-dev/blackwatch/internal/watchdog"
)

func newReleaseCommand() *cobra.Command {
	var (
		opts           watchdog.ReleaseOptions
		path, stateDir string
	)
	cmd := &cobra.Command{
		Use:   "release --config FILE",
		Short: "Undo holds, marks and bypasses, and keep the daemon off them for a while",
		Long: "Undo holds, marks and bypasses, with or without a running daemon, and keep it off them for a while.\n" +
			"With neither --target nor --dependent it also releases holds that the config no longer covers.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.For < 0 {
				return errors.New("--for is negative: give a time such as 1h, or 0 to leave no trace")
			}
			cfg, err := config.Load(path)
			if err != nil {
				return err
			}
			if opts.Host, err = host.OpenShared(stateDir); err != nil {
				return err
			}
			defer func() { _ = opts.Host.Close() }()

			told := false
			opts.Tell = func(target, message string) {
				told = true
				_, _ = fmt.Fprintln(cmd.OutOrStdout(), report.Text(target+": "+message))
			}
			if err := watchdog.Release(cmd.Context(), cfg, opts); err != nil {
				return err
			}
			if !told {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "Nothing is held.")
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&path, "config", "", "the daemon's config file")
	flags.StringVar(&stateDir, "state-dir", "", "the daemon's state directory, for holds on this host")
	flags.StringVar(&opts.Target, "target", "", "release only this target")
	flags.StringVar(&opts.Dependent, "dependent", "", "release only this dependent")
	flags.DurationVar(&opts.For, "for", time.Hour, "how long no new hold is made; 0 leaves no trace")
	_ = cmd.MarkFlagRequired("config")
	return cmd
}
