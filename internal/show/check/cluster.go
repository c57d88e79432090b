// Package check is the part of `blackwatch check` that the daemon lacks: a config for any cluster,
// and a page of text for a person in a hurry.
package check

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// Cluster says which cluster to check when there is no config. The zero value is the one that kubectl would use.
type Cluster struct {
	Kubeconfig, Context string
	// Server and ServerName replace what the kubeconfig says, as in kubectl.
	Server, ServerName string
	ExternalServer     string
	// Namespaces have their workloads checked, as kube-system always has.
	Namespaces []string
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

// Config returns a config with the default probes.
func (c Cluster) Config() (*config.Config, error) {
	internal, err := c.Connection()
	if err != nil {
		return nil, err
	}
	const longestName = 63
	name := notInAName.ReplaceAllString(strings.ToLower(internal.Context), "-")
	target := config.Target{
		Name:          cmp.Or(strings.Trim(name[max(len(name)-longestName, 0):], "-"), "cluster"),
		Internal:      &internal,
		DefaultProbes: &config.DefaultProbes{},
	}
	if c.ExternalServer != "" {
		external := internal
		external.Server, external.ServerName = c.ExternalServer, ""
		target.External = &external
	}
	for _, namespace := range evidence.Union(nil, c.Namespaces...) {
		name := "workloads-" + namespace
		name = strings.TrimRight(name[:min(len(name), longestName)], "-")
		target.Probes = append(target.Probes, config.Probe{Name: name, Workloads: &config.WorkloadsProbe{Namespace: namespace}})
	}
	cfg := &config.Config{Targets: []config.Target{target}}
	err = cfg.Complete()
	for _, p := range cfg.Targets[0].Probes {
		// A laptop seldom has a route to the nodes, so they are asked through the apiserver if that is allowed.
		if p.NodeLeases != nil {
			p.NodeLeases.AskNodes = ""
		}
	}
	return cfg, err
}

// TolerateFewNodes does for the probes of --namespace what is done for every default probe.
func TolerateFewNodes(t *report.Target) {
	for i, p := range t.Probes {
		if p.State == probe.Black && policy.OnFewNodes(p.Evidence.Faults) {
			t.Probes[i].State = probe.Degraded
		}
	}
}

// Flags returns those that make another command go to the same cluster.
func (c Cluster) Flags() (flags []string) {
	if c.Kubeconfig != "" {
		flags = append(flags, "--kubeconfig="+c.Kubeconfig)
	}
	if c.Context != "" {
		flags = append(flags, "--context="+c.Context)
	}
	if server, err := url.Parse(c.Server); err == nil && c.Server != "" {
		server.User = nil // a password stays out of every report
		flags = append(flags, "--server="+server.String())
	}
	if c.ServerName != "" {
		flags = append(flags, "--tls-server-name="+c.ServerName)
	}
	return flags
}

// Connection finds the kubeconfig as kubectl does: the flag, $KUBECONFIG, ~/.kube/config, then the pod's service account.
func (c Cluster) Connection() (config.Connection, error) {
	rules := &clientcmd.ClientConfigLoadingRules{}
	candidates := clientcmd.NewDefaultClientConfigLoadingRules().Precedence
	if c.Kubeconfig != "" {
		if _, err := os.Stat(c.Kubeconfig); err != nil {
			return config.Connection{}, fmt.Errorf("--kubeconfig: %w", err)
		}
		candidates = []string{c.Kubeconfig}
	}
	for _, path := range candidates {
		if _, err := os.Stat(path); err != nil {
			continue
		}
		path, err := filepath.Abs(path)
		if err != nil {
			return config.Connection{}, err
		}
		rules.Precedence = append(rules.Precedence, path)
	}
	paths := strings.Join(rules.Precedence, string(filepath.ListSeparator))
	switch {
	case paths != "":
	case os.Getenv("KUBERNETES_SERVICE_HOST") != "" && c.Context == "":
		return config.Connection{Server: c.Server, ServerName: c.ServerName}, nil
	default:
		return config.Connection{}, fmt.Errorf("there is no kubeconfig at %s: give --kubeconfig or --config. On a kubeadm host, try --kubeconfig /etc/kubernetes/admin.conf",
			strings.Join(candidates, " or "))
	}

	kubeconfig, err := rules.Load()
	switch {
	case errors.Is(err, os.ErrPermission):
		return config.Connection{}, fmt.Errorf("no permission to read the kubeconfig %s", paths)
	case err != nil: // it may quote the file, which holds credentials
		return config.Connection{}, fmt.Errorf("%s is not a valid kubeconfig; `kubectl config view` on it shows why", paths)
	}
	context := cmp.Or(c.Context, kubeconfig.CurrentContext)
	switch {
	case context == "":
		return config.Connection{}, fmt.Errorf("%s has no current context: give --context", paths)
	case kubeconfig.Contexts[context] == nil:
		return config.Connection{}, fmt.Errorf("%s has no context %q; `kubectl config get-contexts` lists them", paths, context)
	}
	return config.Connection{Kubeconfig: paths, Context: context, Server: c.Server, ServerName: c.ServerName}, nil
}

// CouldNotTell is the exit code when a probe is Unknown, or none could run.
const CouldNotTell = 3

// ExitCode is 2 if anything is Black, else 1 if Degraded or a dependent could not be acted on, else 3 if Unknown or not looked at, else 0.
func ExitCode(d report.Document) int {
	seen := map[probe.State]bool{}
	for _, target := range d.Targets {
		for _, p := range target.Probes {
			seen[p.State] = true
		}
		for _, f := range target.Findings {
			seen[f.State] = true
		}
		if len(target.CannotAct) > 0 {
			seen[probe.Degraded] = true
		}
	}
	switch {
	case seen[probe.Black]:
		return 2
	case seen[probe.Degraded]:
		return 1
	case seen[probe.Unknown] || len(seen) == 0 || len(d.Problems) > 0:
		return CouldNotTell
	}
	return 0
}
