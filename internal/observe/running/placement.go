package running

import (
	"context"
	"errors"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// mostPods bounds the requests that are spent on one warning.
const mostPods = 10

// Placement warns of a workload with a pod on one of the nodes whose silence would hold it: that pod's kubelet would
// not hear of the hold. The connections lead to one cluster, with the permissions for the workload and for the nodes.
func Placement(ctx context.Context, conn *kube.Connection, w config.Workload, nodes *kube.Connection, nodeSelector string) (warning string, err error) {
	selector, err := selectorOf(ctx, conn, w)
	if err != nil {
		return "", err
	}
	pods, err := Pods(ctx, conn, w.Namespace, selector)
	if errors.Is(err, ErrPodsUnseen) {
		return "a hold cannot stop it if it runs on the nodes whose silence would hold it, and " + err.Error(), nil
	}
	for _, pod := range pods[:min(len(pods), mostPods)] {
		if pod.Node == "" || pod.Terminating {
			continue
		}
		watched := false
		query := kube.Query{Resource: kube.Nodes, Labels: nodeSelector, Name: pod.Node}
		if _, err := kube.ListMetadata(ctx, nodes, query, func(*metav1.PartialObjectMetadata) { watched = true }); err != nil {
			return "", err
		}
		if watched {
			return fmt.Sprintf("its pod %s runs on node %s, one of those whose silence would hold it, and a kubelet that is cut off "+
				"cannot stop a pod: run it on nodes that the probe's nodeSelector leaves out", pod.Name, pod.Node), nil
		}
	}
	return "", err
}

func selectorOf(ctx context.Context, conn *kube.Connection, w config.Workload) (string, error) {
	resource, err := conn.Resource(ctx, w.APIVersion, w.Kind)
	if err != nil {
		return "", err
	}
	if resource != kube.Deployments && resource != kube.StatefulSets {
		scale, err := kube.Get[autoscalingv1.Scale](ctx, conn, resource.Path(w.Namespace, w.Name, "scale"))
		return scale.Status.Selector, err
	}
	object, err := kube.Get[struct {
		Spec struct{ Selector *metav1.LabelSelector }
	}](ctx, conn, resource.Path(w.Namespace, w.Name))
	return Selector(object.Spec.Selector), err
}
