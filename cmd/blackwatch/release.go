package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/engine"
	"github.com/blackwatch-dev/blackwatch/internal/show/check"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

type releaseOptions struct {
	engine.ReleaseOptions
	config, stateDir string
	cluster          check.Cluster
	scope            engine.ClusterScope
	// searched and notSearched are the places that the last lines name, so that none denies a hold that it did not look for.
	searched, notSearched []string
}

func newReleaseCommand() *cobra.Command {
	var (
		opts    releaseOptions
		overdue bool
	)
	cmd := &cobra.Command{
		Use:   "release (--config FILE | --state-dir DIR | --kubeconfig FILE)",
		Short: "Undo what Blackwatch has done, and keep the daemon off for a while",
		Long: `Undo holds, zombie marks and bypasses, and let kept nodes go. It needs no daemon, and keeps any daemon off for a while.

With --config and neither --target nor --dependent, it also releases holds that the config no longer covers.
With no config it lists what it finds, and undoes it: on this host with --state-dir, and in a cluster with --kubeconfig
or --context. It always says where it searched, and where it did not.`,
		Example: "  blackwatch release --config /etc/blackwatch/config.yaml --state-dir /var/lib/blackwatch\n" +
			"  blackwatch release --state-dir /var/lib/blackwatch\n  blackwatch release --kubeconfig admin.conf --dry-run",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if overdue {
				return releaseOverdue(cmd, opts.stateDir)
			}
			if err := opts.checkFlags(cmd); err != nil {
				return err
			}
			return opts.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&opts.For, "for", time.Hour, "how long every instance keeps off; 0 leaves no trace, and ends an earlier --for")
	flags.StringVar(&opts.config, "config", "", "the daemon's config file")
	flags.StringVar(&opts.stateDir, "state-dir", "", "the daemon's state directory, for holds on this host; it needs no config")
	flags.StringVar(&opts.Target, "target", "", "release only this target")
	flags.StringVar(&opts.Dependent, "dependent", "", "release only this dependent; kept nodes, marks and bypasses stay")
	flags.BoolVar(&opts.All, "all", false, "keep Blackwatch off every target, even one with nothing held")
	flags.StringVar(&opts.cluster.Kubeconfig, "kubeconfig", "", "with no config: search the cluster of this kubeconfig file")
	flags.StringVar(&opts.cluster.Context, "context", "", "with no config: search the cluster of this kubeconfig context")
	addServerFlags(cmd, &opts.cluster)
	flags.StringSliceVarP(&opts.scope.Namespaces, "namespace", "n", nil, "with no config: search only this namespace")
	flags.BoolVar(&opts.scope.Upstream, "upstream", false, "with no config: release dependency-watchdog's holds too")
	flags.BoolVar(&opts.scope.DryRun, "dry-run", false, "with no config: only list what would be undone")
	flags.BoolVar(&overdue, "overdue", false, "with only --state-dir: end just the holds that are past their maxHold, unless a daemon runs")
	return cmd
}

// checkFlags refuses a flag that would be ignored, since each one narrows what is released.
func (o *releaseOptions) checkFlags(cmd *cobra.Command) error {
	ofCluster := []string{"server", "tls-server-name", "namespace", "upstream"}
	misplaced, mend := []string{"target", "dependent", "all"}, "needs --config"
	switch {
	case o.For < 0:
		return errors.New("--for is negative: give a time such as 1h, or 0 to leave no trace")
	case o.config != "":
		misplaced, mend = slices.Concat([]string{"kubeconfig", "context"}, ofCluster, []string{"dry-run"}), "does not go with --config: leave one of them out"
	case !o.namesCluster() && o.stateDir == "":
		// The current context is too easily another cluster's.
		return errors.New("say what to release: give the daemon's --config, this host's --state-dir, or a cluster's --kubeconfig or --context")
	case !o.namesCluster() && slices.ContainsFunc(ofCluster, cmd.Flags().Changed):
		misplaced, mend = ofCluster, "needs --kubeconfig or --context"
	case cmd.Flags().Changed("namespace") && (len(o.scope.Namespaces) == 0 || slices.Contains(o.scope.Namespaces, "")):
		return errors.New("--namespace is empty: name one, or leave it out to search them all")
	}
	if i := slices.IndexFunc(misplaced, cmd.Flags().Changed); i >= 0 {
		return fmt.Errorf("--%s %s", misplaced[i], mend)
	}
	o.scope.Namespaces = slices.Compact(slices.Sorted(slices.Values(o.scope.Namespaces)))
	return nil
}

func (o *releaseOptions) namesCluster() bool {
	return o.cluster.Kubeconfig != "" || o.cluster.Context != ""
}

// narrowed reports whether only a part of the config is to be released.
func (o *releaseOptions) narrowed() bool { return o.Target != "" || o.Dependent != "" }

