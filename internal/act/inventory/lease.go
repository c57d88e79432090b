package inventory

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/running"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// LeaderLease returns the Lease that a held dependent renews. That is one that a probe watches, if it has its name or its
// silence has the same subject restarted. A host's kube-controller-manager is known to have one without a probe.
func LeaderLease(d config.Dependent, t config.Target) *config.ControllerLeaseProbe {
	file := d.StaticPod + d.SystemdUnit
	name := strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	if d.Workload != nil {
		name = d.Workload.Name
	}
	for _, p := range t.Probes {
		restartsIt := func(other config.Dependent) bool {
			same := file != "" && other.StaticPod+other.SystemdUnit == file || d.Workload != nil && other.Workload != nil && *other.Workload == *d.Workload
			return same && policy.StartupTime(other, []config.Probe{p}) > 0
		}
		if p.ControllerLease != nil && (p.ControllerLease.Name == name || slices.ContainsFunc(t.Dependents, restartsIt)) {
			return p.ControllerLease
		}
	}
	if d.OnHost() && strings.Contains(name, config.ControllerManager) && t.Internal != nil {
		return &config.ControllerLeaseProbe{Namespace: metav1.NamespaceSystem, Name: config.ControllerManager}
	}
	return nil
}

// leaseChecked is a subject that does not count as stopped while its Lease advances. A process on this host may have a
// standby on another, which takes over. The Lease of a workload is read only where its pods are unseen.
type leaseChecked struct {
	scaler.Subject
	conn   *kube.Connection
	lease  config.ControllerLeaseProbe
	onHost bool
	// stoodStill is the last word on the Lease in this hold, which serves while it cannot be read.
	stoodStill atomic.Bool
}

func (s *leaseChecked) Watch(ctx context.Context, changed func()) {
	if watcher, ok := s.Subject.(scaler.Watcher); ok {
		watcher.Watch(ctx, changed)
	}
}

func (s *leaseChecked) Refresh(ctx context.Context, priority scaler.Priority) {
	if watcher, ok := s.Subject.(scaler.Watcher); ok {
		watcher.Refresh(ctx, priority)
	}
}

func (s *leaseChecked) Look(ctx context.Context, priority scaler.Priority) ([]scaler.Object, error) {
	objects, err := s.Subject.Look(ctx, priority)
	for i, object := range objects {
		f := object.Facts()
		if !f.Marked || !f.Stopped || f.Unseen == "" && !s.onHost {
			s.stoodStill.Store(false)
			continue
		}
		var unread error
		if f.Running, unread = running.Leader(ctx, s.conn.UrgentAt(priority), s.lease.Namespace, s.lease.Name); unread != nil && !s.stoodStill.Load() {
			f.Running = unread.Error()
		}
		f.Stopped = f.Running == ""
		s.stoodStill.Store(f.Stopped)
		objects[i] = scaler.WithFacts(object, f)
	}
	return objects, err
}
