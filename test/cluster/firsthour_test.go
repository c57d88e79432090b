//go:build cluster && linux

package cluster_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/cluster"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// followFirstHour runs the commands of docs/getting-started.md on the control-plane node of a cluster with three workers.
func followFirstHour(t *testing.T, c *cluster.Cluster) *daemon {
	t.Helper()
	d := withPackage(t, c.ControlPlane)
	wants := [][]string{
		{"apiserver", " Up"},
		{"staticPod:", "load-balancer", "gracePeriod: 50s", "nodeKeepAlive:", "its flags do not change"},
		{"clusterrole.rbac.authorization.k8s.io/blackwatch.group.blackwatch created", "pending-work", "nodes are ready"},
		{"0 of 3 silent; a hold needs 2", "would keep the silent nodes Ready", "only if nodeKeepAlive cannot renew", "for at most 2h"},
		{"dry run"},
		nil,
	}
	steps := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(readFile(t, harness.RepoPath(t, "docs/getting-started.md")), -1)
	if len(steps) != len(wants) {
		t.Fatalf("the page has %d steps, want %d", len(steps), len(wants))
	}
	// Each step gets a shell of its own.
	exports := strings.Join(regexp.MustCompile(`(?m)^export .*\n`).FindAllString(steps[0][1], -1), "")
	for i, step := range steps {
		output := d.node.Run("cd /tmp\n" + exports + step[1])
		t.Log(output)
		harness.Must(t, hasAll(output, wants[i]...))
	}
	d.waitAllUp()
	return d
}
