package nodelist

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
)

// workerGroup follows "nodes with" in a message.
const workerGroup = "no control-plane role"

// WithWorkersGrouped is for [Options.Nodes]. It has the workers counted by themselves too: a control plane's kubelets
// often have a way of their own to the apiserver, and would outvote them.
func WithWorkersGrouped(conn *kube.Connection) func(context.Context, Query, queue.Priority) ([]policy.Node, error) {
	return func(ctx context.Context, q Query, priority queue.Priority) ([]policy.Node, error) {
		inControlPlane := map[string]bool{}
		nodes, err := Nodes(ctx, conn.UrgentAt(priority), q, func(node *corev1.Node) bool {
			_, inControlPlane[node.Name] = node.Labels[config.ControlPlaneLabel]
			return true
		})
		for i, node := range nodes {
			if !inControlPlane[node.Name] {
				nodes[i].Groups = append(nodes[i].Groups, workerGroup)
			}
		}
		return nodes, err
	}
}
