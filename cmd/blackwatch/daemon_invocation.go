package main

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/engine"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// invocation leaves out whatever cannot be found out, since it only serves to word commands.
func (opts daemonOptions) invocation(hostname string) engine.Invocation {
	in := engine.Invocation{ConfigFile: absolute(opts.File.path), StateDir: absolute(opts.StateDir), Hostname: hostname}
	if opts.UpstreamFile != "" {
		in.ConfigFile, in.SeedKubeconfig = absolute(opts.UpstreamFile), opts.Config.Management.Kubeconfig
	}
	if current, err := user.Current(); err == nil {
		in.User = current.Username
	}
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		// client-go finds a pod's namespace in the same order.
		mounted, _ := os.ReadFile(podNamespaceFile)
		in.PodNamespace = cmp.Or(os.Getenv("POD_NAMESPACE"), strings.TrimSpace(string(mounted)))
	}
	return in
}

func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil && path != "" {
		return whole
	}
	return path
}
