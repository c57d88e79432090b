package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/engine"
	"github.com/blackwatch-dev/blackwatch/internal/show/check"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

type checkOptions struct {
	config, output string
	stateDir       string
	hostRoot       string
	cluster        check.Cluster
	only, skip     []string
	verbose        bool
	allContexts    bool
}

func newCheckCommand() *cobra.Command {
	var opts checkOptions
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Look at a cluster once, and name the root cause of what is broken",
		Long: `Look at a cluster once, and name the root cause of what is broken.

With no --config it checks the cluster that kubectl would use. It changes nothing: every write is a dry run.

The first line that applies gives the exit code:
  2  something is Black
  1  something is Degraded, a webhook is bypassed, or Blackwatch could not act
  3  something is Unknown, or the check could not run
  0  everything is Up`,
		Example: "  blackwatch check\n  blackwatch check --context prod --namespace shop\n  blackwatch check --all-contexts\n  blackwatch check --config /etc/blackwatch/config.yaml -o json",
		Args:    func(cmd *cobra.Command, args []string) error { return couldNotCheck(cobra.NoArgs(cmd, args)) },
		RunE: func(cmd *cobra.Command, _ []string) error {
			code, err := opts.run(cmd)
			if err == nil && code != 0 {
				return exitCode(code)
			}
			return couldNotCheck(err)
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return couldNotCheck(fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath()))
	})
	flags := cmd.Flags()
	flags.StringVar(&opts.config, "config", "", "check the probes and dependents of this config file")
	flags.StringVar(&opts.stateDir, "state-dir", packagedStateDir, "the daemon's state directory, for holds on this host; it is only read")
	addHostRootFlag(cmd, &opts.hostRoot)
	addClusterFlags(cmd, &opts.cluster)
	addServerFlags(cmd, &opts.cluster)
	flags.BoolVar(&opts.allContexts, "all-contexts", false, "check every context of the kubeconfig, and give each one line, worst first")
	flags.StringVar(&opts.cluster.ExternalServer, "external-server", "", "also try the apiserver at this URL, such as its load balancer's")
	flags.StringSliceVarP(&opts.cluster.Namespaces, "namespace", "n", nil, "also check the workloads of this namespace")
	flags.StringVarP(&opts.output, "output", "o", "text", "text or json")
	flags.BoolVarP(&opts.verbose, "verbose", "v", false, "leave nothing out of the text")
	flags.StringSliceVar(&opts.only, "only", nil, "run only the probes of these names or kinds, and search for no holds")
	flags.StringSliceVar(&opts.skip, "skip", nil, "leave out the probes of these names or kinds")
	return cmd
}

func addClusterFlags(cmd *cobra.Command, cluster *check.Cluster) {
	cmd.Flags().StringVar(&cluster.Kubeconfig, "kubeconfig", "", "kubeconfig file (default $KUBECONFIG, then ~/.kube/config)")
	cmd.Flags().StringVar(&cluster.Context, "context", "", "kubeconfig context (default the current one)")
}

func addServerFlags(cmd *cobra.Command, cluster *check.Cluster) {
	cmd.Flags().StringVar(&cluster.Server, "server", "", "the apiserver's URL, in place of the kubeconfig's")
	cmd.Flags().StringVar(&cluster.ServerName, "tls-server-name", "", "the name to expect in the apiserver's certificate")
}

// couldNotCheck keeps a mistake on the command line from exiting with 1, which would read as Degraded.
func couldNotCheck(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(err, exitCode(check.CouldNotTell))
}

