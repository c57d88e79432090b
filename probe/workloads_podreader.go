package probe

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/decide/podstatus"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/observe/podlist"
)

const (
	// largeDaemonSet is the number of pods from which it is cheaper to read them by node.
	largeDaemonSet = 50
	// mostSuspects bounds those reads, since each node takes a request.
	mostSuspects = 20
)

var listNodes = kube.Access{Verb: "list", Resource: kube.Nodes}

// A podReader finds the pods that failing workloads lack. No selector finds a pod that is not ready, and a large cluster
// always has a node that is down. So a large DaemonSet's pods are all listed only if those on suspect nodes do not add up.
type podReader struct {
	cluster *kube.Connection
	// failedOn has the nodes on which each workload's pods failed at the last look.
	failedOn map[types.UID][]string
}

// read gives the first workloads their pods. That is an extra, so it may lack the permission or the time.
func (r *podReader) read(ctx context.Context, failing []workloadHealth) {
	const width = 4
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx)/2)
	defer cancel()
	beyondLimitsFirst(failing)
	unreadyNodes := sync.OnceValue(func() []string { return r.unreadyNodes(ctx) })
	loop.Each(failing[:min(len(failing), mostCulprits)], width, func(i int, w workloadHealth) {
		mayList := func(resource kube.Resource) bool {
			return worthReading(ctx, r.cluster, kube.Access{Verb: "list", Resource: resource, Namespace: w.Namespace})
		}
		if !mayList(kube.Pods) {
			return
		}
		pods, err := r.podsOf(ctx, w, unreadyNodes)
		if err != nil || len(pods.Failing) == 0 {
			return
		}
		failing[i].pods = pods
		if oldest, found := pods.OldestWithoutSandbox(); found && mayList(kube.Events) {
			_ = podlist.ReadSandboxEvents(ctx, r.cluster, w.Namespace, oldest, pods) // their status stands without
		}
	})
	r.failedOn = map[types.UID][]string{}
	for _, w := range failing {
		if w.pods != nil {
			r.failedOn[w.UID] = w.pods.Nodes()
		}
	}
}

// beyondLimitsFirst puts first the workloads that are Black unless their pods excuse them.
func beyondLimitsFirst(failing []workloadHealth) {
	slices.SortStableFunc(failing, func(a, b workloadHealth) int {
		switch {
		case a.withinLimits == b.withinLimits:
			return 0
		case b.withinLimits:
			return -1
		}
		return 1
	})
}

func (r *podReader) podsOf(ctx context.Context, w workloadHealth, unreadyNodes func() []string) (*podstatus.Report, error) {
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return nil, err
	}
	selection := podlist.Selection{Namespace: w.Namespace, Selector: selector, MinReady: time.Duration(w.minReadySeconds) * time.Second}
	if w.scheduled < largeDaemonSet {
		return podlist.Read(ctx, r.cluster, selection)
	}
	failedBefore := func() []string { return r.failedOn[w.UID] }
	for _, suspects := range []func() []string{failedBefore, unreadyNodes} {
		nodes := suspects()
		if len(nodes) > mostSuspects {
			continue
		}
		if pods, err := podlist.ReadOn(ctx, r.cluster, selection, nodes); err != nil || len(pods.Nodes()) >= int(w.unavailable) {
			return pods, err
		}
	}
	return podlist.Read(ctx, r.cluster, selection)
}

// unreadyNodes returns none if it cannot tell.
func (r *podReader) unreadyNodes(ctx context.Context) []string {
	if !worthReading(ctx, r.cluster, listNodes) {
		return nil
	}
	table, _ := readReadiness(ctx, r.cluster)
	return table.notReady
}
