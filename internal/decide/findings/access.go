package findings

import (
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// Access is how a pasted command reaches a cluster.
type Access struct {
	// Fetch, if it is set, prints the kubeconfig to use, from a Secret.
	Fetch evidence.Command
	Flags []string
	// Private is set if the kubeconfig cannot be had outside the daemon's pod. Exec, if it is set, runs a command in
	// that pod, where Flags lead to the cluster. The pod has blackwatch, and no kubectl.
	Private bool
	Exec    evidence.Command
}

// IsZero is true of the cluster that kubectl reaches with no flags.
func (a Access) IsZero() bool { return a.Fetch == nil && a.Flags == nil && !a.Private }

// Quote writes a command that goes to the cluster, as people paste it into a shell.
func (a Access) Quote(command evidence.Command) string {
	switch {
	case !takesClusterFlags(command):
		return Quote(command, nil)
	case a.Exec != nil && command[0] == "blackwatch":
		return Quote(a.Exec, nil) + " " + Quote(command, a.Flags)
	case a.Private:
		return WithOwnContext(command)
	case a.Fetch != nil:
		return WithTenantKubeconfig(a.Fetch, Quote(command, a.Flags))
	}
	return Quote(command, a.Flags)
}

// quoteLook is Quote for a command that only reads. In the daemon's pod, `check` stands in for kubectl.
func (a Access) quoteLook(command evidence.Command) string {
	if a.Exec != nil && takesClusterFlags(command) {
		return Quote(slices.Concat(a.Exec, evidence.Command{"blackwatch", "check", "--verbose"}, a.Flags), nil)
	}
	return a.Quote(command)
}

// WithOwnContext quotes a command for which the shell asks the reader to name a context. It never takes the current one.
func WithOwnContext(command evidence.Command) string {
	return Quote(command, nil) + ` --context="${CLUSTER_CONTEXT:?set it to your kubectl context for this cluster}"`
}

// WithTenantKubeconfig is WithKubeconfig for one that a tenant may have written. If that would run a program on the reader's
// machine or read a credential there, the command prints the key at fault and stops.
func WithTenantKubeconfig(fetch evidence.Command, line string) string {
	// gcloud's kubectl first asks the context's server for its version, and so runs a plugin. No context has the file's name.
	const refuseLocal = `! kubectl config view --kubeconfig="$k" --context="$k" | grep -E '^ *(exec|auth-provider|tokenFile|client-key):'`
	return WithKubeconfig(fetch, refuseLocal+" && "+line)
}

// WithKubeconfig gives a quoted command the kubeconfig that fetch prints.
func WithKubeconfig(fetch evidence.Command, line string) string {
	// A pipe would not do: it can be read only once, and if fetch failed, kubectl would fall back to its default cluster.
	return `(k=$(mktemp) && trap 'rm "$k"' EXIT && ` + Quote(fetch, nil) + ` >"$k" && ` + line + ` --kubeconfig="$k")`
}

func takesClusterFlags(command evidence.Command) bool {
	return len(command) > 0 && (command[0] == "kubectl" || slices.Contains(command, "bypass"))
}
