package probe

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// excuseLeavingNodes makes a DaemonSet's pods transient where their node is being removed. No drain evicts them, so
// they fail until the Node is deleted. It stops at the first pod that has no such excuse, since that is a fault anyway.
func excuseLeavingNodes(ctx context.Context, cluster *kube.Connection, failing []workloadHealth) {
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx)/2)
	defer cancel()
	known := map[string]bool{}
	leaving := func(node string) bool {
		if _, asked := known[node]; !asked {
			known[node] = node != "" && isLeaving(ctx, cluster, node)
		}
		return known[node]
	}
	for _, w := range failing {
		if w.kind != string(evidence.DaemonSet) || w.pods == nil {
			continue
		}
		for i, pod := range w.pods.Failing {
			if !pod.Transient && !leaving(pod.Node) {
				break
			}
			w.pods.Failing[i].Transient = true
		}
	}
}

// isLeaving reports whether a Node is gone, is being deleted, or has stopped after it was marked for removal.
// It is false if it cannot tell.
func isLeaving(ctx context.Context, cluster *kube.Connection, name string) bool {
	if !worthReading(ctx, cluster, listNodes) {
		return false
	}
	stays := false
	_, err := kube.ListBuiltIn(ctx, cluster, kube.Query{Resource: kube.Nodes, Name: name}, func(node *corev1.Node) {
		stays = node.DeletionTimestamp == nil && !stoppedForRemoval(node, nodeHealthOf(node))
	})
	return err == nil && !stays
}
