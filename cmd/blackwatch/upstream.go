package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/show/logging"
)

// upstreamCommand is one of dependency-watchdog's two commands.
type upstreamCommand struct {
	name, short, lease string
	// restarts tells the weeder, whose dependents are restarted, from the prober, whose dependents are held.
	restarts bool
}

// upstreamFlags are dependency-watchdog's flags, with its defaults.
type upstreamFlags struct {
	configFile             string
	seed                   config.Connection
	elect                  bool
	election               config.LeaderElection
	metrics, health, pprof string
	encoder, level         string
	dryRun, localReport    bool
}

func (u upstreamCommand) cobra() *cobra.Command {
	var flags upstreamFlags
	set := flags.define(u.name)
	cmd := &cobra.Command{
		Use:   u.name + " --config-file FILE",
		Short: u.short,
		// Upstream uses package flag, which also takes a long name after one dash.
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch err := set.Parse(args); {
			case errors.Is(err, flag.ErrHelp):
				return cmd.Help()
			case err != nil:
				return fmt.Errorf("%w; `blackwatch %s --help` lists the flags", err, u.name)
			case set.NArg() > 0:
				return fmt.Errorf("unexpected argument %q; a boolean flag takes its value after an equals sign", set.Arg(0))
			}
			return u.run(cmd.Context(), flags)
		},
	}
	cmd.Flags().AddGoFlagSet(set) // for the help text
	return cmd
}

func (f *upstreamFlags) define(name string) *flag.FlagSet {
	set := flag.NewFlagSet(name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.StringVar(&f.configFile, "config-file", "", "dependency-watchdog's config, of any generation, bare or in a ConfigMap")
	set.BoolVar(&f.dryRun, "dry-run", false, "write nothing, take no Lease, and report what would be done")

	set.StringVar(&f.seed.Kubeconfig, "kubeconfig", "", "the seed's kubeconfig (default $KUBECONFIG, else the pod's service account)")
	set.Float64Var(&f.seed.QPS, "kube-api-qps", 5, "background requests a second to the seed; holds are never slowed")
	set.IntVar(&f.seed.Burst, "kube-api-burst", 10, "background requests to the seed in a burst")

	set.StringVar(&f.metrics, "metrics-bind-addr", ":9643", "where to serve the page, metrics and health checks; 0 turns it off")
	set.StringVar(&f.health, "health-bind-addr", ":9644", "a second address that serves the same; 0 turns it off")
	set.StringVar(&f.pprof, "pprof-bind-addr", ":8081", "where to serve /debug/pprof; 0 turns it off")
	set.BoolVar(&f.localReport, "local-report", true, localReportUsage)

	set.BoolVar(&f.elect, "enable-leader-election", false, "act only while holding the leader Lease")
	set.StringVar(&f.election.Namespace, "leader-election-namespace", "garden", "the namespace of the leader Lease")
	set.DurationVar(&f.election.LeaseDuration, "leader-elect-lease-duration", 15*time.Second, "how long others wait for a silent leader")
	set.DurationVar(&f.election.RenewDeadline, "leader-elect-renew-deadline", 10*time.Second, "how long the leader tries to renew before it stands by")
	set.DurationVar(&f.election.RetryPeriod, "leader-elect-retry-period", 2*time.Second, "the pause between tries at the Lease")

	set.StringVar(&f.encoder, "zap-encoder", "json", "the log format: console or json")
	set.StringVar(&f.level, "zap-log-level", "info", "debug, info, error, panic, or a number above zero for debug")

	const unused = "accepted for dependency-watchdog's sake; has no effect"
	set.Int("concurrent-reconciles", 1, unused)
	set.Bool("zap-devel", false, unused)
	set.String("zap-stacktrace-level", "", unused)
	set.String("zap-time-encoding", "", unused)
	return set
}

func (u upstreamCommand) run(ctx context.Context, flags upstreamFlags) error {
	log, err := flags.logger()
	if err != nil {
		return err
	}
	cfg, err := u.load(flags)
	if err != nil {
		return err
	}
	addresses := []string{bindAddress(flags.metrics), bindAddress(flags.health)}
	return serve(ctx, daemonOptions{
		Config: cfg, UpstreamFile: flags.configFile, Listen: addresses, Pprof: bindAddress(flags.pprof), LocalReport: flags.localReport, DryRun: flags.dryRun, Log: log,
	})
}

func (u upstreamCommand) load(flags upstreamFlags) (*config.Config, error) {
	if flags.configFile == "" {
		return nil, errors.New("--config-file is required")
	}
	cfg, err := config.LoadUpstream(flags.configFile)
	if err != nil {
		return nil, err
	}
	for _, target := range cfg.Targets {
		if slices.ContainsFunc(target.Dependents, func(d config.Dependent) bool { return (d.Restart != nil) != u.restarts }) {
			return nil, fmt.Errorf("%s is not a config for the %s: the prober's and the weeder's files may have been swapped", flags.configFile, u.name)
		}
	}

	seed := flags.seed
	seed.Kubeconfig = cmp.Or(seed.Kubeconfig, os.Getenv("KUBECONFIG"))
	// As in client-go, zero asks for the default and a negative rate for no limit.
	seed.QPS, seed.Burst = cmp.Or(seed.QPS, 5), cmp.Or(seed.Burst, 10)
	if seed.QPS < 0 {
		seed.QPS, seed.Burst = 0, 0
	}
	cfg.Management = &seed
	if flags.elect {
		election := flags.election
		election.Name = u.lease
		cfg.LeaderElection = &election
	}
	return cfg, cfg.Complete()
}

func (f upstreamFlags) logger() (*logrus.Logger, error) {
	format, ok := map[string]string{"console": "text", "json": "json"}[strings.ToLower(f.encoder)]
	if !ok {
		return nil, fmt.Errorf("--zap-encoder is %q: use console or json", f.encoder)
	}
	level := strings.ToLower(f.level)
	switch verbosity, _ := strconv.Atoi(level); {
	case verbosity > 0:
		level = "debug"
	case level == "panic":
		level = "error"
	case level != "debug" && level != "info" && level != "error":
		return nil, fmt.Errorf("--zap-log-level is %q: use debug, info, error, panic or a number above zero", f.level)
	}
	return logging.New(format, level)
}

// bindAddress returns "" for a server that is switched off.
func bindAddress(flagValue string) string {
	if flagValue == "0" {
		return ""
	}
	return flagValue
}
