package main

import (
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/blackwatch-dev/blackwatch/internal/cli/bypass"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/show/check"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

func newBypassCommand() *cobra.Command {
	var (
		opts    bypass.Options
		cluster check.Cluster
		undo    bool
	)
	cmd := &cobra.Command{
		Use:   "bypass WEBHOOK...",
		Short: "Let the control plane past a dead webhook, for as long as this command runs",
		Long: `Let the control plane past a dead webhook, for as long as this command runs.

Meanwhile the webhook neither checks nor changes what controllers, kubelets and the ServiceAccounts of kube-system write.
The bypass is removed when the webhook answers again, when the time is over, or on an interrupt.
A removal that fails is retried until it works, or until a second interrupt.`,
		Example: "  blackwatch bypass validate.policy.example.com --for 10m",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case len(args) == 0:
				return errors.New("name a webhook: `blackwatch check` names those that are dead")
			case opts.For <= 0:
				return errors.New("--for is not positive: give a time such as 30m")
			case opts.For > policy.LongestBypass:
				return errors.New("--for is over 24h, the longest that a bypass lasts")
			}
			if opts.Connection, err = cluster.Connection(); err != nil {
				return err
			}
			opts.Webhooks = slices.Compact(slices.Sorted(slices.Values(args)))
			opts.Tell = func(step string) { _, _ = fmt.Fprintln(cmd.OutOrStdout(), report.Text(step)) }
			if undo {
				return bypass.Undo(cmd.Context(), opts)
			}
			// A terminal or a pipe that closes must not leave the bypass behind.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
			defer stop()
			signal.Ignore(syscall.SIGPIPE)
			return bypass.Keep(ctx, opts)
		},
	}
	flags := cmd.Flags()
	addClusterFlags(cmd, &cluster)
	addServerFlags(cmd, &cluster)
	flags.DurationVar(&opts.For, "for", 30*time.Minute, "how long the bypass may last, up to 24h")
	flags.BoolVar(&undo, "undo", false, "only remove the bypass, whoever made it")
	return cmd
}
