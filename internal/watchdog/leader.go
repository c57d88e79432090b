package watchdog

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// handoverTimeout is how much of a clean stop may go to freeing the Lease for the next leader.
const handoverTimeout = time.Second

// An election decides whether this instance writes to API dependents. Losing it means standing by, not exiting.
// It is no fence: that two leaders cannot undo each other's writes is owed to resource versions.
type election struct {
	resourcelock.Interface
	spec    config.LeaderElection
	conn    *kube.Connection
	log     logrus.FieldLogger
	changed func()

	mu      sync.Mutex
	leading bool
	trouble error
}

// leaseName names the Lease that a config's instances share, or is empty if there is none.
func leaseName(cfg *config.Config) string {
	if cfg.LeaderElection == nil {
		return ""
	}
	return cfg.LeaderElection.Namespace + "/" + cfg.LeaderElection.Name
}

// leaseCluster returns the connection to the cluster that holds a config's leader Lease.
func leaseCluster(cfg *config.Config) *config.Connection {
	if cfg.Management != nil || len(cfg.Targets) == 0 {
		return cfg.Management
	}
	return cfg.Targets[0].Internal
}

func newElection(cfg *config.Config, identity string, log logrus.FieldLogger, changed func()) *election {
	// A connection of its own keeps renewals from queueing behind the rate limit.
	e := &election{spec: *cfg.LeaderElection, conn: kube.Connect(kube.FileSource(*leaseCluster(cfg)), kube.Options{}), log: log, changed: changed}
	e.Interface = &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: e.spec.Namespace, Name: e.spec.Name},
		Client:     e.conn.Client().CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}
	return e
}

func (e *election) run(ctx context.Context) {
	defer e.conn.Close()
	for ctx.Err() == nil {
		elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: e, LeaseDuration: e.spec.LeaseDuration, RenewDeadline: e.spec.RenewDeadline, RetryPeriod: e.spec.RetryPeriod,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(term context.Context) { e.lead(term, true) },
				OnStoppedLeading: func() {},
			},
		})
		if err != nil {
			_ = e.note(err)
			return
		}
		elector.Run(ctx)
		e.lead(context.WithoutCancel(ctx), false)
	}
	e.handOver(ctx)
}

// lead records a change of role, unless the term that it belongs to has already ended.
func (e *election) lead(term context.Context, leading bool) {
	e.mu.Lock()
	changed := e.leading != leading && term.Err() == nil
	if changed {
		e.leading = leading
	}
	e.mu.Unlock()
	if !changed {
		return
	}
	if leading {
		e.log.Infof("leading, with Lease %s", e.Describe())
	} else {
		e.log.Warnf("standing by, without Lease %s", e.Describe())
	}
	e.changed()
}

func (e *election) handOver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoverTimeout)
	defer cancel()
	if record, _, err := e.Interface.Get(ctx); err == nil && record.HolderIdentity == e.Identity() {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		_ = e.Interface.Update(ctx, *record) // the Lease expires by itself otherwise
	}
}

// Get, Create and Update note what the elector would only log, and give each request a deadline.
func (e *election) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, e.spec.RenewDeadline)
	defer cancel()
	record, raw, err := e.Interface.Get(ctx)
	if apierrors.IsNotFound(err) || err == nil && e.isOursToTake(record) {
		return record, raw, err // the write that follows tells how things stand
	}
	return record, raw, e.note(err)
}

func (e *election) isOursToTake(record *resourcelock.LeaderElectionRecord) bool {
	return record.HolderIdentity == e.Identity() || record.HolderIdentity == "" || time.Since(record.RenewTime.Time) > e.spec.LeaseDuration
}

func (e *election) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	ctx, cancel := context.WithTimeout(ctx, e.spec.RenewDeadline)
	defer cancel()
	return e.note(e.Interface.Create(ctx, record))
}

func (e *election) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	ctx, cancel := context.WithTimeout(ctx, e.spec.RenewDeadline)
	defer cancel()
	return e.note(e.Interface.Update(ctx, record))
}

func (e *election) note(err error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		e.trouble = nil
		return err
	}
	trouble := fmt.Errorf("cannot take or renew Lease %s: %s", e.Describe(), kube.Describe(err))
	if e.trouble == nil {
		e.log.Warn(trouble)
	}
	e.trouble = trouble
	return err
}

// state returns whether we lead, and if not, any error that stands in the way. A nil election always leads.
func (e *election) state() (leading bool, trouble error) {
	if e == nil {
		return true, nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.leading {
		return true, nil
	}
	return false, e.trouble
}
