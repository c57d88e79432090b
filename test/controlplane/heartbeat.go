package controlplane

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// A Heartbeat renews one Lease, as a kubelet or a leading controller does.
type Heartbeat struct {
	leases coordinationclient.LeaseInterface
	skew   time.Duration
	stop   func()

	paused  atomic.Bool
	renewed atomic.Pointer[time.Time]

	renewing sync.Mutex
	lease    *coordinationv1.Lease
}

// StartHeartbeat creates a Lease and renews it every period, standing in for a controller that leads.
func (cp *ControlPlane) StartHeartbeat(ctx context.Context, namespace, name string, period time.Duration) (*Heartbeat, error) {
	h, err := newHeartbeat(ctx, cp.Client, metav1.ObjectMeta{Namespace: namespace, Name: name}, 0)
	if err != nil {
		return nil, err
	}
	h.stop = background(ctx, func(ctx context.Context) { h.run(ctx, period, nil) })
	cp.onStop(h.Stop)
	return h, nil
}

func newHeartbeat(ctx context.Context, client kubernetes.Interface, meta metav1.ObjectMeta, skew time.Duration) (*Heartbeat, error) {
	h := &Heartbeat{leases: client.CoordinationV1().Leases(meta.Namespace), skew: skew}
	now := time.Now()
	lease, err := h.leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: meta, Spec: coordinationv1.LeaseSpec{
		HolderIdentity:       new(meta.Name),
		LeaseDurationSeconds: new(int32(40)),
		RenewTime:            new(metav1.NewMicroTime(now.Add(skew))),
	}}, metav1.CreateOptions{FieldManager: "kubelet"})
	if err != nil {
		return nil, fmt.Errorf("create Lease %s/%s: %w", meta.Namespace, meta.Name, err)
	}
	h.lease = lease
	h.renewed.Store(&now)
	return h, nil
}

// run renews until ctx ends, and calls recovered at the first success after a gap.
func (h *Heartbeat) run(ctx context.Context, period time.Duration, recovered func(context.Context)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for healthy := true; ; {
		renewed := h.renew(ctx)
		if renewed && !healthy && recovered != nil {
			recovered(ctx)
		}
		healthy = renewed
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (h *Heartbeat) renew(ctx context.Context) bool {
	h.renewing.Lock()
	defer h.renewing.Unlock()
	if h.paused.Load() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	now := time.Now()
	h.lease.Spec.RenewTime = new(metav1.NewMicroTime(now.Add(h.skew)))
	lease, err := h.leases.Update(ctx, h.lease, metav1.UpdateOptions{FieldManager: "kubelet"})
	if err != nil {
		// The write may have landed, or another's may have.
		if lease, err := h.leases.Get(ctx, h.lease.Name, metav1.GetOptions{}); err == nil {
			h.lease = lease
		}
		return false
	}
	h.lease = lease
	h.renewed.Store(&now)
	return true
}

// Pause stops the renewals, and waits for one that is in flight.
func (h *Heartbeat) Pause() {
	h.renewing.Lock()
	defer h.renewing.Unlock()
	h.paused.Store(true)
}

// Resume lets the renewals go on, from the next period.
func (h *Heartbeat) Resume() { h.paused.Store(false) }

// Renewed returns when the last successful renewal was sent, by the true clock.
func (h *Heartbeat) Renewed() time.Time { return *h.renewed.Load() }

// Stop ends the renewals for good, and leaves the Lease.
func (h *Heartbeat) Stop() { h.stop() }
