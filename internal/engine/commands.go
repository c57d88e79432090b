package engine

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// An Invocation is how and where the daemon was started. The commands in its report must work for whoever pastes them.
type Invocation struct {
	// ConfigFile and StateDir are absolute.
	ConfigFile, StateDir string
	// SeedKubeconfig is set if ConfigFile is dependency-watchdog's, and the seed is not reached as the pod's service account.
	SeedKubeconfig string
	Hostname, User string
	// PodNamespace is set if the daemon runs in a pod, which Hostname then names.
	PodNamespace string
}

func (in Invocation) inPod() bool { return in.PodNamespace != "" }

// where completes the words "Run it".
func (in Invocation) where() string {
	switch {
	case in.inPod():
		return "where kubectl reaches the cluster of the pod " + in.Hostname
	case in.User != "":
		return "on " + in.Hostname + ", as " + in.User
	case in.Hostname != "":
		return "on " + in.Hostname
	}
	return ""
}

// addCommands gives a report what its commands need. Call it once its protection is judged, and before it is diagnosed.
func (in Invocation) addCommands(out *report.Target, t *targets.Target, management *config.Connection) {
	out.Access = in.access(t.Spec.Internal, management)
	for _, p := range t.Spec.Probes {
		switch i := slices.IndexFunc(out.Probes, func(shown report.Probe) bool { return shown.Name == p.Name }); {
		case i < 0: // a default probe that is left out
		case p.In == config.InManagement:
			out.Probes[i].Access = in.access(management, nil)
		case p.APIServer != nil && p.APIServer.Via == config.ViaExternal:
			out.Probes[i].Access = in.access(t.Spec.External, management)
		}
	}
	if hasSomethingToRelease(*out, t.Spec) {
		out.Release = in.release(t)
	}
	if out.Has(model.GapReleased) {
		out.Resume = in.resume(*out, t)
	}
}

// access returns how to take a connection, which may be nil.
func (in Invocation) access(conn, management *config.Connection) findings.Access {
	switch {
	case conn == nil:
		return findings.Access{}
	case conn.Secret != nil && in.hasOnlyInPod(management):
		return findings.Access{Private: true}
	case conn.Secret != nil:
		return findings.Access{Fetch: in.readSecret(conn.Secret, management), Flags: kubectlFlags(conn)}
	case in.hasOnlyInPod(conn):
		// With a terminal, an interrupt reaches `bypass`, which then removes what it made.
		return findings.Access{Private: true, Exec: in.exec("-it"), Flags: kubectlFlags(conn)}
	}
	return findings.Access{Flags: kubectlFlags(conn)}
}

func (in Invocation) hasOnlyInPod(conn *config.Connection) bool {
	return in.inPod() && conn != nil && conn.Kubeconfig != ""
}

// exec returns the start of a command that runs in the daemon's pod.
func (in Invocation) exec(flags ...string) evidence.Command {
	return slices.Concat(evidence.Kubectl("exec"), flags, evidence.Command{"--namespace=" + in.PodNamespace, in.Hostname, "--"})
}

// readSecret returns the command that prints a key of a Secret in the management cluster.
func (in Invocation) readSecret(secret *config.SecretKey, management *config.Connection) evidence.Command {
	return slices.Concat(evidence.Kubectl(in.access(management, nil).Flags...), evidence.Command{
		"get", "--namespace=" + secret.Namespace, "secret/" + secret.Name, fmt.Sprintf("--template={{index .data %q|base64decode}}", secret.Key),
	})
}

func kubectlFlags(conn *config.Connection) (flags []string) {
	add := func(flag, value string) {
		if value != "" {
			flags = append(flags, "--"+flag+"="+value)
		}
	}
	add("kubeconfig", conn.Kubeconfig)
	add("context", conn.Context)
	if server, err := url.Parse(conn.Server); err == nil {
		server.User = nil // a password stays out of every report
		add("server", server.String())
	}
	add("tls-server-name", conn.ServerName)
	return flags
}

func hasSomethingToRelease(t report.Target, spec config.Target) bool {
	return t.HeldAnywhere() || hasRemedyInForce(t, spec)
}