func (o *releaseOptions) run(ctx context.Context, out io.Writer) (err error) {
	say := func(line string) { _, _ = fmt.Fprintln(out, report.Text(line)) }
	found := false
	o.Tell = func(target, message string) {
		found = true
		say(target + ": " + message)
	}
	if o.config != "" {
		err = o.byConfig(ctx)
	} else {
		// The host goes first, since a cluster in trouble can take minutes.
		err = errors.Join(o.onHost(ctx), o.inCluster(ctx))
	}
	for _, place := range o.searched {
		say("Searched: " + place)
	}
	if err == nil && !found {
		say("Nothing is held there.")
	}
	for _, place := range o.notSearched {
		if err == nil {
			say("Not searched: " + place)
		} else {
			err = fmt.Errorf("%w\nNot searched: %s", err, place)
		}
	}
	return err
}

// Places that were not searched, each with how to search it.
const (
	anyHost    = "the units and static pods of any host; run `blackwatch release --state-dir " + packagedStateDir + "` on each"
	otherHosts = "other hosts; run `blackwatch release --state-dir " + packagedStateDir + "` on each"
	anyCluster = "any cluster; `blackwatch release --kubeconfig FILE` searches one"
)

// cover notes a place as searched, unless the search failed: the error then says what was missed.
func (o *releaseOptions) cover(place string, err error) error {
	if err == nil {
		o.searched = append(o.searched, place)
	}
	return err
}

func (o *releaseOptions) onHost(ctx context.Context) (err error) {
	if o.stateDir == "" {
		o.notSearched = append(o.notSearched, anyHost)
		return nil
	}
	o.notSearched = append(o.notSearched, otherHosts)
	if o.Host, err = host.OpenShared(o.stateDir); err != nil {
		return err
	}
	defer func() { _ = o.Host.Close() }()
	place := "this host, in " + o.Host.Searched()
	return o.cover(place, engine.ReleaseHost(ctx, o.scope.DryRun, o.ReleaseOptions))
}

func (o *releaseOptions) inCluster(ctx context.Context) (err error) {
	if !o.namesCluster() {
		o.notSearched = append(o.notSearched, anyCluster)
		return nil
	}
	if o.scope.Connection, err = o.cluster.Connection(); err != nil {
		return err
	}
	place := fmt.Sprintf("the cluster of context %s in %s", o.scope.Connection.Context, o.scope.Connection.Kubeconfig)
	if len(o.scope.Namespaces) > 0 {
		place += ", in the namespaces " + strings.Join(o.scope.Namespaces, ", ")
		o.notSearched = append(o.notSearched, "its other namespaces, and what has none, such as Nodes and webhooks; leave out --namespace")
	}
	return o.cover(place, engine.ReleaseCluster(ctx, o.scope, o.ReleaseOptions))
}

func (o *releaseOptions) byConfig(ctx context.Context) error {
	cfg, err := config.Load(o.config)
	if err != nil {
		return errors.Join(err, o.despiteConfig(ctx))
	}
	// dependency-watchdog's files name no cluster, so the seed is found as `prober` finds it.
	if _, err := config.LoadUpstream(o.config); err == nil {
		cfg.Management.Kubeconfig = os.Getenv("KUBECONFIG")
	}
	if o.Host, err = host.OpenShared(o.stateDir); err != nil {
		return err
	}
	defer func() { _ = o.Host.Close() }()

	place := "the dependents and remedies of " + o.config
	if o.narrowed() {
		place = "what --target and --dependent choose of " + o.config
		o.notSearched = append(o.notSearched, "the rest of that config; leave those flags out")
	} else if o.stateDir != "" {
		place += ", and this host, in " + o.Host.Searched()
	}
	var reached, unreached []string
	o.TellHost = func(host string, why error) {
		if why == nil {
			reached = append(reached, host+", through its daemon")
		} else {
			unreached = append(unreached, fmt.Sprintf("%s; run `blackwatch release --state-dir %s` there (%v)", host, packagedStateDir, why))
		}
	}
	err = o.cover(place, engine.Release(ctx, cfg, o.ReleaseOptions))
	switch {
	case o.stateDir == "" && len(reached) == 0:
		unreached = []string{anyHost}
	case len(reached)+len(unreached) == 0:
		unreached = []string{otherHosts}
	}
	o.searched = append(o.searched, slices.Sorted(slices.Values(reached))...)
	o.notSearched = append(o.notSearched, slices.Sorted(slices.Values(unreached))...)
	o.notSearched = append(o.notSearched, "the holds of other installations, and kinds that these credentials may not change; `blackwatch release --kubeconfig FILE` searches for all")
	return err
}

// despiteConfig releases the host when the config does not load, unless that would be more than was asked for.
func (o *releaseOptions) despiteConfig(ctx context.Context) error {
	if o.narrowed() {
		o.notSearched = append(o.notSearched, anyHost, anyCluster)
		return nil
	}
	return errors.Join(o.onHost(ctx), o.inCluster(ctx))
}
