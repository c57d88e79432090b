// Package podlist reads the pods of a workload or a Service. decide/podstatus says why they are not ready.
package podlist

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/decide/podstatus"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// A Selection is the pods of a workload or a Service.
type Selection struct {
	Namespace string
	Selector  labels.Selector
	// MinReady is how long a pod must have been ready before its workload counts it.
	MinReady time.Duration
}

// Read lists all the pods of a selection.
func Read(ctx context.Context, conn *kube.Connection, s Selection) (*podstatus.Report, error) {
	var pods podstatus.List
	query := kube.Query{Resource: kube.Pods, Namespace: s.Namespace, Labels: s.Selector.String(), PageSize: 200}
	listed, err := kube.ListBuiltIn(ctx, conn, query, pods.Add)
	if err != nil {
		return nil, err
	}
	return pods.Report(listed.At(), s.MinReady), nil
}

// ReadOn lists those on some nodes. The apiserver's cache has an index for that, so the cost is the same in any cluster.
func ReadOn(ctx context.Context, conn *kube.Connection, s Selection, nodes []string) (*podstatus.Report, error) {
	var (
		pods podstatus.List
		now  time.Time
	)
	for _, node := range nodes {
		query := kube.Query{Resource: kube.Pods, Namespace: s.Namespace, Labels: s.Selector.String(), Fields: "spec.nodeName=" + node}
		listed, err := kube.ListCached(ctx, conn, query, pods.Add)
		if err != nil {
			return nil, err
		}
		now = listed.At()
	}
	return pods.Report(now, s.MinReady), nil
}

// ReadSandboxEvents adds to a report why a pod has no sandbox, which only its Events tell.
func ReadSandboxEvents(ctx context.Context, conn *kube.Connection, namespace string, pod types.UID, report *podstatus.Report) error {
	var latest corev1.Event
	query := kube.Query{Resource: kube.Events, Namespace: namespace, Fields: fmt.Sprintf("type=%s,involvedObject.uid=%s", corev1.EventTypeWarning, pod)}
	_, err := kube.ListBuiltIn(ctx, conn, query, func(event *corev1.Event) {
		if event.Reason != "FailedScheduling" && !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = *event
		}
	})
	if err == nil && latest.Reason != "" {
		report.ExplainSandboxes(pod, &latest)
	}
	return err
}
