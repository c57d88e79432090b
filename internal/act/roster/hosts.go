package roster

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/peers"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	// apiserverLeases selects the Leases that each kube-apiserver renews in kube-system.
	apiserverLeases = "apiserver.kubernetes.io/identity=kube-apiserver"
)

// A hostWatch knows the control-plane Nodes, and which of them are down. While it cannot look, its last word stands.
type hostWatch struct {
	conn                      *kube.Connection
	relistAfter, confirmAfter time.Duration

	hosts    []model.ControlPlaneHost
	listed   bool
	listedAt time.Time
	suspects peers.Suspects
}

func (w *hostWatch) look(ctx context.Context, instances []peers.Instance) error {
	before := w.suspects
	w.suspects = nil // a look that fails confirms nothing
	// One that has just been deleted from the cluster is not down.
	relist := time.Since(w.listedAt) >= w.relistAfter || len(before) > 0
	if relist {
		if err := w.listNodes(ctx); err != nil {
			return err
		}
	}
	if len(w.hosts) < 2 {
		return nil
	}
	lastHeard, err := w.findSilent(ctx, peers.Unattended(w.hosts, instances))
	if err != nil {
		return err
	}
	w.suspects = before.Confirm(w.hosts, lastHeard, w.confirmAfter, time.Now())
	return nil
}

func (w *hostWatch) listNodes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	query := kube.Query{Resource: kube.Nodes, Labels: controlPlaneLabel}
	if err := mayList(ctx, w.conn, query); err != nil {
		return err
	}
	var hosts []model.ControlPlaneHost
	_, err := kube.ListBuiltIn(ctx, w.conn, query, func(node *corev1.Node) {
		host := model.ControlPlaneHost{Name: node.Name, Hostname: node.Labels[corev1.LabelHostname], Cordoned: node.Spec.Unschedulable}
		if i := slices.IndexFunc(w.hosts, func(known model.ControlPlaneHost) bool { return known.Name == host.Name }); i >= 0 {
			host.DownSince = w.hosts[i].DownSince
		}
		hosts = append(hosts, host)
	})
	if err == nil {
		w.hosts, w.listed, w.listedAt = hosts, true, time.Now()
	}
	return err
}

// findSilent returns when each of the hosts that look down was last heard from. With a daemon on each it makes no request.
func (w *hostWatch) findSilent(ctx context.Context, hosts []model.ControlPlaneHost) (map[string]time.Time, error) {
	if len(hosts) == 0 {
		return nil, nil
	}
	leases, err := list(ctx, w.conn, kube.Query{Namespace: metav1.NamespaceSystem, Labels: apiserverLeases})
	if err != nil {
		return nil, err
	}
	var apiservers []peers.Heartbeat
	for _, l := range leases {
		apiservers = append(apiservers, peers.Heartbeat{Host: l.Labels[corev1.LabelHostname], Age: l.age})
	}
	lastHeard := map[string]time.Time{}
	for _, host := range hosts {
		if !peers.APIServerGone(host, len(w.hosts), apiservers) {
			continue
		}
		kubelet, err := list(ctx, w.conn, kube.Query{Namespace: corev1.NamespaceNodeLease, Name: host.Name})
		if err != nil {
			return nil, err
		}
		if len(kubelet) == 1 && (peers.Heartbeat{Age: kubelet[0].age}).Silent() {
			lastHeard[host.Name] = time.Now().Add(-kubelet[0].age)
		}
	}
	return lastHeard, nil
}