func (o checkOptions) run(cmd *cobra.Command) (code int, err error) {
	out := cmd.OutOrStdout()
	write := check.Text{
		Colour: takesColour(out), Width: widthOf(out), Verbose: o.verbose, NoConfig: o.config == "", Overview: o.allContexts, Began: time.Now(),
	}.Write
	switch o.output {
	case "json":
		write = report.WriteJSON
	case "text", "table":
	default:
		return 0, fmt.Errorf("--output is %q: use text or json", o.output)
	}
	if err := checkHostRoot(o.hostRoot); err != nil {
		return 0, err
	}
	cfg, err := o.load(cmd)
	if err != nil {
		return 0, err
	}
	if err := check.Select(cfg, o.only, o.skip); err != nil {
		return 0, err
	}

	cfg = fitGracePeriods(cmd, cfg)

	// With no config, the probes are a guess at what the cluster has, and any installation's holds are of interest.
	guessed := o.config == ""
	opts := engine.CheckOptions{NoConfig: guessed, HostRoot: o.hostRoot}
	var holds check.HoldSearch
	if len(o.only) == 0 {
		if opts.Host, err = host.Open(o.stateDir, true); err != nil {
			return 0, err
		}
		defer func() { _ = opts.Host.Close() }()
		holds.Host, opts.Holds = opts.Host, holds.Dependents
		if guessed {
			opts.Holds = holds.Cluster
		}
	}
	progress, stop := check.ShowProgress(cmd.ErrOrStderr(), takesColour(cmd.ErrOrStderr()))
	opts.Progress = progress
	document := engine.Check(cmd.Context(), cfg, opts)
	stop()
	if cmd.Context().Err() != nil {
		return 0, errors.New("interrupted")
	}
	for i := range document.Targets {
		if guessed {
			check.TolerateFewNodes(&document.Targets[i])
			document.Targets[i].Access.Flags = nil // the user's own flags lead there
		}
		cluster := o.cluster
		if o.allContexts {
			cluster.Context = document.Targets[i].Name
		}
		document.Targets[i].Diagnose(cluster.Flags()...)
	}
	if o.allContexts {
		document.Targets = check.WorstFirst(document.Targets)
	}
	o.reportHoldSearch(cmd.Context(), &document, &holds)
	return check.ExitCode(document), write(out, document)
}

func (o checkOptions) load(cmd *cobra.Command) (*config.Config, error) {
	switch {
	case cmd.Flags().Changed("config"):
		if flag := firstGiven(cmd, "kubeconfig", "context", "server", "tls-server-name", "all-contexts", "external-server", "namespace"); flag != "" {
			return nil, fmt.Errorf("--config names its own clusters and probes: leave out either it or --%s", flag)
		}
		return config.Load(o.config)
	case o.allContexts:
		if flag := firstGiven(cmd, "context", "server", "tls-server-name", "external-server"); flag != "" {
			return nil, fmt.Errorf("--all-contexts checks every cluster of the kubeconfig: leave out either it or --%s", flag)
		}
		return o.cluster.ConfigOfAllContexts()
	}
	return o.cluster.Config()
}

// firstGiven returns the first of some flags that is on the command line, or "".
func firstGiven(cmd *cobra.Command, flags ...string) string {
	if i := slices.IndexFunc(flags, cmd.Flags().Changed); i >= 0 {
		return flags[i]
	}
	return ""
}

// fitGracePeriods corrects a config as the daemon does.
func fitGracePeriods(cmd *cobra.Command, cfg *config.Config) *config.Config {
	fitted, changes := engine.FitGracePeriods(cfg)
	for _, change := range changes {
		cmd.PrintErrln("note: " + change)
	}
	return fitted
}

func takesColour(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" && os.Getenv("NO_COLOR") == ""
}

// widthOf returns $COLUMNS, or else the width of the terminal, or else zero.
func widthOf(w io.Writer) int {
	width, _ := strconv.Atoi(os.Getenv("COLUMNS"))
	if file, ok := w.(*os.File); ok && width <= 0 {
		width, _, _ = term.GetSize(int(file.Fd()))
	}
	return max(width, 0)
}

// pluginArgs returns the arguments to run with. Installed as kubectl-blackwatch, the command defaults to check.
func pluginArgs(root *cobra.Command, argv []string) []string {
	args := argv[1:]
	if !strings.HasPrefix(filepath.Base(argv[0]), "kubectl-") {
		return args
	}
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl blackwatch"}
	if found, _, err := root.Find(args); err == nil && found == root && !slices.Contains(args, "--version") {
		return append([]string{"check"}, args...)
	}
	return args
}