func hasRemedyInForce(t report.Target, spec config.Target) bool {
	isOurs := func(b model.Bypass) bool {
		return b.Active && spec.WebhookBypass != nil && slices.Contains(spec.WebhookBypass.Webhooks, b.Webhook)
	}
	hasMarks := t.Zombies != nil && t.Zombies.Marked > 0
	return t.KeepsNodes() || hasMarks || slices.ContainsFunc(t.Bypasses, isOurs)
}

// resume returns the command that ends a release. That is a release too, so it must spare whatever is still in force.
func (in Invocation) resume(out report.Target, t *targets.Target) string {
	if !hasSomethingToRelease(out, t.Spec) {
		return in.release(t, "--for=0")
	}
	var commands []string
	for _, d := range out.Dependents {
		if d.Is(scaler.Overridden) && !d.Held() && len(d.HeldOn) == 0 {
			commands = append(commands, in.release(t, "--dependent="+d.Name, "--for=0"))
		}
	}
	return strings.Join(commands, " && ")
}

// releaseWithoutConfig replaces the commands that read the config file, for as long as that is refused. Such a release
// cannot choose a target, so it is given only the places where this one has something in force.
func (in Invocation) releaseWithoutConfig(out *report.Target, t *targets.Target, management *config.Connection) {
	var commands []string
	add := func(command string) {
		if !slices.Contains(commands, command) {
			commands = append(commands, command)
		}
	}
	for _, d := range t.Spec.Dependents {
		switch {
		case !slices.ContainsFunc(out.Dependents, func(shown report.Dependent) bool { return shown.Name == d.Name && shown.Held() }):
		case d.SystemdUnit != "" || d.StaticPod != "":
			add(in.besideDaemon("blackwatch", "release", "--state-dir="+in.StateDir))
		case d.In != config.InManagement:
			add(in.releaseCluster(t.Spec.Internal, management, ""))
		case d.Workload != nil:
			add(in.releaseCluster(management, nil, d.Workload.Namespace))
		default:
			add(in.releaseCluster(management, nil, t.Namespace))
		}
	}
	if hasRemedyInForce(*out, t.Spec) {
		add(in.releaseCluster(t.Spec.Internal, management, ""))
	}
	// One place that is out of reach must not keep the others held.
	out.Release, out.ReleasesOthers, out.Resume = strings.Join(commands, "; "), len(commands) > 0, ""
}

// releaseCluster returns the command that releases all in a cluster, or in one namespace of it.
func (in Invocation) releaseCluster(conn, management *config.Connection, namespace string) string {
	conn = cmp.Or(conn, &config.Connection{})
	command := evidence.Command{"blackwatch", "release"}
	if namespace != "" {
		command = append(command, "--namespace="+namespace)
	}
	if conn.Secret != nil && in.hasOnlyInPod(management) {
		return findings.WithOwnContext(command)
	}
	command = append(command, kubectlFlags(conn)...)
	switch {
	case conn.Kubeconfig != "":
		return in.besideDaemon(command...)
	case conn.Secret != nil:
		return findings.WithTenantKubeconfig(in.readSecret(conn.Secret, management), findings.Quote(command, nil))
	}
	// `release` does not take a pod's service account, so it runs where kubectl reaches the pod's cluster.
	return findings.WithKubeconfig(evidence.Kubectl("config", "view", "--minify", "--flatten"), findings.Quote(command, nil))
}

// besideDaemon returns a command that sees the daemon's files.
func (in Invocation) besideDaemon(command ...string) string {
	if in.inPod() {
		command = append(in.exec(), command...)
	}
	return findings.Quote(command, nil)
}

// release returns the command that releases one target.
func (in Invocation) release(t *targets.Target, moreFlags ...string) string {
	command := []string{"blackwatch", "release", "--config=" + in.ConfigFile, "--target=" + t.Name}
	if in.SeedKubeconfig != "" {
		command = append([]string{"env", "KUBECONFIG=" + in.SeedKubeconfig}, command...)
	}
	if in.StateDir != "" {
		command = append(command, "--state-dir="+in.StateDir)
	}
	return in.besideDaemon(append(command, moreFlags...)...)
}
