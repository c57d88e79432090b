package inventory

import (
	"context"
	"sync/atomic"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/running"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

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
